"""What `accel-ros check` runs the generic kernel on."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from accel_ros.geometry.encoding import Format
from accel_ros.pipeline.codegen import interpreter
from accel_ros.pipeline.codegen.group import Group
from accel_ros.pipeline.language.trace import trace
from accel_ros.pipeline.language.variable import Variable
from accel_ros.pipeline.language.work import Buffers, Work
from accel_ros.pipeline.pipeline import Pipeline
from accel_ros.pipeline.tools.prebuild import nominal_camera
from accel_ros.runtime import Runtime
from accel_ros.runtime.executor import Executor
from accel_ros.runtime.plan import HostCall, Notes, Plan, Step

# Between them: gathers, strides, every border, and arithmetic of both kinds.
STAGES: list[dict[str, Any]] = [
    {"op": "rectify"},
    {"op": "gaussian", "size": 3, "sigma": 0.9, "border": "constant"},
    {"op": "convolve", "kernel": [[0.3, 0.1, 0.7]]},
    {"op": "resize", "scale": [0.5, 0.7]},
]


def narrow(runtime: Runtime) -> np.ndarray:
    return _run(runtime, wide=False)


def wide(runtime: Runtime) -> np.ndarray:
    return _run(runtime, wide=True)


def _run(runtime: Runtime, wide: bool) -> np.ndarray:
    format = Format.image(140, 3, "mono8")
    traced = trace(Pipeline.of(STAGES).graph, [format], nominal_camera(format))
    steps: dict[Any, Any] = traced.steps

    def record(work: Work) -> None:
        work.recorded += interpreter.launches(Group(steps, ()), work, wide)

    image = np.random.default_rng(0).integers(0, 256, format.shape, np.uint8)
    return run_recorded(runtime, record, {traced.inputs["image"]: image}, traced.outputs["resize"])


def run_recorded(
    runtime: Runtime,
    record: Callable[[Work], None],
    inputs: Mapping[Variable, np.ndarray],
    result: Variable,
    schedule: str | None = None,
) -> np.ndarray:
    """Runs commands with no pipeline, so that a check can try a schedule that the device would not pick."""
    buffers = Buffers()
    work = Work(runtime, buffers, "check")
    if schedule:
        work.limits = replace(work.limits, schedule=schedule)
    record(work)
    commands = tuple(command for command in work.recorded if not isinstance(command, HostCall))
    step = Step(("check",), Notes("opaque", str(runtime.device)), commands)
    ports = {str(number): buffers.port(variable, None) for number, variable in enumerate(inputs)}
    plan = Plan(tuple(buffers.all), ports, {"result": buffers.port(result, None)}, (step,))
    return Executor(plan, {None: runtime})([*map(runtime.upload, inputs.values())])["result"].download()
