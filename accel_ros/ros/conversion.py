"""How a message type gets to the device and back. A type that registers nothing stays a message."""

from typing import Any

import numpy as np

from accel_ros.runtime import DeviceArray, Runtime

__all__ = ["Conversion", "register"]

Array = DeviceArray | np.ndarray


class Conversion:
    """Turns messages into the values that `process` takes, and the values that it returns into messages.

    Every method raises InputError for what it cannot convert. Headers are the caller's business.
    """

    shareable = False  # whether `pack` and `unpack` work, so that handles can replace messages

    def to_device(self, runtime: Runtime, message: Any) -> Any:
        return message

    def to_message(self, value: Any) -> Any:
        return value

    def pack(self, value: Any) -> tuple[Array, Any] | None:
        """The value's one array and, as JSON data, all else that `unpack` needs. None if it has no array."""
        return None

    def unpack(self, array: Any, details: Any, header: Any) -> Any:
        raise NotImplementedError


_CONVERSIONS: dict[type, Conversion] = {}


def register(message_type: type, conversion: Conversion) -> None:
    _CONVERSIONS[message_type] = conversion


def conversion_for(message_type: type) -> Conversion:
    return _CONVERSIONS.get(message_type, Conversion())


def lend_data(message: Any, array: np.ndarray) -> Any:
    """Makes a contiguous array the `data` of a message that is about to be published.

    The field's setter would copy it, but rclpy serialises from any buffer.
    """
    message._data = array.reshape(-1).view(np.uint8).data
    return message


def bare(message_type: Any, **slots: Any) -> Any:
    """A message from all of its slots, such as `_width`.

    Its constructor would first build every default, nested messages included, and cost more than a kernel.
    """
    message = object.__new__(message_type)
    message._check_fields = False
    for name, value in slots.items():
        setattr(message, name, value)
    return message
