"""Keeps the points in a box."""

from collections.abc import Sequence

import numpy as np

from accel_ros.errors import InputError
from accel_ros.stages.cloud.array import DeviceCloud
from accel_ros.stages.cloud.selection import pack


def crop_box(
    cloud: DeviceCloud,
    low: Sequence[float],
    high: Sequence[float],
    *,
    negative: bool = False,
    keep_organized: bool = False,
) -> DeviceCloud:
    """The box includes its faces. `negative` keeps what is outside it; `keep_organized` leaves NaNs."""
    check_box(low, high)
    kept = cloud.runtime.empty(cloud.size, np.int32)
    cloud.launch("mark_box", low, high, int(negative), kept)
    if not keep_organized:
        return pack(cloud, kept, "gather")
    result = cloud.empty_like()
    cloud.launch("blank", kept, result.bytes)
    return result


def check_box(low: Sequence[float], high: Sequence[float]) -> None:
    if np.shape(low) != (3,) or np.shape(high) != (3,):
        raise InputError(f"a box's corners must each be three numbers, not {low} and {high}")
    for axis, start, end in zip("xyz", low, high, strict=True):
        if not start <= end:
            raise InputError(f"the box is empty: {axis} runs from {start:g} to {end:g}")
