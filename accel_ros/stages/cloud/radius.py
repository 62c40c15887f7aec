"""Removes the points that have few neighbours."""

from typing import Annotated

import numpy as np

from accel_ros.pipeline import stage
from accel_ros.pipeline.language.ports import Cloud, Variable, Work
from accel_ros.stages.cloud.selection import each_point, filtered, launch
from accel_ros.stages.options import between, whole

_KERNELS = "accel_ros/cloud_radius"
_CELL = 2.1  # radii
_ENTRY = np.dtype([("position", "f4", 3), ("next", "i4")])


@stage(makes=("cloud",))
def radius_outliers(
    cloud: Cloud,
    *,
    radius: Annotated[float, between(1e-6, 1e6)] = 0.1,
    min_neighbours: Annotated[int, whole(0, 10_000)] = 5,
    negative: bool = False,
    keep_organized: bool = False,
) -> Cloud:
    """Keeps the points that have at least `min_neighbours` others within `radius` metres."""
    per_metre = 1 / (_CELL * radius)

    def mark(work: Work, kept: Variable) -> None:
        heads = work.scratch(cloud.capacity, np.int32)
        entries = work.scratch(cloud.capacity, _ENTRY)
        if work.limits.schedule == "cpu":
            launch(work, "clear_slots", cloud.capacity, work.count(cloud), heads, kernels=_KERNELS)
        else:
            work.zero(heads)
        each_point(work, "file_points", cloud, per_metre, heads, entries, kernels=_KERNELS)
        rule = (per_metre, radius, min_neighbours, int(negative))
        each_point(work, "mark_neighbours", cloud, *rule, heads, entries, kept, kernels=_KERNELS)

    return filtered(cloud, mark, keep_organized)
