"""Filters that pick one of a rectangle's values, as OpenCV's erode, dilate and medianBlur.

A NaN is a hole. A hole stays a hole, and the pixels around it pick from the values that they do have.
"""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Literal

from accel_ros.pipeline import Plane, as_float, maximum, minimum, stage, where
from accel_ros.pipeline.language.expr import Condition, Expr
from accel_ros.pipeline.language.plane import Border, Neighbours
from accel_ros.stages.options import Window, doubt_mixing
from accel_ros.stages.units import keeps_units

Pick = Callable[[Expr, Expr], Expr]


@stage
@keeps_units
def erode(image: Plane, *, size: Window = (3, 3), border: Border = "replicate") -> Plane:
    return _extreme(image, minimum, size, border)


@stage
@keeps_units
def dilate(image: Plane, *, size: Window = (3, 3), border: Border = "replicate") -> Plane:
    return _extreme(image, maximum, size, border)


@stage
@keeps_units
def median(image: Plane, *, size: Literal[3, 5, 7] = 3, border: Border = "replicate") -> Plane:
    def middle(at: Neighbours) -> Expr:
        values = [at(dx, dy) for dx in _offsets(size) for dy in _offsets(size)]
        if image.dtype.kind != "f":
            return _median(values)
        return where(_is_number(at(0, 0)), _median(_without_holes(values)), math.nan)

    doubt_mixing(image, "filtering", depths=())
    return image.stencil(middle, border)


def _median(values: list[Expr]) -> Expr:
    if len(values) == 9:  # a third fewer comparisons than the general network
        lows, middles, highs = zip(*(_sorted(*values[n : n + 3]) for n in (0, 3, 6)), strict=True)
        return _sorted(reduce(maximum, lows), _sorted(*middles)[1], reduce(minimum, highs))[1]
    for low, high in _sorting_network(len(values)):
        values[low], values[high] = minimum(values[low], values[high]), maximum(values[low], values[high])
    return values[len(values) // 2]  # Comparisons that the median does not depend on are never emitted.


def _without_holes(values: list[Expr]) -> list[Expr]:
    """Holes become the lowest and the highest value in turn, so the others' median stays in the middle."""
    filler = as_float(-math.inf)
    filled = []
    for value in values:
        filled.append(where(_is_number(value), value, filler))
        filler = where(_is_number(value), filler, -filled[-1])
    return filled[::-1]  # In this order, 7x7 values fit the generic kernel's registers.


def _is_number(value: Expr) -> Condition:
    return value >= -math.inf


def _extreme(image: Plane, pick: Pick, size: tuple[int, int], border: Border) -> Plane:
    """Down the columns, and then along the rows."""
    doubt_mixing(image, "filtering", depths=())

    def best(values: list[Expr], start: Expr) -> Expr:
        if image.dtype.kind != "f":
            return reduce(pick, values)
        # Given a NaN, `pick` returns its second argument. So only a NaN in `start` gets through.
        return reduce(lambda so_far, value: pick(value, so_far), values, start)

    worst = as_float(math.inf if pick is minimum else -math.inf)
    columns = image.partial_stencil(lambda at: best([at(0, dy) for dy in _offsets(size[1])], worst), border)
    return columns.stencil(
        lambda at: best([at(dx, 0) for dx in _offsets(size[0])], image.tap()), border, image.dtype
    )


def _sorted(a: Expr, b: Expr, c: Expr) -> tuple[Expr, Expr, Expr]:
    low, high = minimum(a, b), maximum(a, b)
    return minimum(low, c), maximum(low, minimum(high, c)), maximum(high, c)


def _offsets(size: int) -> range:
    return range(-(size // 2), size - size // 2)


def _sorting_network(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort."""
    for run in (1 << power for power in range((count - 1).bit_length())):
        for gap in (run >> power for power in range(run.bit_length())):
            for start in range(gap % run, count - gap, 2 * gap):
                for low in range(start, min(start + gap, count - gap)):
                    if low // (2 * run) == (low + gap) // (2 * run):
                        yield low, low + gap
