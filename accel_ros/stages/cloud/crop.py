"""Keeps the points in a box, or in a range of one field."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from accel_ros.declarations.document import Value
from accel_ros.errors import InputError
from accel_ros.pipeline import stage
from accel_ros.pipeline.language.ports import Cloud, Tensor, Variable, Work
from accel_ros.stages.cloud.selection import LARGEST, bounded, each_point, field_range, filtered


def _corner(value: Value) -> tuple[float, ...]:
    corner = tuple(item.number() for item in value.items())
    if len(corner) != 3:
        raise value.error(f'"{value.key}" is a corner of the box: [x, y, z]')
    return corner


Corner = Annotated[tuple[float, ...], _corner]


@stage(makes=("cloud",))
def crop_box(
    cloud: Cloud,
    corners: Tensor | None = None,
    *,
    min: Corner | None = None,
    max: Corner | None = None,
    negative: bool = False,
    keep_organized: bool = False,
) -> Cloud:
    """The box includes its faces. `negative` keeps what is outside it; `keep_organized` leaves NaNs.

    In place of `min` and `max`, a second input may bring the two corners for each frame.
    """
    if corners is None:
        if min is None or max is None:
            raise InputError("give the box's corners, `min` and `max`")
        fixed = box_of(min, max)
    elif min or max or (corners.format.shape, corners.dtype) != ((2, 3), np.float32):
        raise InputError(f"a second input replaces `min` and `max`, and is 2x3 float32, not {corners.format}")

    def mark(work: Work, kept: Variable) -> None:
        entry = "mark_box_in_batches" if work.limits.schedule == "cpu" else "mark_box"
        each_point(work, entry, cloud, corners or work.table(fixed), int(negative), kept)

    return filtered(cloud, mark, keep_organized, corners)


@stage(makes=("cloud",))
def pass_through(
    cloud: Cloud,
    *,
    field: str = "z",
    min: float = -LARGEST,
    max: float = LARGEST,
    negative: bool = False,
    keep_organized: bool = False,
) -> Cloud:
    """Keeps the points whose `field` is from `min` to `max`, or with `negative` those where it is not."""
    if not min <= max:
        raise InputError(f"the range is empty: {field} runs from {min:g} to {max:g}")
    place, limits = field_range(cloud.point, field, min, max)

    def mark(work: Work, kept: Variable) -> None:
        each_point(work, "mark_range", cloud, place, limits, int(negative), kept)

    return filtered(cloud, mark, keep_organized)


def box_of(low: Sequence[float], high: Sequence[float]) -> np.ndarray:
    """The corners as the kernel takes them."""
    if np.shape(low) != (3,) or np.shape(high) != (3,):
        raise InputError(f"a box's corners must each be three numbers, not {low} and {high}")
    for axis, start, end in zip("xyz", low, high, strict=True):
        if not start <= end:
            raise InputError(f"the box is empty: {axis} runs from {start:g} to {end:g}")
    return bounded(*low, *high).astype(np.float32).reshape(2, 3)
