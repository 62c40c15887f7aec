"""The kernels of a declared pipeline, generated with no device at hand, for the builder."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from accel_ros.declarations.firmware import Limits
from accel_ros.errors import InputError
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format
from accel_ros.geometry.points import POINTS
from accel_ros.pipeline.fusion import planner
from accel_ros.pipeline.language.trace import trace
from accel_ros.pipeline.pipeline import Pipeline
from accel_ros.runtime.cloud import cloud_format

SIZE = (1920, 1080)  # sizes are arguments; only a resize's ratio shapes the source
SCAN = 1 << 17  # the points of a usual lidar scan
BASELINE = 0.1  # metres
DEFAULT_FORMATS = {"image": "rgb8", "cloud": "xyz", "tensor": "4x4:float32"}
_NUMBERS = ("float32", "float16", "int32", "int64", "uint8", "int8")


def sources(path: Path, encodings: Sequence[str], limits: Limits) -> dict[str, str]:
    """Each distinct kernel by a name. An entry of `encodings` is what `formats` reads."""
    pipeline = Pipeline.load(path)
    found: dict[str, str] = {}
    for entry in encodings:
        inputs = formats(entry, len(pipeline.inputs))
        traced = trace(pipeline.graph, inputs, nominal_cameras(pipeline, inputs))
        for group in planner.plan(traced, defaultdict(lambda: limits)):
            code = planner.generate(group, limits)
            if code and code.source not in found.values():
                found[f"{'_'.join(format.encoding for format in inputs)}_{len(found)}"] = code.source
    return found


def formats(text: str, count: int) -> tuple[Format, ...]:
    """One format for every input, or one for each, joined by `+`.

    An image is `rgb8` or `640x480:rgb8`, a cloud `xyz` or `100000:xyzi`, and a tensor `4x4:float32`.
    """
    parts = text.split("+") if "+" in text else [text] * count
    return tuple(_format(part.strip()) for part in parts)


def _format(text: str) -> Format:
    size, _, name = text.rpartition(":")
    if re.fullmatch(r"(\d+(x\d+)*)?", size.lower()) and not re.fullmatch(r"\d+x\d+", name):
        sides = tuple(map(int, re.findall(r"\d+", size)))
        if name in POINTS and len(sides) <= 2:
            width, height = (*(sides or (SCAN,)), 1)[:2]
            return cloud_format((height, width), POINTS[name])
        if name in _NUMBERS and sides:
            return Format(sides, np.dtype(name))
        if len(sides) in (0, 2):
            width, height = sides or SIZE
            return Format.image(width, height, name)
    raise InputError(f'"{text}" is no format; write it like 1920x1080:rgb8, 100000:xyz or 4x4:float32')


def nominal_cameras(pipeline: Pipeline, inputs: Sequence[Format]) -> dict[str, Calibration]:
    """One for each input that needs it. Any after the first is the right camera of a stereo pair."""
    cameras: dict[str, Calibration] = {}
    for name, format in zip(pipeline.inputs, inputs, strict=False):
        if name in pipeline.camera_inputs:
            camera = nominal_camera(format)
            if cameras:
                camera = replace(camera, p=(*camera.p[:3], -camera.fx * BASELINE, *camera.p[4:]))
            cameras[name] = camera
    return cameras


def nominal_camera(format: Format) -> Calibration:
    """A mildly distorted lens. A calibration fills tables and arguments, and leaves the source as it is."""
    width = format.width
    height = format.height
    k = (width, 0, width / 2, 0, width, height / 2, 0, 0, 1)
    return Calibration(width, height, k, (-0.2, 0.05, 0.0, 0.0, 0.0))
