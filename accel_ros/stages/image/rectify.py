"""Undoes a lens's distortion, as image_geometry does with OpenCV's fixed-point maps."""

import math
from functools import lru_cache
from typing import Literal

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import UYVY, YUYV
from accel_ros.geometry.placement import lens
from accel_ros.pipeline import Plane, as_float, fma, maximum, minimum, stage, where
from accel_ros.pipeline.language.expr import Expr, within
from accel_ros.pipeline.language.plane import step, table
from accel_ros.pipeline.language.remap import Remap
from accel_ros.stages.image.colour import SIGNED_YUV, convert
from accel_ros.stages.image.sums import float_sum
from accel_ros.stages.options import doubt_mixing, require_whole_pixels
from accel_ros.stages.units import keeps_units

BITS = 5  # of a place that lie below the pixel
ONE = 1 << BITS


@stage(needs_camera=True)
@keeps_units
def rectify(
    image: Plane,
    *,
    interpolation: Literal["linear", "nearest", "cubic"] = "linear",
    outside: Literal["black", "nan"] = "black",
) -> Plane:
    """`outside` is the value of what the camera did not see. Integers have no NaN, and so are black."""
    camera = image.camera
    format = image.format
    assert camera is not None
    if format.encoding in UYVY + YUYV:
        whole_pixels = rectify(convert(image, to=SIGNED_YUV), interpolation=interpolation)
        packed = convert(whole_pixels, to=format.encoding)
        packed.move = whole_pixels.move
        return packed
    require_whole_pixels(image, "rectify")
    if min(format.width, format.height) < (4 if interpolation == "cubic" else 2):
        raise InputError(f"{format} is too small to rectify")
    doubt_mixing(image, "interpolating", depths=("16UC1", "32FC1") * (interpolation != "nearest"))
    with_nan = outside == "nan" and image.dtype.kind == "f"
    if interpolation == "cubic":
        values = _cubic(image, camera, with_nan)
    else:
        values = _linear(image, camera, interpolation == "linear", with_nan)
    result = step(format, values, camera.rectified(), lens(camera))
    if interpolation == "linear" and image.dtype == np.uint8 and image.channels in (3, 4):
        return Remap(format, result.results, camera=result.camera, move=result.move)
    return result


def _linear(image: Plane, camera: Calibration, blends: bool, with_nan: bool) -> list[Expr]:
    corners, weights = map(table, _linear_tables(camera, image.channels, blends))
    left, right, top, bottom = (within(weight, 0, ONE) for weight in weights.pixel())
    inside = (left + right) * (top + bottom)  # ONE * ONE where the whole source is in the image

    def value(channel: int) -> Expr:
        def at(dx: int, dy: int) -> Expr:
            return image.tap(dx * image.channels + channel, dy, sx=0, sy=0, column=corners.tap())

        if not blends:
            return where(inside > 0, at(0, 0), math.nan if with_nan else 0)
        upper, lower = (at(0, dy) * left + at(1, dy) * right for dy in (0, 1))
        total = upper * top + lower * bottom
        if image.bounds:
            return within((total + ONE * ONE // 2) >> 2 * BITS, *image.bounds)
        if with_nan:
            return where(inside >= ONE * ONE, total / ONE**2, math.nan)
        return where(inside > 0, total / ONE**2, 0)  # A weight of zero would not stop a NaN.

    return [value(channel) for channel in range(image.channels)]


def _cubic(image: Plane, camera: Calibration, with_nan: bool) -> list[Expr]:
    """The weights are computed, since eight of them for each pixel would take longer to read."""
    corners, places = map(table, _cubic_tables(camera, image.channels))
    x, y = (as_float(place - 2 * ONE) / ONE for place in places.pixel())
    across = [_cubic_weight(abs(x - n)) for n in range(4)]
    down = [_cubic_weight(abs(y - n)) for n in range(4)]

    def value(channel: int) -> Expr:
        def at(dx: int, dy: int) -> Expr:
            return image.tap(dx * image.channels + channel, dy, sx=0, sy=0, column=corners.tap())

        rows = [float_sum((across[dx], at(dx, dy)) for dx in range(4)) for dy in range(4)]
        total = float_sum(zip(down, rows, strict=True))
        if image.bounds:
            return total
        if with_nan:
            return where((minimum(x, y) >= 1) & (maximum(x, y) < 2), total, math.nan)
        return where((minimum(x, y) > -2) & (maximum(x, y) < 5), total, 0)

    return [value(channel) for channel in range(image.channels)]


def _cubic_weight(distance: Expr) -> Expr:
    """Keys' kernel with OpenCV's a = -3/4, factored so that it is exactly zero from a distance of 2 on."""
    near = fma(fma(distance, 1.25, -1), distance, -1)
    beyond = minimum(distance - 2, 0)
    return (distance - 1) * where(distance < 1, near, beyond * beyond * -0.75)


@lru_cache(maxsize=2)
def _cubic_tables(camera: Calibration, channels: int) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel, where its 4x4 source starts, and its place in 32nds from two pixels before that.

    The source is always inside the image, so pixels outside are missing from the sum, as black would be.
    """
    firsts = []
    distances = []
    for places, size in zip(camera.rectify_map(np.float64), (camera.width, camera.height), strict=True):
        fixed = np.rint(places * ONE).astype(np.int32)
        firsts.append(np.clip((fixed >> BITS) - 1, 0, size - 4))
        distances.append(np.clip(fixed - (firsts[-1] - 2) * ONE, 0, 7 * ONE).astype(np.uint8))
    corners = (firsts[1] * camera.width + firsts[0]) * channels
    return corners, np.stack(distances, axis=-1)


@lru_cache(maxsize=2)
def _linear_tables(camera: Calibration, channels: int, linear: bool) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel, where its 2x2 source starts, and the weights of that source's columns and rows.

    The source is always inside the image. Pixels that it has in place of ones outside weigh nothing.
    """
    firsts, weights = [], []
    for places, size in zip(camera.rectify_map(np.float64), (camera.width, camera.height), strict=True):
        fixed = np.rint((places if linear else np.rint(places)) * ONE).astype(np.int32)
        firsts.append(np.clip(fixed >> BITS, 0, size - 1 - linear))
        distance = fixed - firsts[-1] * ONE
        weights += [np.maximum(ONE - abs(distance), 0), np.maximum(ONE - abs(distance - ONE), 0) * linear]
    corners = (firsts[1] * camera.width + firsts[0]) * channels
    return corners, np.stack([weight.astype(np.uint8) for weight in weights], axis=-1)
