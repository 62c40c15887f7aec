"""Gaussian blur, as OpenCV's GaussianBlur."""

from functools import reduce
from typing import Annotated

import numpy as np

from accel_ros.errors import InputError
from accel_ros.pipeline import Plane, stage
from accel_ros.pipeline.language.expr import Expr, high_product
from accel_ros.pipeline.language.plane import Border, Neighbours
from accel_ros.stages.image.convolve import centred, separable
from accel_ros.stages.image.sums import integer_sum, scaled
from accel_ros.stages.options import MAX_KERNEL, Type, Window, doubt_mixing, finite, pair
from accel_ros.stages.units import keeps_units

# What OpenCV uses for small sizes when no sigma is given.
_FIXED = {
    1: [1],
    3: [1, 2, 1],
    5: [1, 4, 6, 4, 1],
    7: [2, 7, 14, 18, 14, 7, 2],
    9: [4, 13, 30, 51, 60, 51, 30, 13, 4],
}


@stage
@keeps_units
def gaussian(
    image: Plane,
    *,
    size: Window | None = None,
    sigma: Annotated[tuple[float, float], pair(finite)] = (0.0, 0.0),
    border: Border = "reflect101",
    to: Type | None = None,
) -> Plane:
    """Either of `size` and `sigma` follows from the other."""
    if min(sigma) < 0 or (size is None and min(sigma) == 0):
        raise InputError('give "size", or a positive "sigma"')
    reach = 3 if image.dtype == np.uint8 else 4  # standard deviations
    sizes = size or [round(2 * reach * deviation + 1) | 1 for deviation in sigma]
    if max(sizes) > MAX_KERNEL:
        fault = f"a sigma of {max(sigma):g} needs a size past the limit of {MAX_KERNEL}"
        raise InputError(f'{fault}; give "size" too, or blur twice')
    if any(side % 2 == 0 for side in sizes):
        raise InputError(f"the size must be odd, not {sizes[0]}x{sizes[1]}")
    doubt_mixing(image, "filtering")
    across, down = map(_bell, sizes, sigma)
    dtype = np.dtype(to or image.dtype)
    if dtype == image.dtype == np.uint8:
        return _in_16_bits(image, _quantised(down, 256), _quantised(across, 256), border)
    if dtype == image.dtype == np.uint16:
        across, down = (_quantised(weights, 65536) / 65536 for weights in (across, down))
    return separable(image, down, across, border, dtype)


def _in_16_bits(image: Plane, down: np.ndarray, across: np.ndarray, border: Border) -> Plane:
    """The weights are in 1/256. If their common factors leave room, the sum is exact."""
    common = int(np.gcd.reduce(down)), int(np.gcd.reduce(across))
    exact = common[0] * common[1] >= 256
    column, row = (
        centred(weights // factor if exact else weights)
        for weights, factor in zip((down, across), common, strict=True)
    )
    columns = image.partial_stencil(
        lambda at: integer_sum((weight, at(0, dy)) for weight, dy in column), border
    )

    def total(at: Neighbours) -> Expr:
        if exact:
            levels = integer_sum((weight, at(dx, 0)) for weight, dx in row)
            return scaled(levels, common[0] * common[1] / 65536, image.dtype, half_up=True)
        # Each product is cut to 1/256 of a level, which loses half of that on average.
        products = reduce(Expr.__add__, (high_product(at(dx, 0), weight << 8) for weight, dx in row))
        return (products + (128 + len(row) // 2)) >> 8

    return columns.stencil(total, border, image.dtype)


def _bell(size: int, sigma: float) -> np.ndarray:
    sigma = max(sigma, 1e-3) if sigma else 0
    spread = sigma or 0.15 * size + 0.35
    curve = np.exp(-0.5 * ((np.arange(size) - size // 2) / spread) ** 2)
    weights = np.array(_FIXED[size]) if not sigma and size in _FIXED else curve
    return weights / weights.sum()


def _quantised(weights: np.ndarray, one: int) -> np.ndarray:
    """Rounds the running total from each edge inward, so that the weights still add up to `one`."""
    edge = np.diff(np.rint(np.cumsum(weights[: len(weights) // 2]) * one), prepend=0).astype(int)
    return np.concatenate([edge, [one - 2 * edge.sum()], edge[::-1]])
