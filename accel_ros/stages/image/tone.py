"""Stages that change brightness and colour by a curve or a gain."""

import math
from typing import Annotated

import numpy as np

from accel_ros.errors import InputError
from accel_ros.pipeline import (
    Plane,
    Statistic,
    argument,
    fma,
    lookup,
    maximum,
    rounded,
    stage,
    statistics,
    where,
)
from accel_ros.pipeline.language.expr import Expr, bits_of, with_bits
from accel_ros.pipeline.language.plane import letters
from accel_ros.stages.options import PerChannel, between, require_whole_pixels

_FRACTION_BITS = 23  # of a float32
_EXPONENT_BIAS = 127


@stage
def gamma(image: Plane, *, gamma: Annotated[float, between(0.01, 100)]) -> Plane:
    """Raises each value, as a share of white, to the power `gamma`. Less than 1 brightens."""
    require_whole_pixels(image, "apply a gamma to")
    if image.bounds is None:
        exponent = argument(float(gamma))
        return image.map(
            lambda value: where((value > 0) & (value < math.inf), _power(value, exponent), maximum(0, value))
        )
    white = image.bounds[1]
    curve = np.rint(white * np.linspace(0, 1, white + 1) ** gamma).astype(image.dtype)
    return image.map(lambda value: lookup(curve, value))


@stage
def white_balance(image: Plane, *, gains: PerChannel | None = None) -> Plane:
    """Multiplies red, green and blue by `gains`. By default each frame's own gains make its mean grey."""
    if image.channels < 3:
        advice = "; put `debayer` first" if image.format.encoding.startswith("bayer") else ""
        require_whole_pixels(image, "balance")
        raise InputError(f"takes a colour image, not {image.format.encoding}{advice}")
    if gains is None:
        table = statistics(image)
        means = [lookup(table, Statistic.MEAN, row=channel) for channel in range(3)]
        grey = (means[0] + means[1] + means[2]) / 3
        factors = [where(mean > 0, grey / mean, 1) for mean in means]
    elif len(gains) == 3 and min(gains) >= 0:
        order = letters(image.format.encoding)[:3] or "rgb"
        factors = [argument(float(gains["rgb".index(letter)])) for letter in order]
    else:
        raise InputError('"gains" is [red, green, blue], and none may be negative')
    pixel = image.pixel()
    colours = [value * factor for value, factor in zip(pixel, factors, strict=False)]
    return image.with_pixels([*colours, *pixel[3:]])


def _power(base: Expr, exponent: Expr) -> Expr:
    """For a positive base. It is written out, since each device's `pow` has its own last bits."""
    bits = bits_of(maximum(base, 2.0 ** (1 - _EXPONENT_BIAS)))
    mantissa = with_bits((bits & (1 << _FRACTION_BITS) - 1) + (_EXPONENT_BIAS << _FRACTION_BITS))
    ratio = (mantissa - math.sqrt(2)) / (mantissa + math.sqrt(2))
    series = _polynomial(ratio * ratio, [2 / math.log(2) / n for n in (1, 3, 5, 7)])
    logarithm = fma(ratio, series, (bits >> _FRACTION_BITS) + (0.5 - _EXPONENT_BIAS)) * exponent

    # The two ends of this range are the exponents of zero and of infinity.
    whole = rounded(logarithm, -_EXPONENT_BIAS, _EXPONENT_BIAS + 1)
    rest = _polynomial(logarithm - whole, [math.log(2) ** n / math.factorial(n) for n in range(7)])
    return rest * with_bits((whole + _EXPONENT_BIAS) * (1 << _FRACTION_BITS))


def _polynomial(x: Expr, coefficients: list[float]) -> Expr:
    """The constant term comes first."""
    total = fma(x, coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        total = fma(total, x, coefficient)
    return total
