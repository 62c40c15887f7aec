"""Says what a plan does, in words or as a picture."""

import json
from dataclasses import dataclass

from accel_ros.runtime.plan import Plan, Step


@dataclass(frozen=True)
class Explanation:
    stages: list[str]  # their names
    device: str
    schedule: str  # "cpu", "gpu", "generic", "opaque" or "host"
    details: list[str]
    cut: str  # why it is not part of the group before
    results: list[str]
    bytes_read: int
    bytes_written: int


def groups(plan: Plan) -> list[Explanation]:
    return [_explained(step) for step in plan.steps]


def text(plan: Plan) -> str:
    lines = [f"input {name}: {port.format}" for name, port in plan.inputs.items()]
    for number, group in enumerate(groups(plan), 1):
        if group.cut:
            lines.append(f"cut before {group.cut}")
        lines.append(f"group {number}: {', '.join(group.stages)} -> {', '.join(group.results)}")
        lines.append(f"  {group.schedule} schedule on {group.device}")
        lines += [f"  {detail}" for detail in group.details]
        lines.append(f"  reads {group.bytes_read / 1e6:.2f} MB, writes {group.bytes_written / 1e6:.2f} MB")
    lines.append(f"peak memory: {plan.peak_bytes / 1e6:.2f} MB")
    return "\n".join(lines)


def source(plan: Plan) -> str:
    return "\n".join(f"// {step.name}\n{step.source}" for step in plan.steps if step.source)


def dot(plan: Plan) -> str:
    """Graphviz source, with a box around the stages of each step."""
    quoted = json.dumps
    lines = [f"{quoted(name)} [peripheries=2];" for name in (*plan.inputs, *plan.outputs)]
    for number, step in enumerate(plan.steps, 1):
        label = quoted(f"group {number}: {step.notes.schedule}")
        stages = "; ".join(map(quoted, step.stages))
        lines.append(f"subgraph cluster_{number} {{ label={label}; {stages}; }}")
    for start, end, format in plan.edges:
        lines.append(f"{quoted(start)} -> {quoted(end)} [label={quoted(' ' + format)}];")
    return "\n".join(["digraph pipeline {", *(f"  {line}" for line in lines), "}"])


def _explained(step: Step) -> Explanation:
    notes = step.notes
    return Explanation(
        stages=list(step.stages),
        device=notes.device,
        schedule=notes.schedule,
        details=list(notes.details),
        cut=notes.cut,
        results=list(notes.results),
        bytes_read=notes.bytes_read,
        bytes_written=notes.bytes_written,
    )
