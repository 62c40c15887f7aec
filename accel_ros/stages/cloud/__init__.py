"""The stages for point clouds, and plain functions of them. Each keeps the fields that it does not use."""

from accel_ros.runtime.cloud import DeviceCloud
from accel_ros.stages.cloud import crop, deskew, ground, join, radius, rigid, scan, voxel  # noqa: F401
from accel_ros.stages.cloud.functions import Limits, crop_box, transform, voxel_grid

__all__ = ["DeviceCloud", "Limits", "crop_box", "transform", "voxel_grid"]
