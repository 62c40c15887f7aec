"""A CameraInfo as requests and plans hold it: the fields of a `Calibration`, and `do_rectify`."""

import logging
from dataclasses import asdict
from typing import Any

from accel_ros.formats.calibration import warn_if_doubtful
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format
from accel_ros.stages.image.image_proc import UNCALIBRATED

Info = dict[str, Any]
log = logging.getLogger(__name__)


def of(camera: Calibration) -> Info:
    return asdict(camera) | {"do_rectify": False}


def of_image(camera: Calibration | None, image: Format) -> Info:
    """With no camera, it says "uncalibrated"."""
    if camera is not None:
        return of(camera) | {"binning": (0, 0)}
    matrices = {"k": [0.0] * 9, "d": [], "r": [0.0] * 9, "p": [0.0] * 12}
    window = {"binning": (0, 0), "roi": (0, 0, 0, 0), "do_rectify": False}
    return {"width": image.width, "height": image.height, "model": "", **matrices, **window}


def calibration(info: Info | None, needed: bool) -> Calibration | None:
    """Work that does not need a calibration also serves an uncalibrated camera."""
    if info is None:
        return None
    if not (needed or any(info["k"])):
        log.warning(UNCALIBRATED)
        return None
    lists = {key: tuple(info[key]) for key in ("k", "d", "r", "p", "binning", "roi")}
    camera = Calibration(info["width"], info["height"], model=info["model"], **lists)
    warn_if_doubtful(camera, "CameraInfo")
    return camera
