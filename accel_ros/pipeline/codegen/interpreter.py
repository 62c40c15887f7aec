"""Runs a step on the generic kernel, which is prebuilt and so never waits for a compiler."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.pipeline.codegen.group import Group
from accel_ros.pipeline.language.expr import Expr, float_bits, in_order
from accel_ros.pipeline.language.plane import MAX_SOURCES, ZERO, Plane, Tap, is_gather
from accel_ros.pipeline.language.work import Work
from accel_ros.runtime import Kernel, Runtime
from accel_ros.runtime.plan import Launch

REGISTERS = 96
WIDE_LANES = 128  # as in accel.yaml
_NARROW = "accel_ros/interpret"
_WIDE = "accel_ros/interpret_wide"
_FIELDS = "op result a b c source type rows pitch pixel border sx dx sy dy".split()  # noqa: SIM905
_TYPES = {"uint8": 0, "int8": 1, "uint16": 2, "int16": 3, "int32": 4, "float32": 4}
_BORDERS = {None: 0, "replicate": 0, "reflect101": 1, "constant": 2}
_OPCODES = re.findall(
    r"\w+", (Path(__file__).parents[1] / "interpret.cl").read_text().split("{")[1].split("}")[0]
)


def generic_kernel(runtime: Runtime) -> Kernel:
    return runtime.kernel(_WIDE if runtime.device.limits.schedule == "cpu" else _NARROW)


def launches(group: Group, work: Work, wide: bool | None = None) -> tuple[Launch, ...]:
    """A launch of the generic kernel for each step. The wide kernel gives a work-item many values."""
    if wide is None:
        wide = work.limits.schedule == "cpu"
    return tuple(_launch(plane, node.name, work, wide) for plane, node in group.steps.items())


def _launch(plane: Plane, stage: str, work: Work, wide: bool) -> Launch:
    instructions = assemble(plane)
    program = work.buffer(work.table(instructions))
    sources = [work.buffer(source) for source in plane.sources]
    unused = [program] * (MAX_SOURCES - len(sources))
    length = struct.pack("i", len(instructions))
    arguments: tuple[Any, ...] = (
        program,
        length,
        struct.pack("i", plane.units),
        work.buffer(plane),
        *sources,
        *unused,
    )
    name = f"{stage} (generic)"
    if wide:
        return Launch(
            name, _WIDE, "interpret", arguments, (-(-plane.units // WIDE_LANES), plane.rows), (1, 1)
        )
    # The driver picks a work-group that this kernel can have, and a round range lets it pick a large one.
    return Launch(name, _NARROW, "interpret", arguments, (plane.units + -plane.units % 128, plane.rows), None)


def assemble(plane: Plane) -> np.ndarray:
    # What the results of a long step share would not fit in the registers, so each is computed alone.
    elements = list(enumerate(plane.results))
    parts = [elements] if len(plane.order) <= 3 * REGISTERS else [[element] for element in elements]
    program = [instruction for part in parts for instruction in _instructions(plane, part)]
    return np.array([[instruction.get(name, 0) for name in _FIELDS] for instruction in program], np.int32)


def _instructions(plane: Plane, elements: list[tuple[int, Expr]]) -> Iterator[dict[str, int]]:
    results = [value for _, value in elements]
    order = in_order(results)
    # Weights that come up again and again would each hold a register, so they are loaded for every use.
    weights = {value for value in order if value.op == "constant" and value is not ZERO} - set(results)
    last_use = {arg: value for value in order for arg in value.args} | dict.fromkeys(results)
    free, held = list(range(REGISTERS))[::-1], dict[Expr, int]()
    for value in (value for value in order if value not in weights):
        args = dict.fromkeys(value.args)
        for each in (*(arg for arg in args if arg in weights), value):
            if not free:
                raise InputError(f"a stage may hold at most {REGISTERS} values at once")
            held[each] = free.pop()
            operands = dict(zip("abc", (held[arg] for arg in each.args), strict=False))
            yield {"result": held[each], **operands, **_instruction(each, plane)}
        free += [held[arg] for arg in args if arg in weights or last_use[arg] is value]
    layout = {"type": _TYPES[plane.dtype.name], "pitch": plane.pitch, "sx": len(plane.results)}
    for element, value in elements:
        yield {"op": _OPCODES.index("STORE"), "a": held[value], "dx": element, **layout}


def _instruction(value: Expr, plane: Plane) -> dict[str, int]:
    if value.op in ("constant", "argument"):
        return {
            "op": _OPCODES.index("IMMEDIATE"),
            "a": value.detail if value.bounds else float_bits(value.detail),
        }
    if value.op == "tap":
        tap: Tap = value.detail
        return {
            "op": _OPCODES.index("GATHER" if is_gather(value) else "TAP"),
            "source": plane.sources.index(tap.source),
            "type": _TYPES[tap.source.dtype.name],
            "rows": tap.source.rows,
            "pitch": tap.source.pitch,
            "border": _BORDERS[tap.border],
            **{name: getattr(tap, name) for name in ("pixel", "sx", "dx", "sy", "dy")},
        }
    if value.op in ("bits", "with_bits", "within"):
        return {"op": _OPCODES.index("COPY")}
    on_floats = value.args and value.args[0].bounds is None
    return {"op": _OPCODES.index(value.op.upper() + ("_F" if on_floats else ""))}
