"""What the stages around a model share: how around.cl's kernels are launched, and their common inputs."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry.placement import Size
from accel_ros.pipeline.language.ports import Tensor, Variable, Work

KERNEL = "accel_ros/tensor_around"
CELL = 16  # pixels between the places of a grid, as in around.cl
_TYPES = {"uint8": 0, "bool": 0, "float16": 1, "float32": 2, "int8": 3, "int32": 4, "int64": 5}


def launch_over(work: Work, entry: str, count: int, *arguments: Any) -> None:
    """A kernel whose first argument is `count`. A CPU's work-items take long runs, and a GPU's one each."""
    if work.limits.schedule == "cpu":
        group = 1
        items = 2 * work.device.compute_units
    else:
        group = work.group_size(KERNEL, entry, 128)
        items = count + -count % group
    work.launch(KERNEL, entry, count, *arguments, global_size=items, local_size=group)


def type_number(variable: Variable) -> int:
    """As around.cl numbers them."""
    if variable.dtype.name not in _TYPES:
        raise InputError(f"cannot read a tensor of {variable.dtype}; it takes {', '.join(_TYPES)}")
    return _TYPES[variable.dtype.name]


def as_floats(work: Work, tensor: Tensor) -> Variable:
    if tensor.dtype == np.float32:
        return tensor
    floats = work.scratch(tensor.format.shape, np.float32)
    count = math.prod(tensor.format.shape)
    launch_over(work, "to_floats", count, tensor.view(np.uint8), type_number(tensor), floats)
    return floats


def grid_size(size: Size) -> Size:
    """How many corners there are across and down, of the cells that cover an image."""
    width, height = size
    return math.ceil(width / CELL) + 1, math.ceil(height / CELL) + 1


def grid(size: Size, move: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """`move` at the corners of the cells that cover an image.

    The grid starts at the image's outer corner. Kernels interpolate in it, which is exact for an affine move.
    """
    across, down = grid_size(size)
    corners = np.stack(np.meshgrid(np.arange(across), np.arange(down)), axis=-1) * CELL
    with np.errstate(all="ignore"):
        return move(corners - 0.5).astype(np.float32)


def sized_grids(work: Work, grids: Sequence[tuple[Size, np.ndarray]]) -> Variable:
    """One table of floats, in which each grid follows an image's width and height. A width of 0 ends it."""
    parts = [np.ravel(part) for size_and_grid in grids for part in size_and_grid]
    return work.table(np.concatenate([*parts, [0, 0]]).astype(np.float32))
