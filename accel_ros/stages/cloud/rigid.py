"""Moves a cloud."""

from typing import Annotated, Any

import numpy as np

from accel_ros.declarations.document import Value
from accel_ros.errors import InputError
from accel_ros.geometry import pose as poses
from accel_ros.pipeline import stage
from accel_ros.pipeline.language.ports import Cloud, Tensor, Work, made_by
from accel_ros.stages.cloud.selection import each_point

_NORMAL = ("normal_x", "normal_y", "normal_z")


def _three(value: Value) -> tuple[float, ...]:
    numbers = tuple(item.number() for item in value.items())
    if len(numbers) != 3 or not np.isfinite(numbers).all():
        raise value.error(f'"{value.key}" is three finite numbers')
    return numbers


def _matrix(value: Value) -> Any:
    return poses.rigid([value.plain()], "matrix")[0]


Three = Annotated[tuple[float, ...], _three]
Matrix = Annotated[Any, _matrix]


@stage(makes=("cloud",))
def transform(
    cloud: Cloud,
    pose: Tensor | None = None,
    *,
    translation: Three | None = None,
    rotation: Three | None = None,
    matrix: Matrix = None,
    frame: str | None = None,
) -> Cloud:
    """Applies a rigid transform to positions and normals. A point that means "no return" stays.

    The transform is a `rotation` (roll, pitch and yaw) and then a `translation`, or a 4 x 4 `matrix`, or a
    second input that holds such a matrix for each frame. `frame` names the frame that it leads to.
    """
    in_parts = translation is not None or rotation is not None
    if in_parts + (matrix is not None) + (pose is not None) != 1:
        raise InputError("give one of: `translation` and `rotation`, a `matrix`, or a second input")
    if pose is not None and (pose.format.shape, pose.dtype) != ((4, 4), np.float32):
        raise InputError(f"the second input must be 4x4 float32, not {pose.format}")
    if in_parts:
        matrix = poses.from_xyz_rpy((*(translation or (0, 0, 0)), *(rotation or (0, 0, 0))))
    fields = cloud.point.names or ()
    has_normals = all(name in fields and cloud.point[name] == "f4" for name in _NORMAL)
    normals = [cloud.offset(name) if has_normals else -1 for name in _NORMAL]
    result = cloud.like()
    result.frame = frame

    def record(work: Work) -> None:
        rows = pose or work.table(matrix.astype(np.float32))
        each_point(work, "transform", cloud, rows, (*normals, 0), result)

    return made_by(record, filter(None, (cloud, pose)), result)
