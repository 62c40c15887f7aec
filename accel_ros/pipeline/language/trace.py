"""Runs each stage's function on inputs of known formats, which gives every size, type and step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from accel_ros.declarations.firmware import Limits
from accel_ros.errors import InputError, suggest
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format
from accel_ros.geometry.placement import Placement
from accel_ros.geometry.points import POINTS
from accel_ros.pipeline.language.graph import Graph, Node
from accel_ros.pipeline.language.plane import Plane
from accel_ros.pipeline.language.ports import Cloud, Tensor
from accel_ros.pipeline.language.variable import Variable

Cameras = Mapping[str, Calibration]  # by the name of an input


@dataclass(frozen=True)
class Trace:
    inputs: dict[str, Variable]
    steps: dict[Variable, Node]  # all that is computed, after what it reads, with the stage that made it
    outputs: dict[str, Variable]
    kinds: dict[str, str]  # of the outputs
    edges: tuple[tuple[str, str, str], ...]  # a stage or input, a stage that reads it, and its format

    def choose_schedules(self, by_device: Mapping[str | None, Limits]) -> None:
        """Makes opaque the steps that run on a CPU and have hand-written kernels for one."""
        for step, node in self.steps.items():
            if step.on_cpu:
                step.opaque = step.on_cpu if by_device[node.device].schedule == "cpu" else None


def trace(graph: Graph, formats: Sequence[Format], cameras: Cameras | Calibration | None) -> Trace:
    """A calibration that comes alone describes the first input."""
    if len(formats) != len(graph.inputs):
        raise InputError(f"the pipeline takes the input(s) {', '.join(graph.inputs)}, but got {len(formats)}")
    if isinstance(cameras, Calibration):
        cameras = {graph.inputs[0]: cameras}
    inputs = {
        name: _input(name, graph.input_types[name], format, (cameras or {}).get(name))
        for name, format in zip(graph.inputs, formats, strict=True)
    }
    named = dict(inputs)
    steps: dict[Variable, Node] = {}

    def adopt(variable: Variable, node: Node) -> None:
        step = variable.step
        if step.computed and step not in steps:
            for source in step.sources:
                adopt(source, node)
            steps[step] = node

    for node in graph.nodes:
        try:
            sources = [
                _as_type(name, _named(name, named), graph.kind(name), node.stage.input_type(position))
                for position, name in enumerate(node.sources)
            ]
            results = _apply(node, sources)
        except InputError as error:
            raise node.origin.error(str(error)) from None
        for result in results.values():
            adopt(result, node)
        named |= results
    outputs = {name: _named(name, named) for name in graph.outputs}
    steps = _needed(steps, outputs)
    running = {*inputs, *(node.name for node in steps.values())}
    edges = tuple(
        (source, node.name, str(named[source].format))
        for node in graph.nodes
        for source in node.sources
        if {source, node.name} <= running
    )
    return Trace(inputs, steps, outputs, graph.kinds, edges)


def _input(name: str, type: str, format: Format, camera: Calibration | None) -> Variable:
    if type == "tensor":
        return Tensor(format)
    if type == "cloud":
        if not format.dtype.names:
            raise InputError(f'the input "{name}" is a cloud, not {format}')
        rows, columns = format.shape
        return Cloud(format) if rows > 1 else Cloud.unorganised(format.dtype, columns)
    if not format.encoding:
        raise InputError(f'the input "{name}" is an image, not {format}; see `array.as_image(encoding)`')
    size = (format.width, format.height)
    camera = camera and camera.fitted(*size)
    return Plane(format, camera=camera, placement=Placement(size, size, camera))


def _named(name: str, named: Mapping[str, Variable]) -> Variable:
    if name not in named:  # only tracing tells which further results a stage has
        raise InputError(f'nothing is called "{name}"{suggest(name, named)}')
    return named[name]


def _apply(node: Node, sources: list[Variable]) -> dict[str, Variable]:
    """The stage's results by name. A function that returns a dict has further results, called STAGE.KEY."""
    stage = node.stage
    for name, source in zip(node.sources[: stage.needs_camera], sources, strict=False):
        if source.camera is None:
            raise InputError(f'needs the camera\'s calibration (camera_info) for "{name}"')
    returned = stage.function(*sources, **node.options)
    results = {node.name: returned}
    if isinstance(returned, dict) and returned:
        results[node.name] = next(iter(returned.values()))
        results |= {f"{node.name}.{key}": result for key, result in returned.items()}
    for name, result in results.items():
        if not isinstance(result, Variable):
            raise InputError(f"its function must return a Plane, not {type(result).__name__}")
        if isinstance(result, Plane) and result in sources:  # an output must be an image of its own
            results[name] = result = replace(result.map(lambda value: value), format=result.format)
        result.frame = result.frame or sources[0].frame
        result.placement = result.placement or _placement(result, sources[0])
        if not stage.makes:
            result.details = result.details or sources[0].details
    return results


def _placement(result: Variable, source: Variable) -> Placement | None:
    """A tensor keeps the placement of the image that it was computed from."""
    if source.placement is None or not result.format.encoding:
        return source.placement
    return source.placement.then((result.format.width, result.format.height), result.move)


def _as_type(name: str, variable: Variable, kind: str, wanted: type[Variable]) -> Variable:
    """An image whose pixels are points, as `depth_to_cloud` makes, serves as an organised cloud."""
    if isinstance(variable, wanted):
        return variable
    if wanted is Cloud and kind in POINTS and variable.format.encoding == "32FC4":
        format = Format(variable.format.shape[:2], POINTS[kind])
        return Cloud(format, base=variable, camera=variable.camera, frame=variable.frame)
    advice = "; put `{op: depth_to_cloud}` first" if wanted is Cloud and variable.kind == "image" else ""
    raise InputError(f'takes {_a(wanted.kind)}, but "{name}" is {_a(variable.kind)}{advice}')


def _a(kind: str) -> str:
    return f"an {kind}" if kind[0] in "aeiou" else f"a {kind}"


def _needed(steps: dict[Variable, Node], outputs: Mapping[str, Variable]) -> dict[Variable, Node]:
    """A stage may ignore an input, as a kernel of zeros does."""
    needed = {output.step for output in outputs.values()}
    for step in reversed(steps):
        if step in needed:
            needed.update(source.step for source in step.sources)
    return {step: node for step, node in steps.items() if step in needed}
