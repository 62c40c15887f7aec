"""Runs each stage's function on inputs of known formats, which gives every size, type and step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from accel_ros.errors import InputError
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline.language.graph import Graph, Node
from accel_ros.pipeline.language.plane import Plane


@dataclass(frozen=True)
class Trace:
    inputs: dict[str, Plane]
    steps: dict[Plane, Node]  # every computed plane, after those that it reads, with the stage that made it
    outputs: dict[str, Plane]


def trace(graph: Graph, formats: Sequence[Format], camera: Calibration | None) -> Trace:
    """`camera` describes the first input."""
    if len(formats) != len(graph.inputs):
        raise InputError(f"the pipeline takes the image(s) {', '.join(graph.inputs)}, but got {len(formats)}")
    inputs = {name: Plane(format) for name, format in zip(graph.inputs, formats, strict=True)}
    if camera is not None:
        inputs[graph.inputs[0]].camera = camera.fitted(formats[0].width, formats[0].height)
    named, steps = dict(inputs), dict[Plane, Node]()

    def adopt(plane: Plane, node: Node) -> None:
        if plane not in steps and (plane.results or plane.opaque):
            for source in plane.sources:
                adopt(source, node)
            steps[plane] = node

    for node in graph.nodes:
        sources = [named[name] for name in node.sources]
        try:
            if node.stage.needs_camera and sources[0].camera is None:
                raise InputError("needs the camera's calibration (camera_info)")
            result = node.stage.function(*sources, **node.options)
            if not isinstance(result, Plane):
                raise InputError(f"its function must return a Plane, not {type(result).__name__}")
            if result in sources:  # an output must be an image of its own
                result = replace(result.map(lambda value: value), format=result.format)
        except InputError as error:
            raise node.origin.error(str(error)) from None
        adopt(result, node)
        named[node.name] = result
    outputs = {name: named[name] for name in graph.outputs}
    needed = set(outputs.values())
    for plane in reversed(steps):  # a stage may ignore an input, as a kernel of zeros does
        if plane in needed:
            needed.update(plane.sources)
    return Trace(inputs, {plane: node for plane, node in steps.items() if plane in needed}, outputs)
