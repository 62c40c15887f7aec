"""stereo_msgs/DisparityImage on the device. Only the nodes that need stereo_msgs import this."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from std_msgs.msg import Header
from stereo_msgs.msg import DisparityImage

from accel_ros.errors import InputError
from accel_ros.formats.disparity import details_of
from accel_ros.formats.messages import pixels
from accel_ros.formats.results import Result, disparity_message
from accel_ros.ros.conversion import Array, Conversion, register
from accel_ros.ros.messages.results import make
from accel_ros.runtime import DeviceArray, Runtime


@dataclass(frozen=True)
class Disparities:
    image: Any  # a DeviceImage, or an ndarray on its way into a message
    details: Mapping[str, Any]  # as the `disparity` stage gives them
    header: Any


class DisparityConversion(Conversion):
    shareable = True

    def to_device(self, runtime: Runtime, message: DisparityImage) -> Disparities:
        image = runtime.borrow(pixels(message.image)).as_image(message.image.encoding, message.header)
        return Disparities(image, details_of(message), message.header)

    def to_message(self, value: Any) -> DisparityImage:
        array, details = self.pack(value)
        if isinstance(array, DeviceArray):
            array = array.runtime.memory.read(array)
        return disparity_message(make, Result(array, "32FC1", details=details), value.header or Header())

    def pack(self, value: Any) -> tuple[Array, Any]:
        if not isinstance(value, Disparities):
            raise InputError(f"a DisparityImage cannot be made from {type(value).__name__}")
        return value.image, dict(value.details)

    def unpack(self, array: Any, details: Any, header: Any) -> Disparities:
        image = array if isinstance(array, np.ndarray) else array.as_image(None, header)
        return Disparities(image, details, header)


register(DisparityImage, DisparityConversion())
