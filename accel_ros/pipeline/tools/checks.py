"""What `accel-ros check` runs the generic kernel on."""

from typing import Any

import numpy as np

from accel_ros.geometry.encoding import Format
from accel_ros.pipeline.codegen.interpreter import Interpreter
from accel_ros.pipeline.language.trace import trace
from accel_ros.pipeline.launch import allocate
from accel_ros.pipeline.pipeline import Pipeline
from accel_ros.pipeline.tools.prebuild import nominal_camera
from accel_ros.runtime import Runtime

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
    image = np.random.default_rng(0).integers(0, 256, format.shape, np.uint8)
    values = {traced.inputs["image"]: runtime.upload(image)}
    for plane in traced.steps:
        values[plane] = allocate(runtime, plane)
        sources = [values[s] if s.table is None else runtime.upload(s.table) for s in plane.sources]
        Interpreter(runtime, plane, wide)(sources, values[plane])
    return values[plane].download()
