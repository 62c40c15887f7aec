"""Between two steps of a CPU kernel lies a ring, which holds the earlier step's latest rows."""

from __future__ import annotations

from collections import defaultdict

from accel_ros.pipeline.codegen.cpu.bands import height_of
from accel_ros.pipeline.codegen.group import Group
from accel_ros.pipeline.codegen.source import Sizes, block, c_type
from accel_ros.pipeline.language.expr import Expr
from accel_ros.pipeline.language.plane import Plane, is_static


def ring_function(plane: Plane, name: str, ring: int, sizes: Sizes) -> str:
    """The C function that returns a row of the step, and computes it first unless the ring holds it."""
    stride = ring_stride(plane, name, sizes)
    lines = [
        f"const int top = (uint)y / {height_of(plane)} * {height_of(plane)}, slot = (uint)top % {ring};",
        f"global {c_type(plane)} *rows = s->{name}_ring + slot * {stride};",
        f"if (s->{name}_held[slot] != top) fill_{name}(s, top, rows);",
        f"s->{name}_held[slot] = top;",
        f"return rows + (y - top) * {stride};",
    ]
    return block(
        f"static global const {c_type(plane)} *row_of_{name}(State *s, int y)",
        sizes.declared(lines, "s->sizes"),
    )


def ring_stride(plane: Plane, name: str, sizes: Sizes) -> str:
    return sizes.add(f"{name}_stride", row_bytes(plane) // plane.dtype.itemsize)


def row_bytes(plane: Plane) -> int:
    """Whole cache lines, and an odd number of them, so that the rows of a ring fall in different sets."""
    return (-(-plane.pitch * plane.dtype.itemsize // 64) | 1) * 64


def taps_on(plane: Plane, source: Plane) -> list[Expr]:
    return [tap for tap in plane.taps if tap.detail.source is source]


def reaches(group: Group) -> dict[Plane, int]:
    """How far from its own row a step is read while one row is made of the next step of another size."""
    reach: dict[Plane, int] = defaultdict(int)
    for plane in reversed(group.computed):
        for tap in plane.taps:
            aligned = is_static(tap) and tap.detail.sy == 1 and tap.detail.source.rows == plane.rows
            reach[tap.detail.source] = max(
                reach[tap.detail.source], aligned * (reach[plane] + abs(tap.detail.dy))
            )
    return reach


def ring_rows(group: Group) -> dict[Plane, int]:
    """Enough that no row is replaced while a reader points at it."""
    reach, rings = reaches(group), {}
    for plane in group.steps:
        if readers := group.readers(plane):
            furthest = max(abs(tap.detail.dy) for reader in readers for tap in taps_on(reader, plane))
            offsets = [tap.detail.dy for tap in taps_on(readers[0], plane)]
            shared = 2 * max(reach[plane], furthest) + 1
            span = max(offsets) - min(offsets)
            span += -span % height_of(plane)  # a ring holds whole bands
            rings[plane] = shared if len(readers) > 1 else span + height_of(plane)
    return rings
