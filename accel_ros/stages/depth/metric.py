"""Depth images: their two units, their holes, and depth from disparity.

As REP 118 has it, 16-bit depth is in millimetres with 0 for a hole, and float depth is in metres with NaN.
"""

import math
from functools import reduce
from typing import Literal

from accel_ros.errors import InputError
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import Plane, as_float, maximum, minimum, stage, where
from accel_ros.pipeline.language.expr import Expr, argument
from accel_ros.pipeline.language.plane import partial_step, step
from accel_ros.stages.options import Real, Window
from accel_ros.stages.units import in_millimetres, keeps_units


def require_depth(depth: Plane) -> None:
    if "delta_d" in depth.details:
        raise InputError("this takes depth, not disparity; put `{op: disparity_to_depth}` first")
    if depth.format.encoding not in ("16UC1", "mono16", "32FC1"):
        raise InputError(f"depth must be 16UC1, mono16 or 32FC1, not {depth.format.encoding}")


def metres(depth: Plane) -> Expr:
    """The depth at each pixel, or NaN for any value that is no positive distance."""
    require_depth(depth)
    value = depth.tap()
    if in_millimetres(depth):
        value = as_float(value) * 0.001
    return where((value > 0) & (value < math.inf), value, math.nan)


@stage
def convert_metric(depth: Plane, *, to: Literal["16UC1", "32FC1"] | None = None) -> Plane:
    """From millimetres to metres or back, unless `to` says which. What 16 bits cannot hold becomes 0."""
    to = to or ("32FC1" if in_millimetres(depth) else "16UC1")
    value = metres(depth)
    if to == "16UC1":
        millimetres = value * 1000
        value = where(millimetres < 65535.5, millimetres, 0)
    return step(Format.image(depth.format.width, depth.format.height, to), [value], depth.camera)


@stage(needs_camera=True, makes=("image",))
def disparity_to_depth(
    disparity: Plane,
    *,
    baseline: Real | None = None,
    focal_length: Real | None = None,
    min_disparity: Real = 0.0,
) -> Plane:
    """32FC1 in metres, with NaN where the disparity is unknown, zero, negative or below `min_disparity`.

    A `disparity` stage with both calibrations supplies the `baseline` (metres) and `focal_length` (pixels).
    """
    assert disparity.camera is not None
    if disparity.format.encoding != "32FC1":
        raise InputError(f"disparity must be 32FC1, in pixels, not {disparity.format.encoding}")
    if baseline is None:
        baseline = disparity.details.get("baseline")
    if baseline is None:
        raise InputError("needs the right camera's calibration (camera_info) as well, or a `baseline`")
    if focal_length is None:
        focal_length = disparity.details.get("focal_length", disparity.camera.fx)
    if baseline <= 0 or focal_length <= 0:
        raise InputError(
            f"the baseline and focal length must be positive, not {baseline:g} and {focal_length:g}"
        )
    value = disparity.tap()
    known = (value > 0) & (value >= argument(float(min_disparity))) & (value < math.inf)
    depth = where(known, argument(float(baseline * focal_length)) / value, math.nan)
    return step(disparity.format, [depth], disparity.camera)


@stage
@keeps_units
def fill_holes(
    depth: Plane, *, size: Window = (5, 5), prefer: Literal["farthest", "nearest"] = "farthest"
) -> Plane:
    """Gives each hole the farthest or the nearest depth in a rectangle around it, if there is any."""
    require_depth(depth)
    beyond = 1 << 16 if depth.dtype == "uint16" else math.inf
    pick, worst = (maximum, 0) if prefer == "farthest" else (minimum, beyond)

    def measured_or(value: Expr, otherwise: Expr | float) -> Expr:
        return where((value > 0) & (value < beyond), value, otherwise)

    across, down = (range(-(side // 2), side - side // 2) for side in size)
    column = reduce(pick, (measured_or(depth.tap(0, dy, border="replicate"), worst) for dy in down))
    columns = partial_step(depth.format, [column])
    found = reduce(pick, (columns.tap(dx, border="replicate") for dx in across))
    return step(depth.format, [measured_or(depth.tap(), measured_or(found, depth.tap()))], depth.camera)
