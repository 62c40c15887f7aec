"""Stages that make a mask from a range of values or colours, and apply one."""

import math
from functools import reduce
from typing import Literal

import numpy as np

from accel_ros.errors import InputError
from accel_ros.pipeline import Plane, argument, maximum, minimum, stage, where
from accel_ros.pipeline.language.expr import Condition, Expr, nearest, within
from accel_ros.stages.options import PerChannel
from accel_ros.stages.units import keeps_units

HUES = 180  # to the full circle
BITS = 12  # that OpenCV keeps of a reciprocal
Range = tuple[float, float]


@stage
@keeps_units
def mask(image: Plane, mask: Plane, *, invert: bool = False) -> Plane:
    """Keeps the pixels where the second image is not zero, or with `invert` where it is. Others are black."""
    if mask.channels != 1 or mask.format.shape != image.format.shape[:2]:
        wanted = f"{image.format.width}x{image.format.height}"
        raise InputError(
            f"the mask, which comes second, must be {wanted} with one channel, not {mask.format}"
        )
    flag = mask.channel(0)
    is_zero = flag <= 0 if mask.dtype.kind == "u" else flag == 0
    kept = is_zero if invert else ~is_zero
    return image.with_pixels([where(kept, value, 0) for value in image.pixel()])


@stage
def in_range(
    image: Plane, *, low: PerChannel, high: PerChannel, space: Literal["input", "hsv"] = "input"
) -> Plane:
    """255 where every channel is from `low` to `high`, and else 0. A range of hues may wrap round red."""
    count = 3 if space == "hsv" else image.channels
    if {len(low), len(high)} - {1, count}:
        raise InputError(f'"low" and "high" need one number or {count}')
    ranges = list(zip(np.resize(low, count), np.resize(high, count), strict=True))
    for channel, (least, most) in enumerate(ranges):
        if least > most and (space, channel) != ("hsv", 0):
            raise InputError(f"the range is empty: channel {channel} runs from {least:g} to {most:g}")
    if space == "hsv":
        inside = _has_colour(image, *ranges)
    else:
        tests = (_is_between(value, *limits) for value, limits in zip(image.pixel(), ranges, strict=True))
        inside = reduce(Condition.__and__, tests)
    return image.with_pixels(where(inside, 255, 0), "mono8")


def _is_between(value: Expr, low: float, high: float) -> Condition:
    least, most = _limits(value, low, high)
    return (value >= least) & (value <= most)


def _limits(value: Expr, low: float, high: float) -> tuple[Expr, Expr]:
    """The limits as arguments. For an integer they keep to its bounds, so that a CPU's lanes stay narrow."""
    if value.bounds is None:
        return argument(float(low)), argument(float(high))
    first = max(math.ceil(low), value.bounds[0])
    last = min(math.floor(high), value.bounds[1])
    if first > last:  # Nothing is in the range.
        first = 1
        last = 0
    return within(argument(first), *value.bounds), within(argument(last), *value.bounds)


def _has_colour(image: Plane, hues: Range, saturations: Range, values: Range) -> Condition:
    """One comparison of the largest excess is cheaper than a comparison for each of the seven limits."""

    def excess(value: Expr, low: float, high: float) -> Expr:
        least, most = _limits(value, low, high)
        return maximum(least - value, value - most)

    hue, saturation, value = _hsv(image)
    # A range that wraps is two ranges. Any other has an empty second one, so that the kernel is the same.
    low, high = hues
    wraps = low > high
    from_zero = argument(min(max(math.floor(high), -1), HUES) if wraps else -1)
    off_hue = minimum(excess(hue, low, HUES if wraps else high), hue - from_zero)
    return maximum(off_hue, maximum(excess(saturation, *saturations), excess(value, *values))) <= 0


def _hsv(image: Plane) -> list[Expr]:
    """Hue, saturation and value, with the very rounding of OpenCV's cvtColor."""
    if image.format.encoding not in ("rgb8", "bgr8", "rgba8", "bgra8"):
        raise InputError(
            f"hsv needs rgb8, bgr8, rgba8 or bgra8, not {image.format.encoding}; `convert` it first"
        )
    red, green, blue = map(image.channel, "rgb")
    value = maximum(maximum(red, green), blue)
    spread = within(value - minimum(minimum(red, green), blue), 0, 255)
    sixths = where(green >= value, blue - red + spread * 2, red - green + spread * 4)
    sixths = where(red >= value, green - blue, sixths)
    hue = _scaled_ratio(sixths, spread, HUES // 6)
    hue = where(hue < 0, hue + HUES, hue)
    return [within(hue, 0, HUES), within(_scaled_ratio(spread, value, 255), 0, 255), value]


def _scaled_ratio(numerator: Expr, denominator: Expr, scale: int) -> Expr:
    """A quotient that is a few bits off, as a GPU's may be, still rounds to the same reciprocal."""
    reciprocal = nearest((scale << BITS) / maximum(denominator, 1), 0, scale << BITS)
    return (numerator * reciprocal + (1 << BITS - 1)) >> BITS
