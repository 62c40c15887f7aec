"""Laser scans from clouds and from depth images. A scan's `details` are the fields of its message."""

import math
from collections.abc import Callable
from typing import Annotated

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import Plane, stage
from accel_ros.pipeline.language.ports import Cloud, Tensor, Variable, Work, made_by
from accel_ros.stages.cloud.selection import LARGEST, bounded, each_point, launch
from accel_ros.stages.depth.metric import require_depth
from accel_ros.stages.options import between, whole
from accel_ros.stages.units import in_millimetres

_KERNELS = "accel_ros/cloud_scan"
MAX_BINS = 1 << 20
Angle = Annotated[float, between(-100, 100)]


@stage(makes=("scan",))
def laser_scan(
    cloud: Cloud,
    *,
    min_height: float = -LARGEST,
    max_height: float = LARGEST,
    angle_min: Angle = -math.pi,
    angle_max: Angle = math.pi,
    angle_increment: Annotated[float, between(1e-7, 7)] = math.pi / 180,
    range_min: float = 0.0,
    range_max: float = LARGEST,
    empty: float | None = None,
) -> Tensor:
    """The range of the nearest point in each bin of angle. A bin with no point holds `empty`, or else inf."""
    _require_order(min_height=min_height, max_height=max_height)
    span = angle_max - angle_min
    bins = math.ceil(span / angle_increment - 1e-6)  # a whole number stays so, despite rounding
    if not 1 <= bins <= MAX_BINS:
        raise InputError(
            f"angle_min to angle_max by angle_increment makes {bins} bins; 1 to {MAX_BINS} can be"
        )
    angles = (angle_min, span, angle_increment)

    def offer(work: Work, nearest: Variable) -> None:
        limits = (bounded(min_height, max_height), bounded(range_min, range_max))
        each_point(work, "bin_points", cloud, *limits, angles, bins, nearest, kernels=_KERNELS)

    scan = _scan(cloud, offer, bins, math.inf if empty is None else empty)
    scan.details = _details(angle_min, angle_max, angle_increment, range_min, range_max)
    return scan


@stage(needs_camera=True, makes=("scan",))
def depth_to_scan(
    depth: Plane,
    *,
    scan_height: Annotated[int, whole(1)] = 1,
    range_min: float = 0.45,
    range_max: float = 10.0,
    frame: str | None = None,
) -> Tensor:
    """A bin for each column, from the `scan_height` rows around the optical centre. Empty bins are NaN.

    The rightmost column comes first. `frame` only names the scan's frame, whose x axis is the optical axis.
    """
    camera = depth.camera
    format = depth.format
    assert camera is not None
    require_depth(depth)
    if format.width < 2:
        raise InputError(f"depth must be at least 2 pixels wide, not {format}")
    if not scan_height / 2 <= camera.cy <= format.height - scan_height / 2:
        raise InputError(
            f"a scan_height of {scan_height} around row {camera.cy:g} leaves the image, {format}"
        )
    slopes = (np.arange(format.width) - camera.cx) / camera.fx
    angles = -np.arctan(slopes)
    increment = (angles[0] - angles[-1]) / (format.width - 1)
    bins = np.clip((angles - angles[-1]) / increment + 1e-6, 0, format.width - 1).astype(np.int32)
    is_float = format.encoding == "32FC1"
    factors = np.hypot(slopes, 1) * (0.001 if in_millimetres(depth) else 1.0)
    rows = (int(camera.cy - scan_height / 2), scan_height)

    def offer(work: Work, nearest: Variable) -> None:
        image = (depth.view(np.uint8), int(is_float), format.width, rows)
        columns = (work.table(bins), work.table(factors.astype(np.float32)))
        limits = bounded(range_min, range_max)
        launch(work, "bin_columns", format.width, *image, *columns, limits, nearest, kernels=_KERNELS)

    scan = _scan(depth, offer, format.width, math.nan)
    scan.details = _details(angles[-1], angles[0], increment, range_min, range_max)
    scan.frame = frame
    return scan


def _scan(source: Variable, offer: Callable[[Work, Variable], None], bins: int, empty: float) -> Tensor:
    result = Tensor(Format((bins,), np.dtype(np.float32)))
    if math.isfinite(empty):
        empty = float(bounded(empty)[0])

    def record(work: Work) -> None:
        nearest = work.scratch(bins, np.uint32)
        work.zero(nearest)
        offer(work, nearest)
        launch(work, "ranges_of", bins, nearest, bins, empty, result, kernels=_KERNELS)

    return made_by(record, (source,), result)


def _details(
    angle_min: float, angle_max: float, angle_increment: float, range_min: float, range_max: float
) -> dict[str, float]:
    _require_order(range_min=range_min, range_max=range_max)
    names = ("angle_min", "angle_max", "angle_increment", "range_min", "range_max")
    values = bounded(angle_min, angle_max, angle_increment, range_min, range_max)
    return dict(zip(names, values.tolist(), strict=True))


def _require_order(**limits: float) -> None:
    (low_name, low), (high_name, high) = limits.items()
    if not low <= high:
        raise InputError(f"{low_name} is {low:g}, and {high_name} only {high:g}")
