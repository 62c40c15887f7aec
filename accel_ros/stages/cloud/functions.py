"""The cloud stages as functions of a cloud on the device. Each runs a pipeline of that one stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from accel_ros.formats.cloud import measured
from accel_ros.geometry.pose import rigid
from accel_ros.pipeline import CompiledPipeline, Pipeline
from accel_ros.runtime import DeviceArray, Runtime
from accel_ros.runtime.cloud import DeviceCloud
from accel_ros.stages.cloud.crop import box_of

KEPT_PIPELINES = 32  # for each runtime


@dataclass(frozen=True)
class Limits:
    """Admits the points whose `field` is from `low` to `high`, or with `negative` those where it is not."""

    field: str
    low: float
    high: float
    negative: bool = False


def voxel_grid(
    cloud: DeviceCloud, leaf: float | Sequence[float], *, min_points: int = 1, limits: Limits | None = None
) -> DeviceCloud:
    """A point for each voxel that holds `min_points`. `leaf` is the voxel's side, or its three sides."""
    options: dict[str, Any] = {"leaf_size": _numbers(leaf), "min_points": int(min_points)}
    if limits is not None:
        options["field"] = limits.field
        options["field_min"] = float(limits.low)
        options["field_max"] = float(limits.high)
        options["negative"] = bool(limits.negative)
    return apply("voxel_grid", cloud, **options)


def crop_box(
    cloud: DeviceCloud,
    low: Sequence[float],
    high: Sequence[float],
    *,
    negative: bool = False,
    keep_organized: bool = False,
) -> DeviceCloud:
    """The points between two corners, or with `negative` the others. `keep_organized` leaves NaNs."""
    corners = cloud.runtime.borrow(box_of(low, high))
    return apply("crop_box", cloud, corners, negative=bool(negative), keep_organized=bool(keep_organized))


def transform(cloud: DeviceCloud, pose: Any) -> DeviceCloud:
    """Applies the 4 x 4 rigid transform `pose` to positions and normals."""
    matrix = rigid([pose], "transform")[0].astype(np.float32)
    return apply("transform", cloud, cloud.runtime.borrow(matrix))


def downsample(runtime: Runtime, points: np.ndarray, leaf: float) -> np.ndarray:
    """`voxel_grid` for N x 3 positions on the host. Float64 keeps its accuracy far from the origin."""
    points = measured(points)
    shift = np.zeros(3)
    if len(points):
        middle = np.median(points[:: len(points) // 100 + 1], axis=0)
        if np.abs(middle).max() > 1000:
            shift = leaf * np.round(middle / leaf)
    if not shift.any():
        return voxel_grid(DeviceCloud.upload(runtime, points), leaf).positions().download()
    return voxel_grid(DeviceCloud.upload(runtime, points - shift), leaf).positions().download() + shift


def apply(op: str, cloud: DeviceCloud, *more: DeviceArray, **options: Any) -> Any:
    """Runs the stage `op` on a cloud, and perhaps on further clouds or tensors. Options must be hashable."""
    runtime = cloud.runtime
    if apply not in runtime.cache:
        runtime.cache[apply] = lru_cache(KEPT_PIPELINES)(partial(_compile, runtime))
    types = tuple("cloud" if isinstance(each, DeviceCloud) else "tensor" for each in (cloud, *more))
    return runtime.cache[apply](op, types, **options).on_device(cloud, *more)[op]


def _compile(runtime: Runtime, op: str, types: tuple[str, ...], **options: Any) -> CompiledPipeline:
    inputs = [{"name": f"input_{number}", "type": type} for number, type in enumerate(types)]
    stage = {"op": op, "from": [each["name"] for each in inputs], **options}
    return Pipeline.of([stage], inputs=inputs).compile(runtime)


def _numbers(given: Any) -> tuple[float, ...]:
    return tuple(np.ravel(given).tolist())
