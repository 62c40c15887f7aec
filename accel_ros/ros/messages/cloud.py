"""sensor_msgs/PointCloud2 as a DeviceCloud."""

from typing import Any

import numpy as np
from sensor_msgs.msg import PointCloud2

from accel_ros.errors import InputError
from accel_ros.formats.cloud_message import Field, fields_of, point_type, points_of
from accel_ros.formats.results import Result, cloud_message
from accel_ros.geometry.points import XYZ, XYZ_PADDED, point_bytes
from accel_ros.ros.conversion import Array, Conversion, register
from accel_ros.ros.messages.results import make
from accel_ros.runtime import DeviceArray, Runtime
from accel_ros.runtime.cloud import DeviceCloud


class CloudConversion(Conversion):
    """It also publishes a structured ndarray, and float32 device arrays of 3 or 4 numbers a point."""

    shareable = True

    def to_device(self, runtime: Runtime, message: PointCloud2) -> DeviceCloud:
        return DeviceCloud.upload(runtime, points_of(message), message.header)

    def to_message(self, value: Any) -> PointCloud2:
        array, details = self.pack(value)
        data = array if isinstance(array, np.ndarray) else array.runtime.memory.read(array)
        points: Any = self.unpack(data, details, None)
        return cloud_message(make, Result(points, "", "cloud"), None)

    def pack(self, value: Any) -> tuple[Array, Any]:
        array: Array
        if isinstance(value, DeviceArray) and value.dtype == np.float32 and value.shape[-1:] in ((3,), (4,)):
            value = DeviceCloud(value, XYZ if value.shape[-1] == 3 else XYZ_PADDED, value.shape[:-1])
        if isinstance(value, DeviceCloud):
            array = value.bytes
        elif isinstance(value, np.ndarray) and value.dtype.names and value.dtype.isnative:
            array = point_bytes(value)
        else:
            raise InputError(f"a PointCloud2 is made from a DeviceCloud or a structured array, not {value!r}")
        return array, (fields_of(value.dtype), value.dtype.itemsize, (1, *value.shape)[-2:])

    def unpack(self, array: Any, details: Any, header: Any) -> DeviceCloud | np.ndarray:
        fields, step, shape = details
        point = point_type([Field(*field) for field in fields], step)
        if isinstance(array, np.ndarray):
            return array.view(point).reshape(shape)
        return DeviceCloud(array, point, tuple(shape), header)


register(PointCloud2, CloudConversion())
