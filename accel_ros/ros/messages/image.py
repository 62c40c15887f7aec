"""sensor_msgs/Image as a DeviceImage."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from accel_ros.errors import InputError
from accel_ros.formats.messages import pixels
from accel_ros.formats.results import Result, image_message
from accel_ros.geometry.encoding import Format
from accel_ros.ros.conversion import Array, Conversion, register
from accel_ros.ros.messages.results import make_bare
from accel_ros.runtime import DeviceArray, DeviceImage, Runtime


@dataclass(frozen=True)
class HostImage:
    """An image to publish that is in the host's memory. Its pixels must not change afterwards."""

    pixels: np.ndarray
    encoding: str
    header: Any = None


class ImageConversion(Conversion):
    shareable = True

    def to_device(self, runtime: Runtime, message: Image) -> DeviceImage:
        return runtime.borrow(pixels(message)).as_image(message.encoding, message.header)

    def to_message(self, value: Any) -> Image:
        array, encoding = self.pack(value)
        if isinstance(array, DeviceArray):
            array = array.runtime.memory.read(array)
        return image_message(make_bare, Result(array, encoding), getattr(value, "header", None) or Header())

    def pack(self, value: Any) -> tuple[Array, str]:
        if isinstance(value, DeviceImage):
            return value, value.encoding
        if isinstance(value, DeviceArray):
            return value, value.as_image().encoding
        if isinstance(value, HostImage):
            array = np.ascontiguousarray(value.pixels)
            return array, Format.of(array.shape, array.dtype, value.encoding).encoding
        raise InputError(f"an Image is made from a DeviceImage or a HostImage, not {type(value).__name__}")

    def unpack(self, array: Any, details: Any, header: Any) -> DeviceImage | HostImage:
        if isinstance(array, np.ndarray):
            return HostImage(array, details, header)
        return array.as_image(str(details), header)


register(Image, ImageConversion())
