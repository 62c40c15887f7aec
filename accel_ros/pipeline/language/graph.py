"""A pipeline as its file describes it: named stages in a checked, acyclic order."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

from accel_ros.declarations.document import Value
from accel_ros.errors import InputError, suggest
from accel_ros.pipeline.language.stage import Stage, find

FORMAT = 1
MAX_STAGES = 256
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
    inputs: tuple[str, ...]
    nodes: tuple[Node, ...]  # each after those that it reads
    outputs: tuple[str, ...]
    names_outputs: bool  # whether the file lists them

    @property
    def kinds(self) -> dict[str, str]:
        """What each output is: an "image", a "tensor", or an "xyz" or "xyzrgb" cloud."""
        kinds = dict.fromkeys(self.inputs, "image")
        for node in self.nodes:
            makes = node.stage.makes
            kinds[node.name] = makes[: len(node.sources)][-1] if makes else kinds[node.sources[0]]
        return {name: kinds[name] for name in self.outputs}


def parse(document: Value) -> Graph:
    fields = document.versioned(FORMAT, required=["stages"], optional=["inputs", "outputs"])
    inputs = _names(fields["inputs"]) if "inputs" in fields else ("image",)
    items = fields["stages"].items()
    if not 1 <= len(items) <= MAX_STAGES:
        raise fields["stages"].error(f"a pipeline has 1 to {MAX_STAGES} stages, not {len(items)}")
    given = {item.mapping()["name"].text() for item in items if "name" in item.mapping()}
    nodes: dict[str, Node] = {}
    previous = inputs[0]
    for item in items:
        node = _node(item, previous, taken={*inputs, *given, *nodes})
        if node.name in nodes or node.name in inputs:
            raise node.origin.error(f'the name "{node.name}" is used twice')
        nodes[node.name], previous = node, node.name
    for node in nodes.values():
        for source in node.sources:
            if source not in nodes and source not in inputs:
                raise node.origin.error(f'nothing is called "{source}"{suggest(source, [*inputs, *nodes])}')
    outputs = _names(fields["outputs"]) if "outputs" in fields else (previous,)
    for name in outputs:
        if name not in nodes:
            raise fields["outputs"].error(f'no stage is called "{name}"{suggest(name, nodes)}')
    return Graph(inputs, _needed(nodes, outputs), outputs, "outputs" in fields)


def _node(item: Value, previous: str, taken: set[str]) -> Node:
    if "op" not in item.mapping():
        raise item.error('the key "op" is missing')
    stage = find(item.mapping()["op"])
    item = item.about(f'stage "{stage.name}"')
    required = [name for name, option in stage.options.items() if option.default is inspect.Parameter.empty]
    fields = item.fields(["op", *required], [*stage.options, *STEERING])
    sources = (
        tuple(value.text() for value in fields["from"].one_or_more()) if "from" in fields else (previous,)
    )
    if len(sources) not in stage.inputs:
        wanted = " to ".join(map(str, sorted({stage.inputs[0], stage.inputs[-1]})))
        raise item.error(f"takes {wanted} image(s), not {len(sources)}; list them in `from`")
    options = {}
    for key in stage.options.keys() & fields.keys():
        try:
            options[key] = stage.options[key].read(fields[key])
        except InputError as error:
            raise (
                error if str(error).startswith(fields[key].place) else fields[key].error(str(error))
            ) from None
    unnamed = (f"{stage.name}_{count}" if count > 1 else stage.name for count in range(1, len(taken) + 2))
    return Node(
        name=fields["name"].text()
        if "name" in fields
        else next(name for name in unnamed if name not in taken),
        stage=stage,
        sources=sources,
        options=options,
        fuse=fields["fuse"].boolean() if "fuse" in fields else True,
        tile=_tile(fields["tile"]) if "tile" in fields else None,
        device=fields["device"].text() if "device" in fields else None,
        origin=item,
    )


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
    try:
        TopologicalSorter({name: node.sources for name, node in nodes.items()}).prepare()
    except CycleError as error:
        cycle = error.args[1]
        raise nodes[cycle[0]].origin.error(f"the stages form a cycle: {' -> '.join(cycle)}") from None
    order: dict[str, Node] = {}

    def visit(name: str) -> None:
        if name in nodes and name not in order:
            for source in nodes[name].sources:
                visit(source)
            order[name] = nodes[name]

    for name in outputs:
        visit(name)
    return tuple(order.values())
