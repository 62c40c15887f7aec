"""Evaluates steps with NumPy: slow, and plain enough to be the measure of the kernels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.pipeline.language.expr import Expr
from accel_ros.pipeline.language.plane import Plane, Tap, is_gather
from accel_ros.pipeline.language.trace import Trace

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "fma": lambda a, b, c: np.float32(np.float64(a) * b + c),
    "sqrt": np.sqrt,
    "shr": np.right_shift,
    "and": np.bitwise_and,
    "high_product": lambda a, b: a * b >> 16,
    "min": lambda a, b: np.where(a < b, a, b),
    "max": lambda a, b: np.where(a > b, a, b),
    "less": lambda a, b: -np.int64(a < b),
    "at_most": lambda a, b: -np.int64(a <= b),
    "select": np.where,
    "float": np.float32,
    "bits": lambda a: np.int64(np.asarray(a).view(np.int32)),
    "with_bits": lambda a: np.asarray(a, np.int32).view(np.float32),
    "within": lambda a: a,
}


def evaluate(traced: Trace, images: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    arrays = dict(zip(traced.inputs.values(), images, strict=True))
    for plane, node in traced.steps.items():
        if plane.opaque:
            raise InputError(f"{node.name} runs only on a device")
        with np.errstate(all="ignore"):
            arrays[plane] = _step(plane, arrays)
    return {name: arrays[plane] for name, plane in traced.outputs.items()}


def _step(plane: Plane, arrays: dict[Plane, np.ndarray]) -> np.ndarray:
    y, x = np.ogrid[: plane.rows, : plane.units]
    values: dict[Expr, Any] = {}
    for value in plane.order:
        args = [values[arg] for arg in value.args]
        if value.op == "tap":
            tap: Tap = value.detail
            source: Any = arrays.get(tap.source, tap.source.table)
            row, column = tap.sy * y + tap.dy + args[0], tap.sx * x + tap.dx + args[1]
            found = (
                source.flat[row * tap.source.pitch + column]
                if is_gather(value)
                else _read(tap, source, row, column)
            )
        elif value.args:
            found = _OPERATIONS[value.op](*args)
        else:
            found = {"x": x, "y": y}.get(value.op, value.detail)
        values[value] = np.asarray(found, np.int64 if value.bounds else np.float32)
    units = [np.broadcast_to(values[value], (plane.rows, plane.units)) for value in plane.results]
    return np.stack(units, axis=-1).astype(plane.dtype).reshape(plane.format.shape)


def _read(tap: Tap, source: np.ndarray, row: np.ndarray, column: np.ndarray) -> np.ndarray:
    row, column = tap.inside(row, tap.source.rows), tap.inside_column(column)
    return np.where((row | column) < 0, 0, source.reshape(tap.source.rows, -1)[row, column])
