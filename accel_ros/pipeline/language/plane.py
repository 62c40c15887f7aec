"""The images of a pipeline, each defined by how its values follow from other images'.

A row is a flat run of elements, with the channels interleaved. A step computes a row in units of one
or more elements: `x` counts units and `y` rows. It reads other planes through taps.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, get_args

import numpy as np

from accel_ros.errors import InputError, suggest
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import MAX_ELEMENTS, MAX_SIDE, SEMIPLANAR, UYVY, YUYV, Format, element_type
from accel_ros.geometry.placement import Move
from accel_ros.pipeline.language.expr import (
    Bounds,
    Expr,
    Operand,
    constant,
    hull,
    in_order,
    make,
    saturated,
    type_bounds,
)
from accel_ros.pipeline.language.variable import Variable

Border = Literal["reflect101", "replicate", "constant"]
Neighbours = Callable[[int, int], Expr]
C_TYPES = {
    "uint8": "uchar",
    "int8": "char",
    "uint16": "ushort",
    "int16": "short",
    "int32": "int",
    "float32": "float",
}
MAX_SOURCES = 8  # of one step: the generic kernel has that many arguments
X = make("x", (), (0, MAX_SIDE - 1), varying=True)  # for steps whose unit is at least a pixel
Y = make("y", (), (0, 2 * MAX_SIDE))
ZERO = constant(0)


@dataclass(frozen=True)
class Tap:
    """Reads `source[sy * y + dy + row, sx * x + dx + column]`, where row and column are the tap's arguments.

    Outside the source, `border` applies to whole pixels of `pixel` elements. `row` is the same all along
    a row. If `column` is not, the tap is a gather: it has no border, and must stay inside. A gather with
    `sy` 0 is a warp, whose column runs on through the following rows.
    """

    source: Plane
    sx: int
    dx: int
    sy: int
    dy: int
    pixel: int
    border: Border | None

    def inside_column(self, column: np.ndarray) -> np.ndarray:
        pixel, channel = np.divmod(column, self.pixel)
        return np.maximum(self.inside(pixel, self.source.pitch // self.pixel) * self.pixel + channel, -1)

    def inside(self, index: np.ndarray, size: int) -> np.ndarray:
        """The indices below `size` that stand in for these, with -1 for a border of zeros."""
        if self.border == "constant":
            return np.where((index >= 0) & (index < size), index, -1)
        if self.border == "reflect101" and size > 1:
            return size - 1 - abs(index % (2 * size - 2) - (size - 1))
        return np.clip(index, 0, size - 1)


@dataclass(eq=False)
class Plane(Variable):
    """An image. It is an input if it has no results, table or opaque work."""

    kind: ClassVar[str] = "image"

    results: tuple[Expr, ...] = field(default=(), repr=False)  # the elements of one unit
    # A partial result inside a stage, which gives the same whether a border is applied before or after it.
    partial: bool = False

    def stencil(
        self, function: Callable[[Neighbours], Operand], border: Border | None = "reflect101", to: Any = None
    ) -> Plane:
        """`function(at)` gives one channel of a pixel, where `at(dx, dy)` is that channel of a neighbour.

        The result is rounded and saturated to the type `to`, by default this plane's.
        """
        dtype = np.dtype(to or self.dtype)
        return self._with([saturated(value, dtype) for value in self._each(function, border)], dtype)

    def map(self, function: Callable[..., Operand], *others: Plane, to: Any = None) -> Plane:
        """`function` of each element, and of the same element of `others`."""
        for other in others:
            if other.format.shape != self.format.shape:
                raise InputError(f"the inputs differ in size: {self.format} and {other.format}")
        dtype = np.dtype(to or self.dtype)
        return self._with([saturated(function(*(plane.tap() for plane in (self, *others))), dtype)], dtype)

    def partial_stencil(self, function: Callable[[Neighbours], Operand], border: Border | None) -> Plane:
        """Like `stencil`, but kept exact, for the next pass of the same stage."""
        return partial_step(self.format, self._each(function, border), self.camera)

    def tap(
        self,
        dx: int = 0,
        dy: int = 0,
        *,
        sx: int = 1,
        sy: int = 1,
        row: Expr = ZERO,
        column: Expr = ZERO,
        pixel: int | None = None,
        border: Border | None = None,
    ) -> Expr:
        if self.kind == "image" and self.table is None and not self.partial:
            _require_pixels(self.format)
        geometry = Tap(self, sx, dx, sy, dy, pixel or self.channels, border)
        return make("tap", (row, column), self.bounds, geometry, varying=sx != 0)

    def pixel(self, dx: int = 0, dy: int = 0, border: Border = "reflect101") -> list[Expr]:
        """Each channel of the pixel that is `dx` to the right of (X, Y) and `dy` below it."""
        require_whole_pixels(self, "read single pixels of")
        _require_border(border)
        if not isinstance(dx, int | np.integer) or not isinstance(dy, int | np.integer):
            raise InputError("a neighbour's offset must be a whole number; `gather` reads at computed places")
        first = int(dx) * self.channels
        return [
            self.tap(first + channel, int(dy), sx=self.channels, border=border if dx or dy else None)
            for channel in range(self.channels)
        ]

    def channel(self, which: int | str) -> Expr:
        """One channel of the pixel at (X, Y): by its number, or as "r", "g", "b" or "a" in any encoding."""
        pixel = self.pixel()
        known: dict[int | str, Expr] = dict(enumerate(pixel))
        known.update(zip(letters(self.format.encoding), pixel, strict=False))
        if which not in known:
            choices = ", ".join(map(repr, known))
            raise InputError(f"{self.format.encoding} has no channel {which!r}, only {choices}")
        return known[which]

    def with_pixels(
        self,
        values: Operand | Sequence[Operand],
        encoding: str | None = None,
        width: int | None = None,
        height: int | None = None,
    ) -> Plane:
        """An image whose pixel at (X, Y) has the channels `values`, rounded and saturated.

        It is like this image unless the other arguments say otherwise. A new size drops the calibration.
        """
        own = self.format
        format = Format.image(width or own.width, height or own.height, encoding or own.encoding)
        channels = list(values) if isinstance(values, Sequence) else [values]
        if len(channels) != format.channels:
            raise InputError(
                f"{format.encoding} has {format.channels} channel(s), but got {len(channels)} value(s); "
                "say what to make with `encoding`"
            )
        plane = step(format, channels, self.camera if format.shape[:2] == own.shape[:2] else None)
        require_whole_pixels(plane, "make single pixels of")
        if stray := _out_of_step(plane):
            raise InputError(f"cannot make {format} from the same pixel of {stray.format}; use `gather`")
        return plane

    @property
    def computed(self) -> bool:
        return bool(self.results or self.opaque)

    @property
    def channels(self) -> int:
        return self.format.channels

    @property
    def rows(self) -> int:
        return self.format.shape[0]

    @property
    def pitch(self) -> int:
        """Elements in a row."""
        return self.format.width * self.channels

    @property
    def units(self) -> int:
        return self.pitch // len(self.results)

    @cached_property
    def bounds(self) -> Bounds | None:
        if self.partial and self.dtype.kind != "f":
            return hull([(0, 0), *(value.bounds for value in self.results if value.bounds)])
        # The only 32-bit integers that steps read are tables of places or counts.
        return (0, MAX_ELEMENTS) if self.dtype == np.int32 else type_bounds(self.dtype)

    @cached_property
    def order(self) -> list[Expr]:
        return in_order(self.results)

    @cached_property
    def taps(self) -> list[Expr]:
        return [value for value in self.order if value.op == "tap"]

    @cached_property
    def sources(self) -> tuple[Any, ...]:  # type: ignore[override]
        """Planes, unless the work is opaque."""
        if self.opaque:
            return self.opaque.inputs
        return tuple(dict.fromkeys(tap.detail.source for tap in self.taps))

    def _each(self, function: Callable[[Neighbours], Operand], border: Border | None) -> list[Operand]:
        encoding = self.format.encoding
        if encoding in SEMIPLANAR:
            raise InputError(f"cannot filter {encoding}; put `{{op: convert, to: rgb8}}` first")
        _require_border(border)
        spacings = _spacings(self.format)

        def neighbours(element: int, spacing: int) -> Neighbours:
            return lambda dx, dy: self.tap(
                element + operator.index(dx) * spacing,
                operator.index(dy),
                sx=len(spacings),
                pixel=spacing,
                border=border,
            )

        return [function(neighbours(element, spacing)) for element, spacing in enumerate(spacings)]

    def _with(self, results: Sequence[Expr], dtype: np.dtype) -> Plane:
        """A plane of the same size. One made from a partial result goes back to the stage's own encoding."""
        format = replace(self.format, dtype=dtype)
        if not format.encoding or element_type(format.encoding)[0] != dtype:
            format = Format.of(format.shape, dtype)
        plane = step(format, results, self.camera)
        if _out_of_step(plane) or (self.channels > 1 and X in plane.order):
            raise InputError(
                "`map` and `stencil` treat channels alike; for X, `pixel` or `channel`, use `with_pixels`"
            )
        return plane


