"""The kernels of a declared pipeline, generated with no device at hand, for the builder."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from accel_ros.declarations.firmware import Limits
from accel_ros.errors import InputError
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline.fusion import planner
from accel_ros.pipeline.language.trace import trace
from accel_ros.pipeline.pipeline import Pipeline

SIZE = (1920, 1080)  # sizes are arguments; only a resize's ratio shapes the source


def sources(path: Path, encodings: Sequence[str], limits: Limits) -> dict[str, str]:
    """Each distinct kernel by a name. An entry of `encodings` is what `formats` reads."""
    pipeline = Pipeline.load(path)
    found: dict[str, str] = {}
    for entry in encodings:
        inputs = formats(entry, len(pipeline.inputs))
        traced = trace(pipeline.graph, inputs, nominal_camera(inputs[0]) if pipeline.needs_camera else None)
        for group in planner.plan(traced, defaultdict(lambda: limits)):
            code = planner.generate(group, limits)
            if code and code.source not in found.values():
                found[f"{'_'.join(format.encoding for format in inputs)}_{len(found)}"] = code.source
    return found


def formats(text: str, count: int) -> tuple[Format, ...]:
    """`rgb8` or `640x480:rgb8` for every input, or one of those for each, joined by `+`."""
    parts = text.split("+") if "+" in text else [text] * count
    found = []
    for part in parts:
        size, _, encoding = part.strip().rpartition(":")
        width, _, height = size.lower().partition("x")
        if (size and not (width.isdecimal() and height.isdecimal())) or re.fullmatch(r"\d+x\d+", encoding):
            raise InputError(f'"{part}" is no image format; write it like 1920x1080:rgb8')
        found.append(Format.image(*((int(width), int(height)) if size else SIZE), encoding))
    return tuple(found)


def nominal_camera(format: Format) -> Calibration:
    """A mildly distorted lens. A calibration fills tables and arguments, and leaves the source as it is."""
    width, height = format.width, format.height
    k = (width, 0, width / 2, 0, width, height / 2, 0, 0, 1)
    return Calibration(width, height, k, (-0.2, 0.05, 0.0, 0.0, 0.0))
