"""Writes a step's arithmetic for many neighbouring units at once, in the narrowest lanes that are exact."""

from __future__ import annotations

import numpy as np

from accel_ros.declarations.firmware import Limits
from accel_ros.pipeline.codegen.cpu.loads_stores import Streams, is_byte_lookup
from accel_ros.pipeline.codegen.cpu.vector_types import BYTES
from accel_ros.pipeline.codegen.source import FORMS, c_type
from accel_ros.pipeline.language.expr import Expr, hull, in_order
from accel_ros.pipeline.language.plane import C_TYPES, Plane, is_clamped, is_gather, narrowest


def lanes_for(plane: Plane, limits: Limits) -> int:
    """As many as fill 512 bits with the step's widest type, unless narrower registers make that slow."""
    if not limits.extensions or any(is_gather(tap) and not is_byte_lookup(tap) for tap in plane.taps):
        return 16
    if not limits.avx512 and any(abs(tap.detail.sx) > 4 for tap in plane.taps):
        return 16  # for which there is a form with few shuffles
    widest = max(
        BYTES[_lane_type(value)]
        for value in [*plane.order, *plane.results]
        if value.varying or value in plane.results
    )
    crowded = not limits.avx512 and len(plane.taps) > 8  # in two registers each, they would spill
    return 64 // max(widest, plane.dtype.itemsize, 2 if crowded or len(plane.results) > 1 else 1)


class Vectors(Streams):
    def phases(self, outs: list[str]) -> list[list[str]]:
        """The loop's body. A step that computes where it gathers has two parts: the places, and the rest."""
        gathers = [tap for tap in self.plane.taps if is_clamped(tap) and not is_byte_lookup(tap)]
        self._compute_all(in_order(tap.args[1] for tap in gathers))
        for tap in gathers:
            self.prefetch_gather(tap)
        places = self.scope.lines.copy()
        self._compute_all(self.plane.order)
        stores = self.stores(outs)
        rest = self.scope.lines[len(places) :] + stores
        return [places, rest] if places else [rest]

    def _compute_all(self, values: list[Expr]) -> None:
        for value in values:
            if value.varying and value not in self.held:
                self.held[value] = self._compute(value)

    def _compute(self, value: Expr) -> tuple[str, str]:
        kind, n = _lane_type(value), self.lanes
        if (
            kind != "float"
            and value.op != "tap"
            and any(self.held.get(arg, ("", ""))[1] == "int" for arg in value.args)
        ):
            kind = "int"  # narrowing on the way costs more than it saves
        if value.op == "tap":
            text, kind = self.load(value)
        elif value.op == "x":
            text = f"({kind})x + ({kind}{n})({', '.join(map(str, range(n)))})"
        elif value.op in ("within", "float"):
            text = self.as_(value.args[0], kind)
        elif value.op in ("bits", "with_bits"):
            text = f"as_{kind}{n}({self.as_(value.args[0], 'float' if value.op == 'bits' else 'int')})"
        elif value.op == "high_product" and n == 32:
            text, kind = f"HIGH_PRODUCT({', '.join(self.as_(arg, 'ushort') for arg in value.args)})", "ushort"
        elif value.op == "high_product":
            product = f"{self.as_(value.args[0], 'uint')} * {self.as_(value.args[1], 'uint')}"
            text = f"CONVERT({kind}{n}, {product} >> 16)"
        elif value.op in ("less", "at_most"):
            a, b = (self.as_(arg, kind) for arg in value.args)
            text, kind = f"{a} {'<' if value.op == 'less' else '<='} {b}", _mask_type(kind)
        else:
            kinds = [_mask_type(kind) if value.op == "select" else kind, kind, kind]
            text = FORMS[value.op].format(*map(self.as_, value.args, kinds), type=f"{kind}{n}")
        return self.let(kind, text), kind


def _lane_type(value: Expr) -> str:
    """The type in which an operation is done."""
    if value.op == "tap":
        return c_type(value.detail.source)
    operands = value.args[1:] if value.op == "select" else value.args
    if value.op in ("bits", "within"):
        operands = ()
    bounds = [each.bounds for each in (operands if value.op in ("less", "at_most") else (value, *operands))]
    if None in bounds:
        return "float"
    compares = value.op in ("min", "max", "select", "less", "at_most", "constant")
    return C_TYPES[narrowest(hull(filter(None, bounds)), at_least=1 if compares else 2).name]


def _mask_type(kind: str) -> str:
    return C_TYPES[np.dtype(f"i{BYTES[kind]}").name]
