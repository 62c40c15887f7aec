"""Resizing, as OpenCV's resize: one pass along the rows and one down the columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import Plane, stage, where
from accel_ros.pipeline.language.expr import Expr
from accel_ros.pipeline.language.plane import partial_step, step, table
from accel_ros.stages.image.sums import float_sum, integer_sum, scaled, whole_multiples
from accel_ros.stages.options import Side, doubt_mixing, finite, pair, require_whole_pixels
from accel_ros.stages.units import keeps_units

Interpolation = Literal["nearest", "linear", "cubic", "area", "lanczos"]
# Pixels in and out of the patterns that are compiled in, and so need no tables. 3:2 is 1080p to 720p.
RATIOS = (*((n, 1) for n in range(1, 5)), (3, 2), *((1, n) for n in range(2, 11)))


@dataclass(frozen=True)
class Axis:
    """Output pixel n is the sum of `weights[n]` times the input pixels from `first[n]` on."""

    size: int  # of the input
    first: np.ndarray
    weights: np.ndarray
    stride: int  # with `phases`: that many outputs repeat for this many inputs. Zero if nothing repeats.
    phases: int
    masked: bool  # whether the tables' zero weights must be kept from a NaN

    def pattern(self, phase: int = 0) -> list[tuple[float, int]]:
        """The weights of one repeating output, each with its offset."""
        return [
            (float(w), int(self.first[phase]) + n) for n, w in enumerate(self.weights[phase]) if abs(w) > 1e-9
        ]

    def tables(self) -> tuple[np.ndarray, np.ndarray]:
        """`first` and `weights` with each window inside the image: an edge gets the weight beyond it."""
        count = min(self.weights.shape[1], self.size)
        first = np.clip(self.first, 0, self.size - count)
        places = (
            np.clip(self.first[:, None] + np.arange(self.weights.shape[1]), 0, self.size - 1) - first[:, None]
        )
        weights = np.zeros((len(first), count))
        np.add.at(weights, (np.arange(len(first))[:, None], places), self.weights)
        return first.astype(np.int32), weights.astype(np.float32)


@stage
@keeps_units
def resize(
    image: Plane,
    *,
    scale: Annotated[tuple[float, float], pair(finite)] | None = None,
    width: Side | None = None,
    height: Side | None = None,
    interpolation: Interpolation = "linear",
) -> Plane:
    source = image.format
    if scale and not (width or height) and 0 < min(scale) <= max(scale) < 1e6:
        width, height = round(source.width * scale[0]), round(source.height * scale[1])
    elif width and height and not scale:
        scale = width / source.width, height / source.height
    else:
        raise InputError('give either a positive "scale", or "width" and "height"')
    require_whole_pixels(image, "resize")
    doubt_mixing(image, "interpolating", depths=("16UC1", "32FC1") * (interpolation != "nearest"))
    format = Format.image(width, height, source.encoding)
    camera = image.camera and image.camera.resized(width, height, scale)
    if format == source:
        return image
    shrinks = max(scale) <= 1
    if interpolation == "linear" and scale == (0.5, 0.5):
        interpolation = "area"  # the same, but for how OpenCV ends an odd size
    across = _axis(source.width, width, scale[0], interpolation, shrinks, source.dtype)
    down = _axis(source.height, height, scale[1], interpolation, shrinks, source.dtype)

    if across.phases == down.phases == 1 and (values := _in_one_pass(image, across, down)):
        return step(format, values, camera)
    if down.phases == 1:  # the pass down is the cheaper one, so where it drops rows it goes first
        partial = partial_step(replace(source, shape=(height, *source.shape[1:])), _down(image, down))
        return step(format, _across(partial, across), camera)
    partial = partial_step(replace(format, shape=(source.height, *format.shape[1:])), _across(image, across))
    return step(format, _down(partial, down), camera)


def _in_one_pass(image: Plane, across: Axis, down: Axis) -> list[Expr] | None:
    """Halving 8-bit pixels, and the like, is exact in 16 bits."""
    places = [(wx * wy, dx, dy) for wy, dy in down.pattern() for wx, dx in across.pattern()]
    exact = whole_multiples(np.array([weight for weight, _, _ in places]))
    if image.dtype != np.uint8 or len(places) > 4 or not exact:
        return None
    channels, terms = image.channels, list(zip(exact[0], places, strict=True))

    def at(channel: int, dx: int, dy: int) -> Expr:
        return image.tap(
            dx * channels + channel, dy, sx=across.stride * channels, sy=down.stride, border="replicate"
        )

    sums = (integer_sum((weight, at(c, dx, dy)) for weight, (_, dx, dy) in terms) for c in range(channels))
    return [scaled(total, exact[1], image.dtype, half_up=True) for total in sums]


def _across(image: Plane, axis: Axis) -> list[Expr]:
    channels = image.channels
    if axis.phases:
        return [
            _sum(
                [
                    (w, image.tap(dx * channels + c, sx=axis.stride * channels, border="replicate"))
                    for w, dx in axis.pattern(phase)
                ]
            )
            for phase in range(axis.phases)
            for c in range(channels)
        ]
    first, weights = axis.tables()
    column, rows = table(first[None] * channels).tap(sy=0), table(weights.T)
    return [
        _tabled(
            axis,
            [
                (rows.tap(dy=n, sy=0), image.tap(n * channels + c, sx=0, column=column))
                for n in range(rows.rows)
            ],
        )
        for c in range(channels)
    ]


def _down(image: Plane, axis: Axis) -> list[Expr]:
    if axis.phases == 1:
        return [_sum([(w, image.tap(dy=dy, sy=axis.stride, border="replicate")) for w, dy in axis.pattern()])]
    first, weights = axis.tables()
    row, columns = table(first[:, None]).tap(sx=0), table(weights)
    return [
        _tabled(axis, [(columns.tap(n, sx=0), image.tap(dy=n, sy=0, row=row)) for n in range(columns.pitch)])
    ]


def _tabled(axis: Axis, terms: list[tuple[Expr, Expr]]) -> Expr:
    return _sum([(w, where(w > 1e-6, value, 0.0)) for w, value in terms] if axis.masked else terms)


def _sum(terms: list[tuple[float, Expr]] | list[tuple[Expr, Expr]]) -> Expr:
    return terms[0][1] if len(terms) == 1 else float_sum(terms)


def _axis(
    size: int, count: int, scale: float, interpolation: Interpolation, shrinks: bool, dtype: np.dtype
) -> Axis:
    n, step = np.arange(count), 1 / scale  # input pixels to one output pixel
    weights: np.ndarray
    if interpolation == "nearest":
        first, weights = np.floor(n * step), np.ones((count, 1))
    elif interpolation == "area" and shrinks:
        start, end = n * step, np.minimum((n + 1) * step, size)
        first = np.minimum(np.floor(start + 1e-9), size - 1)
        edges = first[:, None] + np.arange(int(np.max(np.ceil(end - 1e-9) - first)) + 1)
        weights = np.diff(np.clip(edges, np.minimum(start, end - 1e-6)[:, None], end[:, None]))
    elif interpolation == "area":  # enlarging: whole pixels, blended only where one ends
        first = np.floor(n * step)
        # Rounded as in OpenCV: where the edges of two pixels meet, the last bit picks the pixel.
        part = np.maximum((n + 1) - (first + 1) * scale, 0).astype(np.float32).astype(float) % 1
        weights = np.stack([1 - part, part], axis=1)
    else:
        radius, curve = _CURVES[interpolation]
        centre = (n + 0.5) * step - 0.5
        first = np.floor(centre) - radius + 1
        weights = curve(np.abs(first[:, None] + np.arange(2 * radius) - centre[:, None]))
    repeat = next(((s, p) for s, p in RATIOS if size * p == count * s and abs(step * p - s) < 1e-12), (0, 0))
    # Areas differ in how many pixels they cover, so the shorter ones are filled up with zeros.
    masked = interpolation == "area" and shrinks and dtype.kind == "f"
    return Axis(size, first.astype(int), weights / weights.sum(axis=1, keepdims=True), *repeat, masked)


def _cubic(d: np.ndarray, a: float = -0.75) -> np.ndarray:
    return np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))


_CURVES: dict[str, tuple[int, Callable[[np.ndarray], np.ndarray]]] = {
    "linear": (1, lambda d: 1 - d),
    "cubic": (2, _cubic),
    "lanczos": (4, lambda d: np.sinc(d) * np.sinc(d / 4)),
}
