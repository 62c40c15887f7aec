"""Thins a cloud to one point a voxel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from accel_ros.errors import InputError, suggest
from accel_ros.formats.cloud import measured
from accel_ros.formats.cloud_message import DATATYPES, fields_of
from accel_ros.runtime import Runtime
from accel_ros.stages.cloud.array import DeviceCloud, launch
from accel_ros.stages.cloud.selection import pack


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
    """A point for each voxel that holds `min_points`, in the order of the voxels' first points.

    Float32 fields and colours are averaged. Others, such as a ring or a label, are the first point's.
    """
    if np.shape(leaf) not in ((), (3,)) or not all(1e-6 <= side <= 1e6 for side in np.ravel(leaf)):
        raise InputError(f"the leaf size must be one or three lengths from 1e-06 to 1e+06, not {leaf}")
    runtime, count = cloud.runtime, cloud.size
    cells = runtime.empty((count, 4), np.float32)
    kept, slot_of, following = (runtime.empty(count, np.int32) for _ in range(3))
    heads = runtime.zeros(2 * count, np.int32)
    per_metre = np.ones(3, np.float32) / np.asarray(leaf, np.float32)  # rounded as in PCL
    cloud.launch("locate", per_metre, *_filter(cloud.dtype, limits), cells, kept)
    launch(runtime, "link", count, cells, count, heads, heads.size, slot_of, following)
    launch(runtime, "mark_voxels", count, heads, slot_of, following, count, min_points, kept)
    channels = _channels(cloud.dtype)
    return pack(cloud, kept, "average", heads, slot_of, following, runtime.borrow(channels), len(channels))


def downsample(runtime: Runtime, points: np.ndarray, leaf: float) -> np.ndarray:
    """`voxel_grid` for N x 3 positions on the host. Float64 keeps its accuracy far from the origin."""
    points = measured(points)
    middle = np.median(points[:: len(points) // 100 + 1], axis=0) if len(points) else np.zeros(3)
    shift = leaf * np.round(middle / leaf) if np.abs(middle).max() > 1000 else 0
    return voxel_grid(DeviceCloud.upload(runtime, points - shift), leaf).positions().download() + shift


def _filter(point: np.dtype, limits: Limits | None) -> tuple[tuple[int, int], tuple[float, float], int]:
    if limits is None:
        return (-1, 0), (0, 0), 0
    fields = {field.name: (field.offset, field.datatype) for field in fields_of(point)}
    if limits.field not in fields:
        raise InputError(
            f'the cloud has no field "{limits.field}" to filter by{suggest(limits.field, fields)}'
        )
    low, high = np.clip((limits.low, limits.high), -3e38, 3e38)
    return fields[limits.field], (low, high), int(limits.negative)


@lru_cache(maxsize=16)
def _channels(point: np.dtype) -> np.ndarray:
    """What to average, in rows of four offsets and their type. A short row repeats its last offset."""
    rows: list[list[int]] = []
    floats: list[int] = []
    for field in fields_of(point):
        if field.name in ("rgb", "rgba") and point[field.name].itemsize == 4:
            rows.append([*range(field.offset, field.offset + 4), DATATYPES["u1"]])
        elif field.datatype == DATATYPES["f4"]:
            floats += range(field.offset, field.offset + 4 * field.count, 4)
    floats += floats[-1:] * (-len(floats) % 4)
    rows += [[*floats[start : start + 4], DATATYPES["f4"]] for start in range(0, len(floats), 4)]
    return np.array(rows, np.int32)
