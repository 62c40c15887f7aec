"""Thins a cloud to one point a voxel."""

from typing import Annotated, Any

import numpy as np

from accel_ros.declarations.document import Value
from accel_ros.errors import InputError, suggest
from accel_ros.formats.cloud_message import DATATYPES, fields_of
from accel_ros.pipeline import stage
from accel_ros.pipeline.language.ports import Cloud, Work, made_by
from accel_ros.stages.cloud.selection import each_point, launch, pack

LARGEST = 3e38  # of a float32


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
    limits = (
        field_place(cloud.point, field),
        np.clip((field_min, field_max), -LARGEST, LARGEST),
        int(negative),
    )
    per_metre = np.ones(3, np.float32) / np.asarray(leaf_size, np.float32)  # rounded as in PCL
    channels = _channels(cloud.point)
    capacity = cloud.capacity
    result = Cloud.unorganised(cloud.point, capacity)

    def record(work: Work) -> None:
        count = work.count(cloud)
        cells = work.scratch((capacity, 4), np.float32)
        kept = work.scratch(capacity, np.int32)
        slot_of = work.scratch(capacity, np.int32)
        following = work.scratch(capacity, np.int32)
        heads = work.scratch(2 * capacity, np.int32)
        each_point(work, "locate", cloud, per_metre, *limits, cells, kept, heads)
        launch(work, "link", capacity, cells, count, heads, slot_of, following)
        launch(work, "mark_voxels", capacity, heads, slot_of, following, count, min_points, kept)
        pack(
            work,
            cloud,
            kept,
            result,
            "average",
            heads,
            slot_of,
            following,
            work.table(channels),
            len(channels),
        )

    return made_by(record, (cloud,), result)


def field_place(point: np.dtype, name: str | None) -> tuple[int, int]:
    """A field's offset and PointField type. For no field, the offset is negative."""
    if name is None:
        return (-1, 0)
    fields: dict[str, Any] = {field.name: (field.offset, field.datatype) for field in fields_of(point)}
    if name not in fields:
        raise InputError(f'the cloud has no field "{name}" to filter by{suggest(name, fields)}')
    return fields[name]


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
