"""Moves a cloud."""

from typing import Any

from accel_ros.geometry.pose import rigid
from accel_ros.stages.cloud.array import DeviceCloud

_NORMAL = ("normal_x", "normal_y", "normal_z")


def transform(cloud: DeviceCloud, pose: Any) -> DeviceCloud:
    """Applies a 4 x 4 rigid transform to positions and normals. A point that means "no return" stays."""
    rows = rigid([pose], "transform")[0, :3].tolist()
    has_normals = all(name in (cloud.dtype.names or ()) and cloud.dtype[name] == "f4" for name in _NORMAL)
    normals = [cloud.offset(name) if has_normals else -1 for name in _NORMAL]
    result = cloud.empty_like()
    cloud.launch("transform", *rows, (*normals, 0), result.bytes)
    return result
