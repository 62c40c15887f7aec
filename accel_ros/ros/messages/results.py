"""A pipeline's results as rclpy's messages. accel_ros.formats.results says what their fields are."""

from array import array
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from accel_ros.errors import AccelError
from accel_ros.formats.results import Result, kind_of
from accel_ros.ros.conversion import bare, lend_data
from accel_ros.runtime import DeviceArray
from accel_ros.runtime.plan import Port


def to_message(values: DeviceArray, port: Port, header: Any) -> Any:
    """For a result that does not travel by handle, such as a tensor or a scan."""
    result = Result(values.download(), port.format.encoding, port.kind, port.camera, port.frame, port.details)
    return kind_of(port.kind).message(make, result, header)


@cache
def message_type(name: str) -> type:
    """The class of a type such as "sensor_msgs/msg/Image"."""
    package, _, short_name = name.split("/")
    try:
        return getattr(import_module(f"{package}.msg"), short_name)
    except ImportError:
        install = f"sudo apt install ros-$ROS_DISTRO-{package.replace('_', '-')}"
        raise AccelError(f"publishing a {name} needs the package {package}; run `{install}`") from None


def make(name: str, /, **fields: Any) -> Any:
    """A field that is None keeps its default. An array of bytes in `data` is lent, and not copied."""
    message = message_type(name)()
    for key, value in fields.items():
        if not isinstance(value, np.ndarray):
            if value is not None:
                setattr(message, key, value)
        elif key == "data" and value.dtype == np.uint8:
            lend_data(message, value)
        else:
            setattr(message, key, array(value.dtype.char, value.tobytes()))
    return message


def make_bare(name: str, /, data: np.ndarray, **fields: Any) -> Any:
    """As `make`, but quicker, for a message of bytes whose every field is given."""
    slots = {f"_{key}": value for key, value in fields.items()}
    return lend_data(bare(message_type(name), **slots), data)
