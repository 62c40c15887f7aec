"""What our build step adds to colcon's time, and how much sooner an artefact launches than source."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path

from accel_ros.bench.measure import Result, Session, Skipped, Timing
from accel_ros.builder.release import HANDLED
from accel_ros.errors import AccelError

PACKAGES, KERNELS, ROUNDS = 20, 5, 3
KERNEL = """kernel void k{number}(global const float *a, global const float *b, global float *sum) {{
    sum[get_global_id(0)] = a[get_global_id(0)] + {number} * b[get_global_id(0)];
}}
"""
PACKAGE_XML = """<package format="3"><name>{name}</name><version>0.0.0</version><description>-</description>
<maintainer email="nobody@example.org">nobody</maintainer><license>Apache-2.0</license>
<depend>accel_ros</depend>
<export><build_type>ament_python</build_type><accel_ros manifest="accel.yaml"/></export></package>
"""
SETUP = """from setuptools import setup
setup(name="{name}", version="0.0.0", packages=[], data_files=[
    ("share/ament_index/resource_index/packages", ["{name}"]), ("share/{name}", ["package.xml"])])
"""
FIRST_LAUNCH = """
import sys, time
import numpy as np
from accel_ros import Runtime

runtime = Runtime(sys.argv[1])
ones, total = runtime.upload(np.ones(1024, "f4")), runtime.empty(1024, "f4")
start = time.perf_counter()
kernel = runtime.kernel("p0/k1")
kernel(ones, ones, total, global_size=1024)
assert (total.download() == 2).all() and kernel.origin == sys.argv[2]
print(time.perf_counter() - start)
"""


def run(session: Session) -> Iterator[Result | Skipped]:
    with tempfile.TemporaryDirectory() as folder:
        yield first_launch(Path(folder), session.runtime.device.name)
    workload = f"colcon build of {PACKAGES} packages of {KERNELS} kernels, nothing changed"
    if not find_spec("colcon_ros"):
        yield Skipped(workload, "colcon is not installed for this Python")
        return
    with tempfile.TemporaryDirectory() as folder:
        for number in range(PACKAGES):
            write_package(Path(folder, "src", f"p{number}"))
        colcon_build(Path(folder), with_us=True)
        rounds = [[colcon_build(Path(folder), with_us) for with_us in (True, False)] for _ in range(ROUNDS)]
    ours, peer = map(Timing.of, zip(*rounds, strict=True))
    yield Result(workload, ours, "colcon without our extensions", peer, target=1 / 1.1)


def first_launch(folder: Path, device: str) -> Result:
    """In a new process each time, from asking for the kernel to holding its result."""
    source = write_package(folder / "p0")
    _python("-m", "accel_ros.builder", source, folder / "artefact", "--firmware", "local")
    _python("-m", "accel_ros.builder", source, folder / "source", "--skip")

    def seconds(origin: str) -> float:
        cold = {"ACCEL_ROS_CACHE": tempfile.mkdtemp(dir=folder), "CUDA_CACHE_DISABLE": "1"}
        return float(
            _python(
                "-c",
                FIRST_LAUNCH,
                device,
                origin,
                variables=cold | {"AMENT_PREFIX_PATH": str(folder / origin)},
            )
        )

    rounds = [(seconds("artefact"), seconds("source")) for _ in range(ROUNDS)]
    ours, peer = map(Timing.of, zip(*rounds, strict=True))
    return Result(
        "first launch of a vector add, from its artefact", ours, "source, caches cold", peer, target=10
    )


def colcon_build(workspace: Path, with_us: bool) -> float:
    ours = (f"{point.group}.{point.name}" for point in distribution("accel_ros").entry_points)
    without = {"COLCON_EXTENSION_BLOCKLIST": ":".join(ours), HANDLED: "1"}
    start = time.perf_counter()
    _python("-m", "colcon", "build", cwd=workspace, variables={} if with_us else without)
    return time.perf_counter() - start


def write_package(folder: Path) -> Path:
    files = {f"k{number}.cl": KERNEL.format(number=number) for number in range(KERNELS)}
    kernels = "".join(f"  - {{name: {Path(file).stem}, file: {file}}}\n" for file in files)
    files |= {"accel.yaml": f"format: 1\nkernels:\n{kernels}", folder.name: ""}
    files |= {"package.xml": PACKAGE_XML.format(name=folder.name), "setup.py": SETUP.format(name=folder.name)}
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def _python(*words: object, cwd: Path | None = None, variables: dict[str, str] | None = None) -> str:
    command = [sys.executable, *map(str, words)]
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | (variables or {}), text=True, capture_output=True
    )
    if done.returncode:
        raise AccelError(f"a step of the build benchmark failed:\n{done.stdout}{done.stderr}")
    return done.stdout
