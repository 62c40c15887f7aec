"""A pipeline as its file describes it: named stages in a checked, acyclic order."""

from __future__ import annotations

import inspect
from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

from accel_ros.declarations.document import Value
from accel_ros.errors import InputError, suggest
from accel_ros.pipeline.language.stage import Stage, find

FORMAT = 1
MAX_STAGES = 256
INPUT_TYPES = ("image", "cloud", "tensor")
STEERING = ("name", "from", "fuse", "tile", "device")


@dataclass(frozen=True, eq=False)
class Node:
    """One use of a stage."""

    name: str
    stage: Stage
    sources: tuple[str, ...]
    options: Mapping[str, Any]
    fuse: bool
    tile: tuple[int, int] | None  # pixels across and down; a CPU takes the second as its strip's height
    device: str | None
    origin: Value


@dataclass(frozen=True)
class Graph:
    input_types: dict[str, str]  # by name, in order
    nodes: tuple[Node, ...]  # each after those that it reads
    outputs: tuple[str, ...]
    names_outputs: bool  # whether the file lists them

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(self.input_types)

    @property
    def kinds(self) -> dict[str, str]:
        return {name: self.kind(name) for name in self.outputs}

    def kind(self, name: str) -> str:
        """An "image", a "cloud", a "tensor", or what else the stage that makes it says."""
        return self._kinds[_maker(name, self._kinds)]

    @cached_property
    def _kinds(self) -> dict[str, str]:
        kinds = dict(self.input_types)
        for node in self.nodes:
            makes = node.stage.makes[: len(node.sources)]
            kinds[node.name] = makes[-1] if makes else kinds[_maker(node.sources[0], kinds)]
        return kinds

    @property
    def needs_camera(self) -> bool:
        return any(node.stage.needs_camera for node in self.nodes)

    @property
    def camera_inputs(self) -> tuple[str, ...]:
        """The inputs whose calibration a stage needs, or the message of a disparity image.

        A calibration follows an image through each stage's first source. A disparity image rests on two.
        """
        origins = {name: {name} for name in self.inputs}
        needed: set[str] = set()
        for node in self.nodes:
            sources = [origins[_maker(source, origins)] for source in node.sources]
            origins[node.name] = set().union(*sources[: 2 if "disparity" in node.stage.makes else 1])
            needed.update(*sources[: node.stage.needs_camera])
        for name, kind in self.kinds.items():
            if kind == "disparity":
                needed |= origins[_maker(name, origins)]
        return tuple(name for name in self.inputs if name in needed)


def parse(document: Value) -> Graph:
    fields = document.versioned(FORMAT, required=["stages"], optional=["inputs", "outputs"])
    inputs = _inputs(fields["inputs"]) if "inputs" in fields else {"image": "image"}
    items = fields["stages"].items()
    if not 1 <= len(items) <= MAX_STAGES:
        raise fields["stages"].error(f"a pipeline has 1 to {MAX_STAGES} stages, not {len(items)}")
    given = {item.mapping()["name"].text() for item in items if "name" in item.mapping()}
    nodes: dict[str, Node] = {}
    previous = next(iter(inputs))
    for item in items:
        node = _node(item, previous, taken={*inputs, *given, *nodes})
        if node.name in nodes or node.name in inputs:
            raise node.origin.error(f'the name "{node.name}" is used twice')
        nodes[node.name] = node
        previous = node.name
    for node in nodes.values():
        for source in node.sources:
            if source not in inputs and _maker(source, nodes) not in nodes:
                raise node.origin.error(f'nothing is called "{source}"{suggest(source, [*inputs, *nodes])}')
    outputs = _names(fields["outputs"]) if "outputs" in fields else (previous,)
    for name in outputs:
        if _maker(name, nodes) not in nodes:
            raise fields["outputs"].error(f'no stage is called "{name}"{suggest(name, nodes)}')
    return Graph(inputs, _needed(nodes, outputs), outputs, "outputs" in fields)


