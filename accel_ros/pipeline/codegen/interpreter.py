"""Runs a step on the generic kernel, which is prebuilt and so never waits for a compiler."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from accel_ros.errors import InputError
from accel_ros.pipeline.language.expr import Expr, float_bits, in_order
from accel_ros.pipeline.language.plane import MAX_SOURCES, ZERO, Plane, Tap, is_gather
from accel_ros.runtime import DeviceArray, Kernel, Runtime

REGISTERS = 96
WIDE_LANES = 128  # as in accel.yaml
_FIELDS = "op result a b c source type rows pitch pixel border sx dx sy dy".split()  # noqa: SIM905
_TYPES = {"uint8": 0, "int8": 1, "uint16": 2, "int16": 3, "int32": 4, "float32": 4}
_BORDERS = {None: 0, "replicate": 0, "reflect101": 1, "constant": 2}
_OPCODES = re.findall(
    r"\w+", (Path(__file__).parents[1] / "interpret.cl").read_text().split("{")[1].split("}")[0]
)


def generic_kernel(runtime: Runtime, wide: bool | None = None) -> Kernel:
    if wide is None:
        wide = runtime.device.type == "cpu" and not runtime.device.simulated
    return runtime.kernel("accel_ros/interpret_wide" if wide else "accel_ros/interpret")


class Interpreter:
    def __init__(self, runtime: Runtime, plane: Plane, wide: bool | None = None) -> None:
        self._kernel = generic_kernel(runtime, wide)
        wide = self._kernel.name.endswith("wide")
        self._program = runtime.upload(assemble(plane))
        self._units = plane.units
        group = 1 if wide else min(128, runtime.device.max_work_group_size)
        items = -(-plane.units // (WIDE_LANES if wide else 1))
        self._size, self._group = (-(-items // group) * group, plane.rows), (group, 1)

    def __call__(self, sources: Sequence[DeviceArray], out: DeviceArray) -> None:
        program = self._program
        unused = [program] * (MAX_SOURCES - len(sources))
        arguments = (program, program.shape[0], self._units, out, *sources, *unused)
        self._kernel(*arguments, global_size=self._size, local_size=self._group)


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
