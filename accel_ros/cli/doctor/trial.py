"""Compiles and runs a small pipeline on one device. A child process does it, since a bad driver may crash."""

import os
import subprocess
import sys
import tempfile

import numpy as np

from accel_ros.errors import AccelError, DeviceError, exit_cause
from accel_ros.pipeline import Pipeline, Plane, sqrt, stage
from accel_ros.runtime import Runtime
from accel_ros.runtime.devices import Device, devices

TIME_LIMIT = 120  # seconds
SHOWN_LINES = 8


def fault(device: Device) -> str | None:
    """What went wrong on the device, if anything did."""
    command = [sys.executable, "-m", __name__, str(devices().index(device))]
    with tempfile.TemporaryDirectory() as cache:  # An empty cache makes the driver compile.
        environment = os.environ | {"ACCEL_ROS_CACHE": cache}
        try:
            child = subprocess.run(
                command, env=environment, capture_output=True, errors="replace", timeout=TIME_LIMIT
            )
        except subprocess.TimeoutExpired:
            return f"a small kernel did not compile and run within {TIME_LIMIT} s"
    if child.returncode == 0:
        return None
    summary = "a small kernel failed"
    if child.returncode < 0:
        summary = f"the driver crashed on a small kernel ({exit_cause(child.returncode)})"
    return "\n".join([summary, *child.stderr.splitlines()[-SHOWN_LINES:]])


def doctors_trial(image: Plane) -> Plane:
    """Uses a border and one of the driver's built-in functions, as most pipelines do."""
    return image.stencil(lambda at: sqrt(at(-1, 0) + at(1, 0)), "replicate")


def run_on(device: Device) -> None:
    stage(doctors_trial)  # Only the child has this stage.
    image = np.arange(8 * 100, dtype=np.float32).reshape(8, 100)
    padded = np.pad(image, ((0, 0), (1, 1)), "edge")
    compiled = Pipeline.of([{"op": "doctors_trial"}]).compile(Runtime(device))
    if not np.allclose(compiled(image), np.sqrt(padded[:, :-2] + padded[:, 2:])):
        raise DeviceError("its results are wrong")
    if not compiled.tuned:
        raise DeviceError("only the generic kernel runs")


if __name__ == "__main__":
    try:
        run_on(devices()[int(sys.argv[1])])
    except AccelError as error:
        sys.exit("\n".join(str(error).splitlines()[:SHOWN_LINES]))  # A compiler names the cause first.
