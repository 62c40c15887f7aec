"""Convolution on the distribution's Python, NumPy, pyopencl and PoCL, beside the same on the wheels.

Each side is a child process that filters one frame whenever it is sent a line.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

import cv2

import accel_ros.stages.image  # Entry points would load the stages, but the system's Python has none of ours.
from accel_ros.bench.measure import Result, Session, Skipped, check
from accel_ros.bench.scenes import general_kernel, noise
from accel_ros.errors import AccelError
from accel_ros.pipeline import Pipeline
from accel_ros.runtime import Runtime
from accel_ros.workspace import index

WORKLOAD = "general 5x5, 1080p rgb8, on the distribution's packages"
SYSTEM_PYTHON = "/usr/bin/python3"
SYSTEM_DRIVER = "libpocl.so.2"


def run(session: Session) -> Iterator[Result | Skipped]:
    wheel_drivers = list(metadata.distributions(name="pocl-binary-distribution"))
    if session.runtime.device.type != "cpu" or not wheel_drivers:
        yield Skipped(WORKLOAD, "it compares two CPU drivers, so run it on the CPU with `pyopencl[pocl]`")
        return
    with tempfile.TemporaryDirectory() as folder:
        # The link shows the system's Python our package, and none of the wheels beside it.
        Path(folder, "accel_ros").symlink_to(accel_ros.__path__[0])
        system = {"PYTHONPATH": folder, "AMENT_PREFIX_PATH": str(index.own_prefix())}
        system["OCL_ICD_VENDORS"] = SYSTEM_DRIVER
        wheels = {"OCL_ICD_VENDORS": folder}  # With no driver registered, pyopencl finds only the wheel's.
        try:
            with _child(SYSTEM_PYTHON, system) as ours, _child(sys.executable, wheels) as peer:
                yield session.compare(WORKLOAD, ours, "the wheels", peer, target=1 / 1.15)
        except AccelError as error:
            yield Skipped(
                WORKLOAD, f"{error}. It needs `apt install python3-pyopencl python3-opencv libpocl2`"
            )


@contextmanager
def _child(python: str, variables: dict[str, str]) -> Iterator[Callable[[], None]]:
    """Gives a function that makes the child filter a frame."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [python, "-m", __name__], env=os.environ | variables, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0
    ) as child:
        assert child.stdin and child.stdout and child.stderr
        requests, replies, errors = child.stdin, child.stdout, child.stderr

        def wait_for_frame() -> None:
            if not replies.readline():
                last_line = errors.read().decode().strip().rpartition("\n")[2]
                raise AccelError(f"{python} failed: {last_line}")

        def filter_frame() -> None:
            requests.write(b"\n")
            wait_for_frame()

        wait_for_frame()
        yield filter_frame


def _serve() -> None:
    image = noise(1920, 1080, "rgb8")
    kernel = general_kernel(5)
    compiled = Pipeline.of([{"op": "convolve", "kernel": kernel}]).compile(Runtime("cpu"))
    check(WORKLOAD, compiled(image), cv2.filter2D(image, -1, kernel), 1)
    print(flush=True)
    for _ in sys.stdin:
        compiled(image)
        print(flush=True)


if __name__ == "__main__":
    _serve()
