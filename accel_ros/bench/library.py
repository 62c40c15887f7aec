"""The C++ library alone, host to host at a camera's pace. The first run compiles it."""

import json
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from accel_ros.bench.components import STAGES
from accel_ros.bench.measure import Result, Session, Skipped, Timing, check
from accel_ros.bench.scenes import noise
from accel_ros.declarations.source import digest
from accel_ros.errors import AccelError
from accel_ros.files import cache_folder
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import Pipeline
from accel_ros.pipeline.tools.prebuild import nominal_camera
from accel_ros.workspace import index

WORKLOAD = "C++ library, 1080p rgb8 at 30 Hz, rectify and half resize, host to host"
PROJECT = """
cmake_minimum_required(VERSION 3.19)
project(library CXX)
set(ENV{{ACCEL_ROS_COLCON}} 1)  # there are no kernels to build
find_package(accel_ros REQUIRED)
add_executable(library [[{source}]])
target_link_libraries(library accel_ros::runtime)
"""


def run(session: Session) -> Iterator[Result | Skipped]:
    folder = cache_folder() / "bench" / digest(index.own_share())[:16]
    if fault := _build(folder):
        yield Skipped(WORKLOAD, fault)
    else:
        yield measure(session, folder / "build/library", folder)


def measure(session: Session, program: Path, folder: Path) -> Result:
    device = session.runtime.device
    image = noise(1920, 1080, "rgb8")
    image.tofile(folder / "in")
    (folder / "pipeline.yaml").write_text(json.dumps({"format": 1, "stages": STAGES}))
    selector = "cuda" if device.api == "cuda" else device.name
    frames = str(max(10, round(90 * session.seconds)))
    done = subprocess.run(
        [program, selector, "pipeline.yaml", frames, "in", "out"], cwd=folder, capture_output=True, text=True
    )
    if done.returncode:
        raise AccelError(f"{WORKLOAD}: {done.stderr.strip()}")
    camera = nominal_camera(Format.image(1920, 1080, "rgb8"))
    expected = Pipeline.of(STAGES).compile(session.runtime, camera)(image, encoding="rgb8")
    check(WORKLOAD, np.fromfile(folder / "out", np.uint8), expected.ravel(), 0)
    timing = Timing.of(list(map(float, done.stdout.split())))
    return Result(WORKLOAD, timing, target=1.2 if "ptx" in device.features else None)


def _build(folder: Path) -> str | None:
    """What went wrong, if anything."""
    if not shutil.which("cmake"):
        return "it needs CMake and a C++ compiler"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "CMakeLists.txt").write_text(PROJECT.format(source=Path(__file__).with_suffix(".cpp")))
    settings = [f"-Daccel_ros_DIR={index.own_share() / 'cmake'}", "-DCMAKE_BUILD_TYPE=Release"]
    for words in (["-S", ".", "-B", "build", *settings], ["--build", "build"]):
        done = subprocess.run(["cmake", *words], cwd=folder, capture_output=True, text=True)
        if done.returncode:
            return f"it does not build: {done.stderr.strip()[:500]}"
    return None
