"""What cloud stages share: how their work is spread, and how a filter's result is made from its marks."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from accel_ros.errors import InputError, suggest
from accel_ros.formats.cloud_message import fields_of
from accel_ros.pipeline.language.ports import Cloud, Variable, Work, made_by

log = logging.getLogger(__name__)
KERNELS = "accel_ros/cloud"
BLOCK = 64  # cloud.cl's
SCAN_ITEMS = 256  # cloud.cl's
LARGEST = 3e38  # of a float32
SHARES_PER_CORE = 32  # enough to balance a cloud whose points are not all alike
GATHERERS_PER_CORE = 2  # few, since each counts the marks before its share


def launch(work: Work, entry: str, items: int, *arguments: Any, kernels: str = KERNELS) -> None:
    """Launches a kernel that loops with EACH. A GPU gets a work-item for each of `items`, and a CPU a few."""
    group = 1
    if work.limits.schedule == "cpu":
        items = min(items, SHARES_PER_CORE * work.device.compute_units)
    else:
        group = work.group_size(kernels, entry, 128)
    work.launch(kernels, entry, *arguments, global_size=items + -items % group, local_size=group)


def each_point(work: Work, entry: str, cloud: Cloud, *arguments: Any, kernels: str = KERNELS) -> None:
    """Launches a kernel whose first arguments are a cloud, its layout and its count."""
    launch(work, entry, cloud.capacity, *described(work, cloud), *arguments, kernels=kernels)


def described(work: Work, cloud: Cloud) -> tuple[Cloud, tuple[int, ...], Variable]:
    layout = (*(cloud.offset(axis) for axis in "xyz"), cloud.point.itemsize)
    return cloud, layout, work.count(cloud)


def filtered(
    cloud: Cloud, mark: Callable[[Work, Variable], None], keep_organized: bool, also: Variable | None = None
) -> Cloud:
    """The points that `mark` sets to 1 in its array. With `keep_organized`, the others stay as NaN.

    `also` is a second input that `mark` reads.
    """
    result = cloud.like() if keep_organized else Cloud.unorganised(cloud.point, cloud.capacity)

    def record(work: Work) -> None:
        kept = work.scratch(cloud.capacity, np.uint8)
        mark(work, kept)
        if keep_organized:
            each_point(work, "blank", cloud, kept, result)
        elif work.limits.schedule == "cpu":
            _gather(work, cloud, kept, result)
        else:
            _scatter(work, cloud, kept, result)

    return made_by(record, filter(None, (cloud, also)), result)


def _gather(work: Work, cloud: Cloud, kept: Variable, result: Cloud) -> None:
    items = GATHERERS_PER_CORE * work.device.compute_units
    launch(work, "gather", items, *described(work, cloud), kept, result.count, result)


def _scatter(work: Work, cloud: Cloud, kept: Variable, result: Cloud) -> None:
    blocks = -(-cloud.capacity // BLOCK)
    starts = work.scratch(blocks, np.int32)
    launch(work, "rank", blocks, kept, work.count(cloud), starts)
    accumulate(work, cloud, BLOCK, starts, result)
    each_point(work, "scatter", cloud, kept, starts, result)


def accumulate(work: Work, cloud: Cloud, block_size: int, totals: Variable, result: Cloud) -> None:
    """Turns the total of each of `cloud`'s blocks into its start in `result`, and writes that one's count."""
    items = 1
    if work.limits.schedule == "gpu":
        items = work.group_size(KERNELS, "accumulate", SCAN_ITEMS)
    arguments = (totals, work.count(cloud), block_size, result.count)
    work.launch(KERNELS, "accumulate", *arguments, global_size=items, local_size=items)


def field_place(point: np.dtype, name: str) -> tuple[int, int]:
    """A field's offset and PointField type."""
    fields = {field.name: (field.offset, field.datatype) for field in fields_of(point)}
    if name not in fields:
        raise InputError(f'the cloud has no field "{name}" to filter by{suggest(name, fields)}')
    return fields[name]


def field_range(point: np.dtype, name: str, low: float, high: float) -> tuple[tuple[int, int], np.ndarray]:
    """A field's place and its limits. Kernels compare them as float32, which would blur a date by minutes."""
    place = field_place(point, name)
    for limit in (low, high):
        if point[name].itemsize == 8 and 1 << 24 < abs(limit) < LARGEST:
            log.warning(f'the 64-bit field "{name}" is compared as float32, which is coarse at {limit:g}')
    return place, bounded(low, high)


def bounded(*limits: float) -> np.ndarray:
    """Limits that a float32 can hold."""
    return np.clip(limits, -LARGEST, LARGEST)
