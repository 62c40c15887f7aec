"""The stages that do the work of image_proc's nodes, given their parameters and an image's format.

The Python nodes and the C++ components both get their stages from here. In `settings`, a parameter that
picks an algorithm holds its name.
"""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from accel_ros.errors import InputError
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import SEMIPLANAR, UYVY, YUYV, Format
from accel_ros.stages.image.colour import SIGNED_YUV
from accel_ros.stages.image.geometry import MAX_DECIMATION

Settings = Mapping[str, Any]
Stages = list[dict[str, Any]]
UNCALIBRATED = "the camera is not calibrated: its matrix K is all zero, and is passed on as that"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Algorithms:
    """What the numbers of a parameter mean."""

    parameter: str
    default: int
    names: tuple[str, ...]
    stand_ins: Mapping[str, str]  # the nearest algorithm for each that we lack

    @property
    def listed(self) -> str:
        return ", ".join(f"{number} ({name})" for number, name in enumerate(self.names))

    def choose(self, number: int) -> tuple[str, str]:
        """The algorithm to use, and a warning if it is not the one asked for."""
        if not isinstance(number, int) or not 0 <= number < len(self.names):
            raise InputError(f'parameter "{self.parameter}": {number} is not supported; choose {self.listed}')
        asked = self.names[number]
        if asked not in self.stand_ins:
            return asked, ""
        used = self.stand_ins[asked]
        lack = f'parameter "{self.parameter}": {number} ({asked}) is not implemented'
        return used, f"{lack}; using the nearest, {used}"


# These are in the order of OpenCV's numbers.
_INTERPOLATIONS = ("nearest", "linear", "cubic", "area", "lanczos", "linear_exact", "nearest_exact")
_INEXACT = {"linear_exact": "linear", "nearest_exact": "nearest"}
RECTIFY = Algorithms("interpolation", 1, _INTERPOLATIONS[:5], {"lanczos": "cubic"})
RESIZE = Algorithms("interpolation", 1, _INTERPOLATIONS, _INEXACT)
CROP_DECIMATE = Algorithms("interpolation", 0, _INTERPOLATIONS, _INEXACT)
DEBAYER = Algorithms(
    "debayer",
    0,
    ("bilinear", "edge_aware", "edge_aware_weighted", "VNG"),
    {"edge_aware_weighted": "edge_aware", "VNG": "edge_aware"},
)


class Window(NamedTuple):
    """The members of a CameraInfo that say which of the sensor's pixels an image has."""

    binning: tuple[int, int]
    roi: tuple[int, int, int, int]  # x, y, width, height
    do_rectify: bool


def rectify(settings: Settings, image: Format, camera: Calibration) -> Stages:
    if not any(camera.d):  # image_proc takes a camera with no distortion to be rectified already
        return []
    interpolation = settings["interpolation"].replace("area", "linear")  # as in OpenCV's remap
    outside = "nan" if image.dtype.kind == "f" else "black"
    stage = {"op": "rectify", "interpolation": interpolation, "outside": outside}
    return _in_any_encoding([stage], image, image.width)


def resize(settings: Settings, image: Format) -> Stages:
    stage = {"op": "resize", "interpolation": settings["interpolation"]}
    if scale := _scale(settings):
        width = round(image.width * scale[0])
        stage["scale"] = scale
    else:
        width = image.width if settings["width"] == -1 else settings["width"]
        stage["width"] = width
        stage["height"] = image.height if settings["height"] == -1 else settings["height"]
    return _in_any_encoding([stage], image, width)


def resized_camera(settings: Settings, camera: Calibration | None, result: Format) -> Calibration | None:
    return camera and camera.resized(result.width, result.height, _scale(settings))


def debayer_to_mono(image: Format) -> Stages:
    return _debayer(image, "mono", "bilinear")


def debayer_to_colour(settings: Settings, image: Format) -> Stages:
    if image.encoding.startswith(("rgb", "bgr")):
        return []
    return _debayer(image, "bgr", settings["debayer"])


