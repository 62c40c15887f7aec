"""Converts the fields of PointCloud2 messages, whether rclpy or a bag made them."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from accel_ros.errors import InputError
from accel_ros.formats.cloud_table import MAX_POINT_BYTES
from accel_ros.geometry.points import XYZ, with_positions

DATATYPES = {
    "i1": 1,
    "u1": 2,
    "i2": 3,
    "u2": 4,
    "i4": 5,
    "u4": 6,
    "f4": 7,
    "f8": 8,
    "i8": 9,
    "u8": 10,
    "b1": 11,
}
_KINDS = {code: kind for kind, code in DATATYPES.items()}


class Field(NamedTuple):
    """A PointField."""

    name: str
    offset: int
    datatype: int
    count: int  # type: ignore[assignment]


def points_of(cloud: Any) -> np.ndarray:
    """A PointCloud2's points, height x width: a structured view of its data."""
    height = cloud.height
    width = cloud.width
    size = len(cloud.data)
    if not height * width and not (cloud.fields and cloud.point_step):
        return np.empty((1, 0), XYZ)
    point = point_type(cloud.fields, cloud.point_step, ">" if cloud.is_bigendian else "<")
    if not height * width:
        return with_positions(np.empty((1, 0), point))
    row = width * point.itemsize
    # Many drivers leave row_step at 0, or fill it with the width or with the size of the whole cloud.
    step = cloud.row_step if cloud.row_step > row and size > row * height else row
    if size < step * (height - 1) + row:
        raise InputError(
            f"the data is too short: {size} bytes, but {width}x{height} points of {point.itemsize} bytes "
            f"take {step * height}"
        )
    return with_positions(np.ndarray((height, width), point, cloud.data, strides=(step, point.itemsize)))


def point_type(fields: Iterable[Any], step: int, order: str = "=") -> np.dtype:
    if not 0 < step <= MAX_POINT_BYTES:
        raise InputError(f"point_step is {step}; it must be from 1 to {MAX_POINT_BYTES}")
    members: dict[str, tuple[Any, int]] = {}
    for field in fields:
        if field.name in ("", "_"):  # PCL's padding
            continue
        if field.name in members:
            raise InputError(f'the cloud has two fields called "{field.name}"')
        if field.datatype not in _KINDS:
            raise InputError(f'the field "{field.name}" has the unknown datatype {field.datatype}')
        kind = np.dtype(order + _KINDS[field.datatype])
        count = field.count or 1
        if (end := field.offset + count * kind.itemsize) > step:
            raise InputError(f'the field "{field.name}" ends at byte {end}, but point_step is {step}')
        members[field.name] = (kind if count == 1 else (kind, (count,)), field.offset)
    formats = [kind for kind, _ in members.values()]
    offsets = [offset for _, offset in members.values()]
    return np.dtype({"names": list(members), "formats": formats, "offsets": offsets, "itemsize": step})


def fields_of(point: np.dtype) -> list[Field]:
    """The inverse of `point_type`."""
    fields = []
    for name, (kind, offset, *_) in (point.fields or {}).items():
        if kind.base.str[1:] not in DATATYPES:
            raise InputError(f'a PointCloud2 cannot hold the field "{name}" of {kind}')
        fields.append(Field(name, offset, DATATYPES[kind.base.str[1:]], math.prod(kind.shape)))
    return fields


def is_dense(points: np.ndarray) -> bool:
    """Whether every point is finite. A sample settles most organised clouds, which are large."""
    flat = points.reshape(-1)
    axes = [axis for axis in "xyz" if axis in (points.dtype.names or ())]
    return all(np.isfinite(part[axis]).all() for part in (flat[::251], flat) for axis in axes)