def step(
    format: Format, results: Sequence[Operand], camera: Calibration | None = None, move: Move | None = None
) -> Plane:
    _require_pixels(format)
    plane = Plane(
        format, tuple(saturated(value, format.dtype) for value in results), camera=camera, move=move
    )
    if len(plane.sources) > MAX_SOURCES:
        raise InputError(f"one stage may read at most {MAX_SOURCES} images and tables")
    return plane


def partial_step(format: Format, results: Sequence[Operand], camera: Calibration | None = None) -> Plane:
    """A step in the narrowest type that holds its results exactly."""
    values = tuple(map(constant, results))
    bounds = [value.bounds for value in values if value.bounds]
    dtype = narrowest(hull(bounds)) if len(bounds) == len(values) else np.dtype(np.float32)
    values = tuple(saturated(value, dtype) for value in values)
    return Plane(replace(format, dtype=dtype), values, camera=camera, partial=True)


def with_taps(results: Sequence[Expr], change: Callable[[Tap], Tap]) -> tuple[Expr, ...]:
    """The same arithmetic, reading through `change(tap)` in the place of each tap."""
    new: dict[Expr, Expr] = {}
    for value in in_order(results):
        detail = change(value.detail) if value.op == "tap" else value.detail
        arguments = tuple(new[argument] for argument in value.args)
        new[value] = make(value.op, arguments, value.bounds, detail, value.varying) if arguments else value
    return tuple(new[result] for result in results)


