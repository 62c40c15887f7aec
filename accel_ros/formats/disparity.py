"""A disparity image as a stereo_msgs/DisparityImage's fields, and as a picture."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from accel_ros.errors import InputError

# From far to near: blue, cyan, green, yellow and red.
_RAMP = np.array([(50, 40, 160), (30, 180, 235), (80, 220, 90), (250, 220, 40), (220, 40, 20)])


def message_fields(details: Mapping[str, Any]) -> dict[str, float]:
    """The message's numbers, from the `disparity` stage's details."""
    if "baseline" not in details:
        raise InputError("a DisparityImage needs both cameras' calibrations (camera_info)")
    numbers = {name: details[name] for name in ("min_disparity", "max_disparity", "delta_d")}
    numbers |= {"f": details["focal_length"], "t": details["baseline"]}
    return {name: float(number) for name, number in numbers.items()}


def window_fields(details: Mapping[str, Any], width: int, height: int) -> dict[str, Any]:
    """The message's `valid_window`. After a stage that changed the image's size, that is the whole image."""
    x, y, columns, rows = details["valid_window"]
    if x + columns > width or y + rows > height:
        x, y, columns, rows = 0, 0, width, height
    return {"x_offset": x, "y_offset": y, "width": columns, "height": rows, "do_rectify": False}


def details_of(message: Any) -> dict[str, Any]:
    window = message.valid_window
    return {
        "focal_length": message.f,
        "baseline": message.t,
        "min_disparity": message.min_disparity,
        "max_disparity": message.max_disparity,
        "delta_d": message.delta_d,
        "valid_window": [window.x_offset, window.y_offset, window.width, window.height],
    }


def picture(disparities: np.ndarray, details: Mapping[str, Any]) -> np.ndarray:
    """An rgb8 picture, from blue at the search's far end to red at its near end, and black where unknown."""
    lowest = details["min_disparity"]
    stops = np.linspace(lowest, details["max_disparity"], len(_RAMP))
    colours = np.dstack([np.interp(disparities, stops, channel) for channel in _RAMP.T])
    return np.where((disparities >= lowest)[..., None], colours, 0).astype(np.uint8)
