"""Accelerated rclpy nodes, and the transport between them."""

from accel_ros.ros.process import distribution as distribution

# isort: split
from accel_ros.ros.lifecycle import AcceleratedLifecycleNode
from accel_ros.ros.messages import cloud as cloud  # registers PointCloud2
from accel_ros.ros.messages.image import HostImage
from accel_ros.ros.node import AcceleratedNode
from accel_ros.ros.process.runner import run
from accel_ros.runtime import DeviceImage

__all__ = ["AcceleratedLifecycleNode", "AcceleratedNode", "DeviceImage", "HostImage", "run"]
