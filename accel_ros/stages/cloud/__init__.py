"""Filters for point clouds on the device. Each keeps the fields that it does not work on."""

from accel_ros.stages.cloud.array import DeviceCloud
from accel_ros.stages.cloud.crop import crop_box
from accel_ros.stages.cloud.rigid import transform
from accel_ros.stages.cloud.voxel import Limits, voxel_grid

__all__ = ["DeviceCloud", "Limits", "crop_box", "transform", "voxel_grid"]
