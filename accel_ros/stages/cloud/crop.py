"""Keeps the points in a box."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np

from accel_ros.declarations.document import Value
from accel_ros.errors import InputError
from accel_ros.pipeline import stage
from accel_ros.pipeline.language.ports import Cloud, Work, made_by
from accel_ros.stages.cloud.selection import each_point, pack


def _corner(value: Value) -> tuple[float, ...]:
    corner = tuple(item.number() for item in value.items())
    if len(corner) != 3:
        raise value.error(f'"{value.key}" is a corner of the box: [x, y, z]')
    return corner


Corner = Annotated[tuple[float, ...], _corner]


@stage(makes=("cloud",))
def crop_box(
    cloud: Cloud, *, min: Corner, max: Corner, negative: bool = False, keep_organized: bool = False
) -> Cloud:
    """The box includes its faces. `negative` keeps what is outside it; `keep_organized` leaves NaNs."""
    check_box(min, max)
    result = cloud.like() if keep_organized else Cloud.unorganised(cloud.point, cloud.capacity)

    def record(work: Work) -> None:
        kept = work.scratch(cloud.capacity, np.int32)
        each_point(work, "mark_box", cloud, _as_floats(min), _as_floats(max), int(negative), kept)
        if keep_organized:
            each_point(work, "blank", cloud, kept, result)
        else:
            pack(work, cloud, kept, result)

    return made_by(record, (cloud,), result)


def check_box(low: Sequence[float], high: Sequence[float]) -> None:
    if np.shape(low) != (3,) or np.shape(high) != (3,):
        raise InputError(f"a box's corners must each be three numbers, not {low} and {high}")
    for axis, start, end in zip("xyz", low, high, strict=True):
        if not start <= end:
            raise InputError(f"the box is empty: {axis} runs from {start:g} to {end:g}")


def _as_floats(corner: Sequence[float]) -> list[float]:
    """A bound that float32 cannot hold is no bound."""
    return [bound if abs(bound) < 3e38 else math.copysign(math.inf, bound) for bound in corner]
