"""Undoes a lens's distortion, as image_geometry does with OpenCV's fixed-point maps."""

from functools import lru_cache
from typing import Literal

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry.camera import Calibration
from accel_ros.pipeline import Plane, stage, where
from accel_ros.pipeline.language.expr import Expr, within
from accel_ros.pipeline.language.plane import step, table
from accel_ros.stages.options import doubt_mixing, require_whole_pixels

BITS = 5  # of a place that lie below the pixel
ONE = 1 << BITS


@stage(needs_camera=True)
def rectify(image: Plane, *, interpolation: Literal["linear", "nearest"] = "linear") -> Plane:
    """What the camera did not see is black."""
    require_whole_pixels(image, "rectify")
    camera, format, channels, linear = image.camera, image.format, image.channels, interpolation == "linear"
    assert camera is not None
    if min(format.width, format.height) < 2:
        raise InputError(f"{format} is too small to rectify")
    doubt_mixing(image, "interpolating", depths=("16UC1", "32FC1") * linear)
    corners, weights = map(table, _tables(camera, channels, linear))
    left, right, top, bottom = (within(weight, 0, ONE) for weight in weights.pixel())

    def value(channel: int) -> Expr:
        def at(dx: int, dy: int) -> Expr:
            return image.tap(dx * channels + channel, dy, sx=0, sy=0, column=corners.tap())

        seen = (left + right) * (top + bottom) > 0  # a weight of zero would not stop a NaN
        if not linear:
            return where(seen, at(0, 0), 0)
        upper, lower = (at(0, dy) * left + at(1, dy) * right for dy in (0, 1))
        total = upper * top + lower * bottom
        if image.bounds:
            return within((total + ONE * ONE // 2) >> 2 * BITS, *image.bounds)
        return where(seen, total / ONE**2, 0)

    return step(format, [value(channel) for channel in range(channels)], camera.rectified())


@lru_cache(maxsize=2)
def _tables(camera: Calibration, channels: int, linear: bool) -> tuple[np.ndarray, np.ndarray]:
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
