"""Decides which steps share a kernel. Stages join the group before them until something forbids it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

from accel_ros.declarations.firmware import Limits
from accel_ros.pipeline.codegen.cpu import kernel as cpu
from accel_ros.pipeline.codegen.gpu import kernel as gpu
from accel_ros.pipeline.codegen.group import Generated, Group, Tile
from accel_ros.pipeline.language.graph import Node
from accel_ros.pipeline.language.plane import Plane, is_static, is_warp
from accel_ros.pipeline.language.trace import Trace

SCHEDULES = {"cpu": cpu, "gpu": gpu}
MAX_OPERATIONS = 8000  # a compiler takes minutes over more; such a step stays on the generic kernel


def plan(traced: Trace, by_device: Mapping[str | None, Limits], fuse: bool = True) -> list[Group]:
    """`by_device` has an entry for each `device` that a stage names, and None for the others."""
    traced.choose_schedules(by_device)
    grouping = _Grouping(traced, by_device)
    for node, planes in groupby(traced.steps, traced.steps.__getitem__):
        steps: list[Any] = list(planes)
        if not grouping.groups:
            grouping.start_stage(node, steps, cut="")
            continue
        boundary = _forbidden(grouping.groups[-1], node, fuse) or grouping.boundary(node, steps)
        if boundary is None:
            grouping.extend(node, steps)
        else:
            grouping.start_stage(node, steps, cut=f"{node.name}: {boundary}")
    return grouping.groups


class _Grouping:
    """The groups so far. Only the last one can grow."""

    def __init__(self, traced: Trace, by_device: Mapping[str | None, Limits]) -> None:
        self.groups: list[Group] = []
        self._traced = traced
        self._by_device = by_device

    def boundary(self, node: Node, steps: list[Plane]) -> str | None:
        """Why `steps` cannot join the last group."""
        joined = self._joined(node, steps)
        limits = self._by_device[node.device]
        return _obstacle(joined) or SCHEDULES[limits.schedule].obstacle(joined, limits)

    def extend(self, node: Node, steps: list[Plane]) -> None:
        self.groups[-1] = self._joined(node, steps)

    def start_stage(self, node: Node, steps: list[Plane], cut: str) -> None:
        """Starts a group with a stage. A stage that is too much for one kernel gets several."""
        first, *rest = steps
        self.groups.append(self._group({first: node}, cut))
        if rest and self.boundary(node, rest) is None:
            self.extend(node, rest)
            return
        for step in rest:
            boundary = self.boundary(node, [step])
            if boundary is None:
                self.extend(node, [step])
            else:
                self.groups.append(self._group({step: node}, f"{node.name}: {boundary}"))

    def _joined(self, node: Node, steps: list[Plane]) -> Group:
        last = self.groups[-1]
        return self._group(last.steps | dict.fromkeys(steps, node), last.cut)

    def _group(self, steps: dict[Plane, Node], cut: str) -> Group:
        others = (step for step in self._traced.steps if step not in steps)
        wanted = {source.step for step in others for source in step.sources}
        wanted |= {output.step for output in self._traced.outputs.values()}
        return Group(steps, tuple(step for step in steps if step in wanted), cut)


def generate(group: Group, limits: Limits, tile: Tile = Tile(), cores: int = 1) -> Generated | None:  # noqa: B008
    """None if the group is not one for a compiler."""
    if group.opaque or _operations(group) > MAX_OPERATIONS:
        return None
    return SCHEDULES[limits.schedule].generate(
        group, limits, replace(tile, size=group.tile or tile.size), cores
    )


def _forbidden(last: Group, node: Node, fuse: bool) -> str | None:
    if not fuse:
        return "fusion is off"
    for stage in (last.nodes[-1], node):
        if not stage.fuse:
            return f"{stage.name} says `fuse: false`"
    if node.device != last.nodes[-1].device:
        return "it runs on another device"
    if node.tile and last.tile and node.tile != last.tile:
        return "it asks for another tile"
    return None


def _obstacle(group: Group) -> str | None:
    """What stops fusion on every kind of device."""
    if opaque := [node.name for plane, node in group.steps.items() if plane.opaque]:
        return f"{opaque[0]} is launched as it is"
    if _operations(group) > MAX_OPERATIONS:
        return "the kernel would be too large"
    if len({plane.format.shape[:2] for plane in group.writes}) > 1:
        return "the group would have results of different sizes"
    for plane in group.steps:
        for value in plane.taps:
            source = value.detail.source
            if source not in group.steps:
                continue
            if is_warp(value):
                return "it warps the whole of its input"
            keeps_rows = is_static(value) and value.detail.sy == 1 and source.rows == plane.rows
            if not keeps_rows and not _serves_only(source, plane, group):
                return "it moves rows that another branch also needs"
    return None


def _serves_only(source: Plane, reader: Plane, group: Group) -> bool:
    """Whether `source`, and all in the group that it comes from, is needed by `reader` alone."""
    upstream = {source}
    for plane in reversed(group.steps):
        if plane in upstream:
            upstream |= group.steps.keys() & plane.sources
    return group.readers(source) == [reader] and all(
        plane not in group.writes and set(group.readers(plane)) <= upstream for plane in upstream - {source}
    )


def _operations(group: Group) -> int:
    """A read at a computed place costs the compiler about as much as seven other operations."""
    return sum(len(p.order) + 6 * sum(not is_static(tap) for tap in p.taps) for p in group.steps)
