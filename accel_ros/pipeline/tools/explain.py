"""Says what the planner did, in words or as a picture."""

import json
from dataclasses import dataclass

from accel_ros.pipeline.launch import Launch
from accel_ros.pipeline.schedule import Schedule


@dataclass(frozen=True)
class Explanation:
    stages: list[str]  # their names
    device: str
    schedule: str  # "cpu", "gpu", "opaque" or "generic"
    details: list[str]
    cut: str  # why it is not part of the group before
    results: list[str]
    bytes_read: int
    bytes_written: int


def groups(schedule: Schedule) -> list[Explanation]:
    return [_explained(launch) for launch in schedule.launches]


def text(schedule: Schedule) -> str:
    lines = [f"input {name}: {plane.format}" for name, plane in schedule.trace.inputs.items()]
    for number, group in enumerate(groups(schedule), 1):
        if group.cut:
            lines.append(f"cut before {group.cut}")
        lines.append(f"group {number}: {', '.join(group.stages)} -> {', '.join(group.results)}")
        moved = f"reads {group.bytes_read / 1e6:.2f} MB, writes {group.bytes_written / 1e6:.2f} MB"
        lines += [
            f"  {line}" for line in (f"{group.schedule} schedule on {group.device}", *group.details, moved)
        ]
    return "\n".join([*lines, f"peak memory: {schedule.peak_bytes / 1e6:.2f} MB"])


def dot(schedule: Schedule) -> str:
    """Graphviz source, with a box around the stages of each kernel."""
    quoted, traced = json.dumps, schedule.trace
    formats = {name: plane.format for name, plane in traced.inputs.items()}
    formats |= {node.name: plane.format for plane, node in traced.steps.items()}
    lines = [f"{quoted(name)} [peripheries=2];" for name in (*traced.inputs, *traced.outputs)]
    for number, group in enumerate(groups(schedule), 1):
        label = quoted(f"group {number}: {group.schedule}")
        lines.append(
            f"subgraph cluster_{number} {{ label={label}; {'; '.join(map(quoted, group.stages))}; }}"
        )
    for node in dict.fromkeys(traced.steps.values()):
        lines += [
            f"{quoted(s)} -> {quoted(node.name)} [label={quoted(f' {formats[s]}')}];"
            for s in node.sources
            if s in formats
        ]
    return "\n".join(["digraph pipeline {", *(f"  {line}" for line in lines), "}"])


def _explained(launch: Launch) -> Explanation:
    group, device = launch.group, launch.runtime.device
    if opaque := group.writes[0].opaque:
        schedule, details = "opaque", list(opaque.describe(device))
    elif launch.code:
        schedule, details = device.limits.schedule, [launch.code.summary]
    else:
        schedule, details = "generic", ["too large to compile"]
    return Explanation(
        stages=[node.name for node in group.nodes],
        device=str(device),
        schedule=schedule,
        details=details,
        cut=group.cut,
        results=["a partial result" if plane.partial else str(plane.format) for plane in group.writes],
        bytes_read=sum(plane.format.nbytes for plane in group.reads),
        bytes_written=sum(plane.format.nbytes for plane in group.writes),
    )
