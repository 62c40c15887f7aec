"""The channels of an encoding, from a pixel's colours."""

from collections.abc import Mapping

import numpy as np

from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import as_float
from accel_ros.pipeline.language.expr import Expr, Operand
from accel_ros.pipeline.language.plane import letters

Pixel = Mapping[str, Expr]  # by the letters r, g, b and a, or m for grey


def encode(pixel: Pixel, dtype: np.dtype, format: Format) -> list[Operand]:
    """The channels that `format` has, from a pixel whose own are of `dtype`."""
    values: dict[str, Operand] = {"a": int(np.iinfo(dtype).max), **pixel}
    if "m" in pixel:
        values |= dict.fromkeys("rgb", pixel["m"])
    else:  # ITU-R BT.601, in 15 bits
        values["m"] = (pixel["r"] * 9798 + pixel["g"] * 19235 + pixel["b"] * 3735 + (1 << 14)) >> 15
    channels = [values[letter] for letter in letters(format.encoding)]
    if format.dtype == dtype:
        return channels
    return [value * 257 if dtype == np.uint8 else as_float(value) / 257 for value in channels]
