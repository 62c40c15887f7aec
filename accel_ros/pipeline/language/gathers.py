"""Reads at places that a stage computes. Every place is clamped, so no stage can read outside its source."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry.encoding import MAX_ELEMENTS
from accel_ros.pipeline.language.expr import (
    MAX_ROUNDED,
    Expr,
    Operand,
    argument,
    as_float,
    constant,
    fma,
    make,
    maximum,
    minimum,
    nearest,
    rounded,
    where,
    within,
)
from accel_ros.pipeline.language.plane import (
    C_TYPES,
    ZERO,
    Border,
    Plane,
    narrowest,
    require_whole_pixels,
    table,
)

MIN_ENTRIES = 8  # A CPU reads a shorter row without vectors.


def gather(image: Plane, x: Operand, y: Operand) -> list[Expr]:
    """Each channel of the pixel of `image` that is nearest to (x, y)."""
    _require_image(image, "gather")
    return _pixels(image, _clamped(x, image.format.width), _clamped(y, image.rows))[0]


def interpolate(image: Plane, x: Operand, y: Operand) -> list[Expr]:
    """Each channel of `image` at (x, y) in its own type: linear between pixels, and zero outside."""
    _require_image(image, "interpolate")
    column, left, right = _between(x, image.format.width)
    row, top, bottom = _between(y, image.rows)
    across = min(1, image.format.width - 1)
    down = min(1, image.rows - 1)
    corners = _pixels(image, column, row, [(0, 0), (across, 0), (0, down), (across, down)])
    values = [
        fma(fma(a, left, b * right), top, fma(c, left, d * right) * bottom)
        for a, b, c, d in zip(*corners, strict=True)
    ]
    if image.bounds:
        return [nearest(value, *image.bounds) for value in values]
    inside = (left + right) * (top + bottom) > 0  # A weight of zero would not stop a NaN.
    return [where(inside, value, 0) for value in values]


def lookup(entries: Plane | np.ndarray | Sequence[float], index: Operand, row: Operand = 0) -> Expr:
    """The entry nearest to `index` in that row of a table: a list, an ndarray, or a tensor on the device."""
    if not isinstance(entries, Plane):
        entries = _constants(entries)
    elif len(entries.format.shape) != 2 or entries.dtype.name not in C_TYPES:
        raise InputError(f"a table has rows and columns of 8 to 32 bits, but this is {entries.format}")
    rows, columns = entries.format.shape
    index = _clamped(index, columns, fixed=True)
    if rows == 1 and index.varying:
        return _read(entries, 0, 0, ZERO, index)
    return _pixels(entries, index, _clamped(row, rows))[0][0]


def _pixels(
    image: Plane, x: Expr, y: Expr, offsets: Sequence[tuple[int, int]] = ((0, 0),)
) -> list[list[Expr]]:
    """The channels of the pixels at `offsets` from (x, y), all of which must be inside the image."""
    channels = image.channels
    if x.varying or y.varying:
        # The product is at most the image's size, though the bounds of its factors would allow more.
        start = make("mul", (y, argument(image.pitch, MAX_ELEMENTS)), (0, MAX_ELEMENTS))
        row = ZERO
        column = start + x * channels
    else:  # The whole of the result's row reads one place.
        row = y
        column = x * channels
    return [[_read(image, dx * channels + n, dy, row, column) for n in range(channels)] for dx, dy in offsets]


def _read(source: Plane, dx: int, dy: int, row: Expr, column: Expr) -> Expr:
    border: Border | None = "replicate" if column.varying else None  # which `is_clamped` looks for
    return source.tap(dx, dy, sx=0, sy=0, row=row, column=column, border=border)


def _clamped(place: Operand, size: int, fixed: bool = False) -> Expr:
    """The index below `size` that is nearest to `place`. Unless it is `fixed`, the size is an argument."""
    if size > MAX_ROUNDED:
        raise InputError(f"a table may have {MAX_ROUNDED} rows or columns, not {size}")
    if fixed:
        return within(rounded(place, 0, size - 1), 0, size - 1)
    place = constant(place)
    last = argument(size - 1, MAX_ROUNDED) if place.bounds else argument(size - 1.0)
    return within(nearest(minimum(maximum(place, 0), last), 0, MAX_ROUNDED), 0, MAX_ROUNDED)


def _between(place: Operand, size: int) -> tuple[Expr, Expr, Expr]:
    """The first of two pixels inside the image, and the weights that the two have at `place`."""
    place = as_float(place)
    first = _clamped(place - 0.5, max(size - 1, 1))
    distance = place - as_float(first)
    rest = 1 - distance
    before = maximum(minimum(rest, 1 + distance), 0)
    after = maximum(minimum(distance, 1 + rest), 0)
    return first, before, after if size > 1 else as_float(0)


def _constants(entries: Any) -> Plane:
    """Integers take the narrowest type that holds them, unless an ndarray has a type of 8 or 16 bits."""
    values = np.atleast_2d(entries)
    if values.ndim > 2 or not values.size or values.dtype.kind not in "biuf":
        raise InputError(
            f"a table is a row of numbers, or rows of them, not {values.shape} of {values.dtype}"
        )
    if values.dtype.kind == "f":
        values = values.astype(np.float32)
    elif values.dtype.kind == "b" or values.dtype.itemsize > 2:
        bounds = int(values.min()), int(values.max())
        if bounds[1] > MAX_ELEMENTS or (bounds[0] < 0 and not -(2**15) <= bounds[0] <= bounds[1] < 2**15):
            raise InputError("a table's integers must fit in 16 bits, or be from 0 to 2^30; use floats")
        values = values.astype(narrowest(bounds))
    missing = max(MIN_ENTRIES - values.shape[1], 0)
    return table(np.pad(values, ((0, 0), (0, missing)), "edge"))


def _require_image(image: Any, verb: str) -> None:
    if not isinstance(image, Plane) or not image.format.encoding:
        raise InputError(f"`{verb}` reads an image; for a table, use `lookup`")
    require_whole_pixels(image, f"{verb} from")
