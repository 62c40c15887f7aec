"""What cloud stages share: a launch for each point, and packing the points that a filter keeps."""

from typing import Any

import numpy as np

from accel_ros.pipeline.language.ports import Cloud, Variable, Work

KERNELS = "accel_ros/cloud"
BLOCK = 64  # cloud.cl's
SCAN_ITEMS = 256  # cloud.cl's


def launch(work: Work, entry: str, items: int, *arguments: Any, kernels: str = KERNELS) -> None:
    """A work-item for each of `items`, and perhaps some more."""
    group = work.group_size(kernels, entry, 256)
    work.launch(kernels, entry, *arguments, global_size=items + -items % group, local_size=group)


def each_point(work: Work, entry: str, cloud: Cloud, *arguments: Any, kernels: str = KERNELS) -> None:
    """Launches a kernel whose first arguments are a cloud, its layout and its count."""
    layout = (*(cloud.offset(axis) for axis in "xyz"), cloud.point.itemsize)
    launch(work, entry, cloud.capacity, cloud, layout, work.count(cloud), *arguments, kernels=kernels)


def pack(
    work: Work, cloud: Cloud, kept: Variable, result: Cloud, entry: str = "gather", *arguments: Any
) -> None:
    """Numbers the points that are marked in `kept`, and has `entry` write a point for each, in order."""
    blocks = -(-cloud.capacity // BLOCK)
    starts = work.scratch(blocks, np.int32)
    count = work.count(cloud)
    launch(work, "rank", blocks, kept, count, starts)
    items = work.group_size(KERNELS, "accumulate", SCAN_ITEMS if work.limits.schedule == "gpu" else 1)
    work.launch(KERNELS, "accumulate", starts, count, result.count, global_size=items, local_size=items)
    each_point(work, entry, cloud, kept, starts, *arguments, result)
