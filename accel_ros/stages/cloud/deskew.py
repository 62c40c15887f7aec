"""Undoes the distortion of a scan that was taken on the move."""

from typing import Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.pipeline import stage
from accel_ros.pipeline.language.ports import Cloud, Tensor, Work, made_by
from accel_ros.runtime.cloud import DeviceCloud
from accel_ros.stages.cloud.functions import apply
from accel_ros.stages.cloud.rigid import Three
from accel_ros.stages.cloud.selection import described, each_point, field_place, launch

# Ouster's, Velodyne's, Hesai's and Livox's, Autoware's, and that of Livox's own message.
TIME_FIELDS = ("t", "time", "timestamp", "time_stamp", "offset_time")
_KERNELS = "accel_ros/deskew"
_PARTS = 256  # of a cloud, that are searched for its earliest and latest time at once
# These mirror deskew.cl.
_TIME = np.dtype([("whole", "i8"), ("fraction", "f4"), ("known", "i4")])
_EPOCH = np.dtype([("zero", _TIME), ("seconds_per_unit", "f4"), ("unused", "i4")])


@stage(makes=("cloud",))
def deskew(
    cloud: Cloud,
    twist: Tensor | None = None,
    stamp: Tensor | None = None,
    *,
    linear: Three | None = None,
    angular: Three | None = None,
    field: str | None = None,
) -> Cloud:
    """Moves each point to where the sensor would have seen it at the scan's stamp.

    The sensor's twist, in its own frame, is `linear` (m/s) and `angular` (rad/s), or a second input of those
    six float32. `field` holds each point's time. One of up to 32 bits counts from the stamp: in nanoseconds
    if it is an integer, else in seconds. One of 64 bits is a date, in either unit. Dates count from a third
    input, the stamp's int32 seconds and nanoseconds, or else from the earliest point.
    """
    if (twist is None) == (linear is None and angular is None):
        raise InputError("give either `linear` and `angular`, or a second input")
    _require(twist, "second", 6, np.float32)
    _require(stamp, "third", 2, np.int32)
    name = field or time_field(cloud.point)
    if name is None:
        fields = ", ".join(cloud.point.names or ())
        raise InputError(f"the cloud has no time for each point: it has {fields}; name one as `field`")
    if name not in (cloud.point.names or ()):
        raise InputError(f'the cloud has no field "{name}" to take times from')
    place = field_place(cloud.point, name)
    result = cloud.like()

    def record(work: Work) -> None:
        if cloud.point[name].itemsize == 8:
            ranges = work.scratch(2 * _PARTS, _TIME)
            epoch = work.scratch(1, _EPOCH)
            arguments = (*described(work, cloud), place, _PARTS, ranges)
            launch(work, "time_ranges", _PARTS, *arguments, kernels=_KERNELS)
            header = stamp or work.table(np.array([-1, 0], np.int32))
            work.launch(_KERNELS, "choose_epoch", ranges, _PARTS, header, epoch, global_size=1, local_size=1)
        else:
            unit = 1.0 if cloud.point[name].kind == "f" else 1e-9
            epoch = work.table(np.array([((0, 0, 1), unit, 0)], _EPOCH))
        rates = twist or work.table(np.array([linear or (0, 0, 0), angular or (0, 0, 0)], np.float32))
        each_point(work, "deskew", cloud, place, epoch, rates, result, kernels=_KERNELS)

    return made_by(record, filter(None, (cloud, twist, stamp)), result)


def deskewed(cloud: DeviceCloud, twist: Any, stamp: float | None = None) -> DeviceCloud:
    """The `deskew` stage as a function. `stamp` is in seconds."""
    tensors = [np.array(twist, np.float32)]
    if stamp is not None:
        tensors.append(np.array([stamp // 1, stamp % 1 * 1e9]).astype(np.int32))
    return apply("deskew", cloud, *map(cloud.runtime.borrow, tensors))


def time_field(point: np.dtype) -> str | None:
    return next((name for name in TIME_FIELDS if name in (point.names or ())), None)


def _require(tensor: Tensor | None, position: str, count: int, dtype: Any) -> None:
    if tensor is not None and (np.prod(tensor.format.shape), tensor.dtype) != (count, dtype):
        raise InputError(f"the {position} input must be {count} {np.dtype(dtype)}, not {tensor.format}")
