"""The plans of the C++ components that stand in for image_proc's nodes. Each is named after its plug-in."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from accel_ros.errors import InputError, suggest
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import Pipeline
from accel_ros.planning import camera_info
from accel_ros.planning.camera_info import Info
from accel_ros.runtime import Runtime
from accel_ros.runtime.plan import Buffer, Plan, Port
from accel_ros.stages.image import image_proc

PREFIX = "accel_ros::"
RECTIFY = "accel_ros::RectifyNode"
RESIZE = "accel_ros::ResizeNode"
CROP_DECIMATE = "accel_ros::CropDecimateNode"
DEBAYER_MONO = "accel_ros::DebayerNode/image_mono"
DEBAYER_COLOUR = "accel_ros::DebayerNode/image_color"
_RESIZE = {"use_scale": True, "scale_width": 1.0, "scale_height": 1.0, "width": -1, "height": -1}
_CROP = {"offset_x": 0, "offset_y": 0, "width": 0, "height": 0, "decimation_x": 1, "decimation_y": 1}
_PARAMETERS: dict[str, tuple[image_proc.Algorithms, Mapping[str, Any]]] = {
    RECTIFY: (image_proc.RECTIFY, {}),
    RESIZE: (image_proc.RESIZE, _RESIZE),
    CROP_DECIMATE: (image_proc.CROP_DECIMATE, _CROP),
    DEBAYER_MONO: (image_proc.DEBAYER, {}),
    DEBAYER_COLOUR: (image_proc.DEBAYER, {}),
}
log = logging.getLogger(__name__)


def defaults(name: str) -> dict[str, Any]:
    if name not in _PARAMETERS:
        raise InputError(f'no component is called "{name}"{suggest(name, _PARAMETERS)}')
    algorithms, others = _PARAMETERS[name]
    return {algorithms.parameter: algorithms.default, **others}


def plan(
    name: str, options: Mapping[str, Any], image: Format, info: Info | None, runtime: Runtime
) -> tuple[Plan, Info | None]:
    """The plan, and the CameraInfo of its output."""
    settings = _settings(name, options)
    camera = camera_info.calibration(info, needed=name == RECTIFY)
    camera = camera and camera.fitted(image.width, image.height)
    if name == RECTIFY:
        if camera is None:
            raise InputError(f"{name} needs the camera's calibration (camera_info)")
        return _planned(image_proc.rectify(settings, image, camera), image, runtime, camera), None
    if name == DEBAYER_MONO:
        return _planned(image_proc.debayer_to_mono(image), image, runtime), None
    if name == DEBAYER_COLOUR:
        if image.encoding.startswith("mono"):
            log.warning("image_color has a listener, but the camera is %s", image.encoding)
        return _planned(image_proc.debayer_to_colour(settings, image), image, runtime), None
    if name == RESIZE:
        resizing = _planned(image_proc.resize(settings, image), image, runtime)
        (result,) = (port.format for port in resizing.outputs.values())
        return resizing, camera_info.of_image(image_proc.resized_camera(settings, camera, result), result)
    if info is None or camera is None:
        info = camera_info.of_image(None, image)
    window = image_proc.Window(info["binning"], info["roi"], info["do_rectify"])
    cropped = info | image_proc.cropped_window(settings, image, window)._asdict()
    return _planned(image_proc.crop_decimate(settings, image), image, runtime), cropped


def _settings(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    settings = defaults(name)
    for key, value in options.items():
        if key not in settings:
            raise InputError(f'{name} has no parameter "{key}"{suggest(key, settings)}')
        kind = type(settings[key])
        if type(value) is not kind and (kind, type(value)) != (float, int):
            raise InputError(f'parameter "{key}" must be like {settings[key]}, not {value!r}')
        if key.startswith("decimation") and value < 1:
            raise InputError(f'parameter "{key}" must be 1 or more, not {value}')
        settings[key] = value
    algorithms = _PARAMETERS[name][0]
    settings[algorithms.parameter], warning = algorithms.choose(settings[algorithms.parameter])
    if warning:
        log.warning(warning)
    return settings


def _planned(
    stages: image_proc.Stages, image: Format, runtime: Runtime, camera: Calibration | None = None
) -> Plan:
    """With no stages, the output is the input."""
    if not stages:
        port = Port("image", image, 0)
        return Plan((Buffer(image.nbytes),), {"image": port}, {"output": port}, ())
    if image.dtype in (np.int32, np.float64):
        raise InputError(f"{image.encoding} needs the Python node, which converts it on the host")
    return Pipeline.of(stages).compile(runtime, camera).plan(image)
