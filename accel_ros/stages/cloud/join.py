"""Joins clouds."""

from typing import Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry.points import MAX_POINTS
from accel_ros.pipeline import stage
from accel_ros.pipeline.language.ports import Cloud, Work, counter, made_by
from accel_ros.stages.cloud.selection import each_point


@stage(makes=("cloud",))
def concatenate(cloud: Cloud, *more: Cloud) -> Cloud:
    """The points of each cloud in turn. A point gets zeros for the fields that only other clouds have."""
    clouds = (cloud, *more)
    frames = {each.frame for each in clouds if each.frame}
    if len(frames) > 1:
        raise InputError(f"the clouds are in different frames: {', '.join(sorted(frames))}")
    capacity = sum(each.capacity for each in clouds)
    if capacity > MAX_POINTS:
        raise InputError(f"the clouds may hold {capacity} points together; the limit is {MAX_POINTS}")
    point = _joined_type([each.point for each in clouds])
    result = Cloud.unorganised(point, capacity)
    result.frame = next(iter(frames), None)

    def record(work: Work) -> None:
        before = work.table(np.zeros(1, np.int32))
        for remaining, each in zip(reversed(range(len(clouds))), clouds, strict=True):
            after = counter() if remaining else result.count
            assert after is not None
            sources = work.table(_sources(each.point, point))
            each_point(
                work, "append", each, sources, point.itemsize, int(each.point == point), before, after, result
            )
            before = after

    return made_by(record, clouds, result)


def _joined_type(points: list[np.dtype]) -> np.dtype:
    if all(point == points[0] for point in points):
        return points[0]
    fields: dict[str, np.dtype] = {}
    for point in points:
        for name in point.names or ():
            if fields.setdefault(name, point[name]) != point[name]:
                raise InputError(
                    f'the field "{name}" is {fields[name]} in one cloud, and {point[name]} in another'
                )
    return np.dtype(list(fields.items()), align=True)


def _sources(source: np.dtype, target: np.dtype) -> np.ndarray:
    """For each byte of a `target` point, its offset in a `source` point, or -1."""
    offsets = np.full(target.itemsize, -1, np.int32)
    places: Any = target.fields
    for name, (field, offset, *_) in (source.fields or {}).items():
        start = places[name][1]
        offsets[start : start + field.itemsize] = range(offset, offset + field.itemsize)
    return offsets
