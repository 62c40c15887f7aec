"""Filters that compute several rows in one pass.

Neighbouring rows of a filter read mostly the same vectors. Alone, each row loads or shuffles a vector for
every multiplication. In a band, one load serves all the rows, and the multiplications set the pace. Each
result keeps its own order of operations, and so its bits.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from accel_ros.declarations.firmware import Limits
from accel_ros.pipeline.codegen.group import Group
from accel_ros.pipeline.language.expr import Expr, in_order
from accel_ros.pipeline.language.plane import Plane, Tap, Y, is_static, with_taps

# Operations and taps for one element. A dense 7x7 filter is small, and an 11x11 large.
SMALL = 120  # four rows keep their sums in registers
LARGE = 300  # two rows still gain where the loads are narrow


@dataclass(eq=False)
class Band(Plane):
    """A step whose `results` are one element in each of several rows, from row y down."""

    @property
    def units(self) -> int:
        return self.pitch

    @cached_property
    def order(self) -> list[Expr]:
        """Row by row of the source, so that each vector is used up before the next is loaded."""
        last_read: dict[Expr, tuple[int, ...]] = {}
        for value in in_order(self.results):
            if value.op == "tap":
                last_read[value] = (value.detail.dy, value.detail.dx)
            else:
                last_read[value] = max((last_read[arg] for arg in value.args), default=())
        return sorted(last_read, key=last_read.__getitem__)

    @cached_property
    def sources(self) -> tuple[Plane, ...]:  # type: ignore[override]
        """In the plain step's order, which is the order of the buffers that the kernel is given."""
        return Plane(self.format, self.results[:1]).sources


def height_of(plane: Plane) -> int:
    """How many rows one pass computes."""
    return len(plane.results) if isinstance(plane, Band) else 1


def banded(group: Group, limits: Limits) -> Group:
    """`group`, with a band in the place of each step that gains by it."""
    has_branches = len(group.writes) > 1 or any(len(group.readers(plane)) > 1 for plane in group.steps)
    if has_branches or any(_skips_rows(plane, group) for plane in group.steps):
        return group
    new: dict[Plane, Plane] = {}
    for plane in group.steps:
        height = _best_height(plane, limits)
        if height > 1:
            results = tuple(_rebuilt(plane, new, down)[0] for down in range(height))
            new[plane] = Band(plane.format, results, partial=plane.partial)
        elif new.keys() & plane.sources:
            new[plane] = replace(plane, results=_rebuilt(plane, new, 0))
    steps = {new.get(plane, plane): node for plane, node in group.steps.items()}
    return replace(group, steps=steps, writes=tuple(new.get(plane, plane) for plane in group.writes))


def _skips_rows(plane: Plane, group: Group) -> bool:
    """Whether the step may leave out rows of an earlier one, which a band would compute in vain."""
    taps = [value.detail for value in plane.taps if value.detail.source in group.steps]
    rows_read = len({tap.dy for tap in taps})
    return any(tap.sy == 0 or abs(tap.sy) > rows_read for tap in taps)


def _best_height(plane: Plane, limits: Limits) -> int:
    is_stencil = all(is_static(tap) and tap.detail.sx == tap.detail.sy == 1 for tap in plane.taps)
    if len(plane.results) > 1 or not is_stencil or Y in plane.order:
        return 1
    if len({tap.detail.dy for tap in plane.taps}) < 3:
        return 1
    operations = sum(value.varying for value in plane.order)
    if operations <= SMALL:
        return 4
    return 2 if operations <= LARGE and not limits.avx512 else 1


def _rebuilt(plane: Plane, sources: dict[Plane, Plane], down: int) -> tuple[Expr, ...]:
    """The step's results for the unit that lies `down` rows lower, read from these other `sources`."""

    def moved(tap: Tap) -> Tap:
        return replace(tap, source=sources.get(tap.source, tap.source), dy=tap.dy + down)

    return with_taps(plane.results, moved)
