"""Filters that pick one of a rectangle's values, as OpenCV's erode, dilate and medianBlur."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Literal

from accel_ros.pipeline import Plane, maximum, minimum, stage
from accel_ros.pipeline.language.expr import Expr
from accel_ros.pipeline.language.plane import Border, Neighbours
from accel_ros.stages.options import Window, doubt_mixing


@stage
def erode(image: Plane, *, size: Window = (3, 3), border: Border = "replicate") -> Plane:
    return _extreme(image, minimum, size, border)


@stage
def dilate(image: Plane, *, size: Window = (3, 3), border: Border = "replicate") -> Plane:
    return _extreme(image, maximum, size, border)


@stage
def median(image: Plane, *, size: Literal[3, 5, 7] = 3, border: Border = "replicate") -> Plane:
    def middle(at: Neighbours) -> Expr:
        values = [at(dx, dy) for dx in _offsets(size) for dy in _offsets(size)]
        if size == 3:  # a third fewer comparisons than the general network
            lows, middles, highs = zip(*(_sorted(*values[n : n + 3]) for n in (0, 3, 6)), strict=True)
            return _sorted(reduce(maximum, lows), _sorted(*middles)[1], reduce(minimum, highs))[1]
        for low, high in _sorting_network(len(values)):
            values[low], values[high] = minimum(values[low], values[high]), maximum(values[low], values[high])
        return values[len(values) // 2]  # comparisons that it does not depend on are never emitted

    doubt_mixing(image, "filtering", depths=())
    return image.stencil(middle, border)


def _extreme(
    image: Plane, pick: Callable[[Expr, Expr], Expr], size: tuple[int, int], border: Border
) -> Plane:
    doubt_mixing(image, "filtering", depths=())
    columns = image.partial_stencil(lambda at: reduce(pick, (at(0, dy) for dy in _offsets(size[1]))), border)
    return columns.stencil(
        lambda at: reduce(pick, (at(dx, 0) for dx in _offsets(size[0]))), border, image.dtype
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