def crop_decimate(settings: Settings, image: Format) -> Stages:
    x, y, width, height = _region(settings, image)
    stages: Stages = []
    if (width, height) != (image.width, image.height):
        stages.append({"op": "crop", "x": x, "y": y, "width": width, "height": height})
    stages += _decimation(settings, image, width, height)
    return _in_any_encoding(stages, image, width // settings["decimation_x"])


def cropped_window(settings: Settings, image: Format, window: Window) -> Window:
    """K and P stay as they are; the region and the binning say what was done."""
    x, y, width, height = _region(settings, image)
    is_whole = (width, height) == (image.width, image.height)
    if is_whole and settings["decimation_x"] * settings["decimation_y"] == 1:
        return window
    across = window.binning[0] or 1
    down = window.binning[1] or 1
    return Window(
        (across * settings["decimation_x"], down * settings["decimation_y"]),
        (window.roi[0] + x * across, window.roi[1] + y * down, width * across, height * down),
        window.do_rectify or not is_whole,
    )


def _in_any_encoding(stages: Stages, image: Format, width: int) -> Stages:
    """Stages cannot move YUV as it is stored. `width` is the result's."""
    encoding = image.encoding
    if not stages or encoding not in UYVY + YUYV + SEMIPLANAR:
        return stages
    if encoding in UYVY + YUYV and width % 2 == 0:
        return [{"op": "convert", "to": SIGNED_YUV}, *stages, {"op": "convert", "to": encoding}]
    log.warning("the result cannot be %s, and is published as bgr8", encoding)
    return [{"op": "convert", "to": "bgr8"}, *stages]


def _scale(settings: Settings) -> tuple[float, float] | None:
    return (settings["scale_width"], settings["scale_height"]) if settings["use_scale"] else None


def _debayer(image: Format, colours: str, method: str) -> Stages:
    """A grey image goes out as it is on both topics."""
    to = f"{colours}{8 * image.dtype.itemsize}"
    if image.encoding.startswith("bayer"):
        return [{"op": "debayer", "to": to, "method": method}]
    if image.encoding.startswith("mono"):
        return []
    return [{"op": "convert", "to": to}]


def _region(settings: Settings, image: Format) -> tuple[int, int, int, int]:
    x, width = _span(settings, image, "x", "width")
    y, height = _span(settings, image, "y", "height")
    return x, y, width, height


def _span(settings: Settings, image: Format, axis: str, side: str) -> tuple[int, int]:
    """The region's start and length along one axis."""
    start = settings[f"offset_{axis}"]
    length = settings[side]
    limit = getattr(image, side)
    if image.encoding.startswith("bayer"):  # an odd offset would change the pattern
        start &= ~1
        length &= ~1
    if start >= limit:
        raise InputError(f"offset_{axis} is {start}, outside the image's {side} of {limit}")
    return start, min(length or limit, limit - start)


def _decimation(settings: Settings, image: Format, width: int, height: int) -> Stages:
    x = settings["decimation_x"]
    y = settings["decimation_y"]
    size = {"width": width // x, "height": height // y}
    stages: Stages = []
    if image.encoding.startswith("bayer") and x * y > 1:
        if x % 2 or y % 2:
            raise InputError(f"a Bayer image needs an even decimation, not {x} by {y}")
        stages.append({"op": "debayer", "method": "half", "to": f"bgr{8 * image.dtype.itemsize}"})
        x //= 2
        y //= 2
    if x * y == 1:
        return stages
    if settings["interpolation"] != "nearest":
        stages.append({"op": "resize", "interpolation": settings["interpolation"], **size})
    elif max(x, y) <= MAX_DECIMATION:
        stages.append({"op": "decimate", "x": x, "y": y})
    else:
        stages.append({"op": "crop", "width": size["width"] * x, "height": size["height"] * y})
        stages.append({"op": "resize", "interpolation": "nearest", **size})
    return stages