def _maker(name: str, known: Container[str]) -> str:
    """The stage or input that a name refers to. A stage's further results are called STAGE.KEY."""
    return name if name in known else name.partition(".")[0]


def _inputs(value: Value) -> dict[str, str]:
    inputs: dict[str, str] = {}
    items = value.one_or_more()
    for item in items:
        fields = item.fields(["name"], ["type"]) if isinstance(item.data, dict) else {"name": item}
        inputs[_name(fields["name"])] = fields["type"].choice(INPUT_TYPES) if "type" in fields else "image"
    if not inputs or len(inputs) < len(items):
        raise value.error('"inputs" must list at least one name, and none twice')
    return inputs


def _name(value: Value) -> str:
    """A name becomes a file's name in an offline run, so it must be one."""
    name = value.text()
    if not name.strip(". ") or not name.isprintable() or "/" in name or "\\" in name:
        raise value.error(
            f'"{name}" cannot be a name, because it is no file\'s name; try letters, digits and _'
        )
    return name


def _node(item: Value, previous: str, taken: set[str]) -> Node:
    if "op" not in item.mapping():
        raise item.error('the key "op" is missing')
    stage = find(item.mapping()["op"])
    item = item.about(f'stage "{stage.name}"')
    required = [name for name, option in stage.options.items() if option.default is inspect.Parameter.empty]
    fields = item.fields(["op", *required], [*stage.options, *STEERING])
    sources: tuple[str, ...] = (previous,)
    if "from" in fields:
        sources = tuple(value.text() for value in fields["from"].one_or_more())
    if len(sources) not in stage.inputs:
        wanted = " to ".join(map(str, sorted({stage.inputs[0], stage.inputs[-1]})))
        raise item.error(
            f"takes {wanted} {stage.input_type(0).kind}(s), not {len(sources)}; list them in `from`"
        )
    options = {key: _option(stage, key, fields[key]) for key in stage.options.keys() & fields.keys()}
    return Node(
        name=_name(fields["name"]) if "name" in fields else _free_name(stage.name, taken),
        stage=stage,
        sources=sources,
        options=options,
        fuse=fields["fuse"].boolean() if "fuse" in fields else True,
        tile=_tile(fields["tile"]) if "tile" in fields else None,
        device=fields["device"].text() if "device" in fields else None,
        origin=item,
    )


def _option(stage: Stage, key: str, value: Value) -> Any:
    try:
        return stage.options[key].read(value)
    except InputError as error:
        if str(error).startswith(value.place):
            raise
        raise value.error(str(error)) from None


def _free_name(op: str, taken: set[str]) -> str:
    name = op
    count = 1
    while name in taken:
        count += 1
        name = f"{op}_{count}"
    return name


def _tile(value: Value) -> tuple[int, int]:
    sizes = [size.integer() for size in value.items()]
    if len(sizes) != 2 or not all(1 <= size <= 4096 for size in sizes):
        raise value.error("a tile is [width, height], each from 1 to 4096 pixels")
    return sizes[0], sizes[1]


def _names(value: Value) -> tuple[str, ...]:
    names = tuple(item.text() for item in value.one_or_more())
    if not names or len(set(names)) < len(names):
        raise value.error(f'"{value.key}" must list at least one name, and none twice')
    return names


def _needed(nodes: dict[str, Node], outputs: tuple[str, ...]) -> tuple[Node, ...]:
    """The nodes that the outputs depend on. Each branch stays in one piece, so that it can be fused."""
    makers = {name: [_maker(source, nodes) for source in node.sources] for name, node in nodes.items()}
    try:
        TopologicalSorter(makers).prepare()
    except CycleError as error:
        cycle = error.args[1]
        raise nodes[cycle[0]].origin.error(f"the stages form a cycle: {' -> '.join(cycle)}") from None
    order: dict[str, Node] = {}

    def visit(name: str) -> None:
        if name in nodes and name not in order:
            for source in makers[name]:
                visit(source)
            order[name] = nodes[name]

    for name in outputs:
        visit(_maker(name, nodes))
    return tuple(order.values())