def letters(encoding: str) -> str:
    """A letter for each channel, or nothing if the encoding does not say what its channels are."""
    named = re.fullmatch(r"(mono|rgba?|bgra?)(8|16)", encoding)
    return named[1].replace("mono", "m") if named else ""


def require_whole_pixels(image: Plane, verb: str) -> None:
    if image.format.encoding in UYVY + YUYV + SEMIPLANAR:
        raise InputError(f"cannot {verb} {image.format.encoding}; put `{{op: convert, to: rgb8}}` first")


def _spacings(format: Format) -> tuple[int, ...]:
    """For each element of a unit, how far it is to the next element of the same channel."""
    # Packed YUV has luma in every pixel, but U and V only in every other one.
    if format.encoding in UYVY:
        return (4, 2, 4, 2)
    if format.encoding in YUYV:
        return (2, 4, 2, 4)
    return (format.channels,)


def _out_of_step(plane: Plane) -> Plane | None:
    """A source that the step walks along, although it has not as many units and rows as the step."""
    for tap in (value.detail for value in plane.taps if value.detail.sx):
        if (tap.source.pitch, tap.source.rows) != (tap.sx * plane.units, plane.rows):
            return tap.source
    return None


def _require_border(border: Border | None) -> None:
    if border is not None and border not in get_args(Border):
        raise InputError(f'unknown border "{border}"{suggest(border, get_args(Border))}')


def _require_pixels(format: Format) -> None:
    if format.dtype.name not in C_TYPES or format.dtype == np.int32:
        raise InputError(f"stages work on 8-bit, 16-bit and float32 images, not on {format}")


def table(values: np.ndarray) -> Plane:
    """Constants, in rows and columns, that are uploaded once."""
    return Plane(Format(values.shape, values.dtype), table=np.ascontiguousarray(values))


def narrowest(bounds: Bounds, at_least: int = 1) -> np.dtype:
    types = (np.iinfo(code) for code in ("u1", "i1", "u2", "i2", "i4") if int(code[1]) >= at_least)
    return next(info.dtype for info in types if info.min <= bounds[0] and bounds[1] <= info.max)


def is_gather(tap: Expr) -> bool:
    return tap.args[1].varying


def is_warp(tap: Expr) -> bool:
    return is_gather(tap) and tap.detail.sy == 0


def is_clamped(tap: Expr) -> bool:
    """Whether the tap is a warp whose step computes each place, and keeps it inside the source."""
    return is_warp(tap) and tap.detail.border == "replicate"


def is_static(tap: Expr) -> bool:
    """Whether the tap's place follows from x and y by constants alone."""
    return tap.args == (ZERO, ZERO)
