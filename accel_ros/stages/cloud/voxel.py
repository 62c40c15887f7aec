"""Thins a cloud to one point a voxel."""

from typing import Annotated

import numpy as np

from accel_ros.declarations.document import Value
from accel_ros.errors import InputError
from accel_ros.formats.cloud_message import DATATYPES, fields_of
from accel_ros.pipeline import stage
from accel_ros.pipeline.language.ports import Cloud, Work, counter, made_by
from accel_ros.stages.cloud.selection import (
    LARGEST,
    accumulate,
    bounded,
    described,
    each_point,
    field_range,
    launch,
)

# voxel.h's structs
_PART = np.dtype(
    [("voxel", "f4", 3), *((name, "i4") for name in ("first", "points", "next", "slot", "head"))]
)
_SUM = np.dtype([("origin", "f4", 4), ("differences", "f4", 4), ("finite", "i4", 4)])
# A block has 2^this points. A CPU's spans several rows of a depth image, and a GPU needs many blocks.
_SHIFTS = {"cpu": 12, "gpu": 5}


def _leaf(value: Value) -> tuple[float, ...]:
    sides = tuple(item.number() for item in value.one_or_more())
    if len(sides) not in (1, 3) or not all(1e-6 <= side <= 1e6 for side in sides):
        raise value.error(
            f"the leaf size must be one or three lengths from 1e-06 to 1e+06, not {value.plain()}"
        )
    return sides


@stage(makes=("cloud",))
def voxel_grid(
    cloud: Cloud,
    *,
    leaf_size: Annotated[tuple[float, ...], _leaf],
    min_points: int = 1,
    field: str | None = None,
    field_min: float = -LARGEST,
    field_max: float = LARGEST,
    negative: bool = False,
) -> Cloud:
    """A point for each voxel that holds `min_points`, in the order of the voxels' first points.

    Float32 fields and colours are averaged. Others, such as a ring or a label, are the first point's. With a
    `field`, only the points whose value of it is in the range take part, or with `negative` the others.
    """
    if field is not None:
        limits = (*field_range(cloud.point, field, field_min, field_max), int(negative))
    elif (field_min, field_max, negative) == (-LARGEST, LARGEST, False):
        limits = ((-1, 0), bounded(0, 0), 0)
    else:
        raise InputError("`field_min`, `field_max` and `negative` need a `field`")
    per_metre = np.ones(3, np.float32) / np.asarray(leaf_size, np.float32)  # rounded as in PCL
    rows = _channels(cloud.point)
    capacity = cloud.capacity
    result = Cloud.unorganised(cloud.point, capacity)

    def record(work: Work) -> None:
        shift = _SHIFTS[work.limits.schedule]
        blocks = -(-capacity >> shift)
        count = work.count(cloud)
        lengths = work.scratch(blocks, np.int32)
        parts = (shift, work.scratch(capacity, _PART), lengths)
        sums = (work.table(rows), len(rows), work.scratch((capacity, len(rows)), _SUM))
        starts = work.scratch(blocks, np.int32)
        heads = work.scratch(2 * capacity, np.int32)
        arguments = (*described(work, cloud), *parts, per_metre, *limits, *sums)
        if work.limits.schedule == "cpu":
            launch(work, "find_parts_in_batches", blocks, *arguments)
            most_parts = counter()
            launch(work, "fit_table", blocks, count, shift, lengths, most_parts, heads)
        else:
            launch(work, "find_parts", blocks, *arguments)
            most_parts = count
            work.zero(heads)
        launch(work, "link_parts", capacity, count, *parts, most_parts, heads)
        launch(work, "mark_voxels", capacity, count, *parts, heads, min_points)
        launch(work, "rank_voxels", blocks, count, *parts, starts)
        accumulate(work, cloud, 1 << shift, starts, result)
        each_point(work, "average", cloud, *parts, *sums, starts, result)

    return made_by(record, (cloud,), result)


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
