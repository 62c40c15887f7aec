"""Undoes a lens's distortion, as image_geometry does with OpenCV's fixed-point maps."""

from functools import lru_cache
from typing import Literal

import numpy as np

from accel_ros.errors import InputError
from accel_ros.model.camera import Calibration
from accel_ros.pipeline import Plane, maximum, minimum, stage, where
from accel_ros.pipeline.expr import Expr, argument, within
from accel_ros.pipeline.plane import X, Y, step, table
from accel_ros.stages.image.options import doubt_mixing, require_whole_pixels

BITS = 5  # of a place that lie below the pixel
ONE = 1 << BITS


@stage(needs_camera=True)
def rectify(image: Plane, *, interpolation: Literal["linear", "nearest"] = "linear") -> Plane:
    """What the camera did not see is black."""
    require_whole_pixels(image, "rectify")
    camera, format, channels = image.camera, image.format, image.channels
    assert camera is not None
    if min(format.width, format.height) < 2:
        raise InputError(f"{format} is too small to rectify")
    doubt_mixing(image, "interpolating", depths=("16UC1", "32FC1") * (interpolation == "linear"))
    shift_x, shift_y = map(table, _shifts(camera, interpolation == "nearest"))
    left, across = _neighbours(X * ONE + shift_x.tap(), format.width, interpolation)
    top, down = _neighbours(Y * ONE + shift_y.tap(), format.height, interpolation)

    def value(channel: int) -> Expr:
        def at(dx: int, dy: int) -> Expr:
            return image.tap(dx * channels + channel, dy, sx=0, sy=0, row=top, column=left * channels)

        if interpolation == "nearest":
            return where((across[0] > 0) & (down[0] > 0), at(0, 0), 0)
        upper, lower = (at(0, dy) * across[0] + at(1, dy) * across[1] for dy in (0, 1))
        total = upper * down[0] + lower * down[1]
        if image.bounds:
            return within((total + ONE * ONE // 2) >> 2 * BITS, *image.bounds)
        return where((across[0] + across[1]) * (down[0] + down[1]) > 0, total / ONE**2, 0)

    return step(format, [value(channel) for channel in range(channels)], camera.rectified())


def _neighbours(place: Expr, size: int, interpolation: str) -> tuple[Expr, list[Expr]]:
    """The first pixel to read, kept inside the image, and the weight of each. Far outside they are zero."""
    count = 2 if interpolation == "linear" else 1
    first = within(minimum(maximum(place >> BITS, 0), argument(size - count)), 0, 1 << 15)
    distance = minimum(maximum(place - first * ONE, -ONE), 2 * ONE)
    if count == 1:
        return first, [where((distance >= 0) & (distance < ONE), 1, 0)]
    return first, [maximum(ONE - abs(distance - n * ONE), 0) for n in range(count)]


@lru_cache(maxsize=2)
def _shifts(camera: Calibration, nearest: bool) -> list[np.ndarray]:
    """How far from each pixel its source lies. Shifts are small, so most lenses need only 16 bits."""
    shifts = []
    for places, own in zip(
        camera.rectify_map(), np.ogrid[: camera.height, : camera.width][::-1], strict=True
    ):
        inside = np.clip(np.rint(places) if nearest else places, -2, own.size + 1)
        shifts.append(np.rint(inside * ONE).astype(np.int32) - (own * ONE).astype(np.int32))
    small = max(np.abs(shift).max() for shift in shifts) < 1 << 15
    return [shift.astype(np.int16 if small else np.int32) for shift in shifts]
