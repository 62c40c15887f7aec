"""Canny's edges, with OpenCV's arithmetic. All but the hysteresis, in canny.cl, is one fused kernel."""

import math
from functools import reduce
from typing import Annotated, Literal

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import Plane, argument, maximum, stage, where
from accel_ros.pipeline.language.expr import Expr, high_product, within
from accel_ros.pipeline.language.plane import Neighbours
from accel_ros.pipeline.language.ports import Work, made_by
from accel_ros.stages.options import between, doubt_mixing, require_whole_pixels

KERNELS = "accel_ros/canny"
MAX_SLOPE = 4 * 255
TAN_22_5 = 27146  # in 16 bits
# The marks are as in canny.cl. A seed is a weak pixel beside a strong one.
WEAK = 1
STRONG = 0x80
SEED = 0x82
Norm = Literal["l1", "l2"]
Threshold = Annotated[float, between(0, 1e6)]


@stage
def canny(image: Plane, *, low: Threshold, high: Threshold, norm: Norm = "l1") -> Plane:
    """As OpenCV's Canny: 255 on ridges of the gradient that are over `low` and lead to one over `high`."""
    require_whole_pixels(image, "find edges in")
    if image.dtype != np.uint8:
        raise InputError(f"takes 8 bits, not {image.format.encoding}; put `{{op: convert, to: mono8}}` first")
    doubt_mixing(image, "filtering")
    across, down = _gradient(image, norm)
    ridges = _ridges(across, down, norm, *sorted((low, high)))
    marks = ridges.stencil(_with_seeds, "constant")
    edges = Plane(Format.image(image.format.width, image.format.height, "mono8"), camera=image.camera)

    def record(work: Work) -> None:
        hysteresis = flood if work.limits.schedule == "cpu" else forest
        hysteresis(marks, edges, work)

    return made_by(record, [marks], edges)


def _gradient(image: Plane, norm: Norm) -> tuple[Plane, Plane]:
    """Sobel's slopes across and down, in the first channel where they are steepest."""

    def slope(at: Neighbours) -> Expr:
        return (at(1, -1) - at(-1, -1)) + (at(1, 0) - at(-1, 0)) * 2 + (at(1, 1) - at(-1, 1))

    across = image.stencil(slope, "replicate", np.int16)
    down = image.stencil(lambda at: slope(lambda dx, dy: at(dy, dx)), "replicate", np.int16)
    if image.channels == 1:
        return across, down
    (dx, dy), *others = zip(_slopes(across), _slopes(down), strict=True)
    for other_dx, other_dy in others:
        is_steeper = _size(other_dx, other_dy, norm) > _size(dx, dy, norm)
        dx = where(is_steeper, other_dx, dx)
        dy = where(is_steeper, other_dy, dy)
    return image.with_pixels(dx, "16SC1"), image.with_pixels(dy, "16SC1")


def _slopes(plane: Plane) -> list[Expr]:
    return [within(value, -MAX_SLOPE, MAX_SLOPE) for value in plane.pixel()]


def _size(dx: Expr, dy: Expr, norm: Norm) -> Expr:
    """For l2 this is the square of the size."""
    return abs(dx) + abs(dy) if norm == "l1" else dx * dx + dy * dy


def _ridges(across: Plane, down: Plane, norm: Norm, low: float, high: float) -> Plane:
    """Marks the pixels whose gradient is larger than that of both neighbours in its direction."""
    (dx,) = _slopes(across)
    (dy,) = _slopes(down)
    sizes = across.with_pixels(_size(dx, dy, norm), "16SC1" if norm == "l1" else "32FC1")
    run = abs(dx)
    rise = abs(dy)
    shallow = high_product(run, TAN_22_5)

    def neighbour(step: int) -> Expr:
        def at(x: int, y: int) -> Expr:
            return sizes.pixel(x * step, y * step, "constant")[0]

        diagonal = where(where(dx < 0, -dy, dy) < 0, at(-1, 1), at(1, 1))
        return where(rise <= shallow, at(1, 0), where(rise > shallow + run * 2, at(0, 1), diagonal))

    def limit(threshold: float) -> Expr:
        if norm == "l1":
            return argument(min(math.floor(threshold), 2 * MAX_SLOPE), 2 * MAX_SLOPE)
        return argument(float(math.floor(threshold**2)))

    size = sizes.channel(0)
    is_diagonal = (rise > shallow) & (rise <= shallow + run * 2)
    # Of two equal neighbours in a row or a column, the first is the ridge.
    beats_next = (size > neighbour(1)) | (~is_diagonal & (size >= neighbour(1)))
    is_ridge = (size > maximum(neighbour(-1), limit(low))) & beats_next
    return sizes.with_pixels(where(is_ridge, where(size > limit(high), STRONG, WEAK), 0), "mono8")


def _with_seeds(at: Neighbours) -> Expr:
    strongest = reduce(maximum, (at(dx, dy) for dx in (-1, 0, 1) for dy in (-1, 0, 1)))
    return where((at(0, 0) == WEAK) & (strongest >= STRONG), SEED, at(0, 0))


def flood(marks: Plane, edges: Plane, work: Work) -> None:
    height, width = marks.format.shape
    bands = min(2 * work.device.compute_units, height)
    arguments = (marks, width, height, bands, work.scratch(width * height, np.int32), edges)
    work.launch(KERNELS, "flood_band", *arguments, global_size=bands, local_size=1)
    work.launch(KERNELS, "flood_seams", *arguments, global_size=1)


def forest(marks: Plane, edges: Plane, work: Work) -> None:
    height, width = marks.format.shape
    pixels = width * height
    parents = work.scratch(pixels + 1, np.int32)
    items = pixels + -pixels % 256  # so that the driver can pick a large work-group
    work.launch(KERNELS, "plant", marks, pixels, parents, global_size=items)
    work.launch(KERNELS, "join", marks, width, pixels, parents, global_size=items)
    work.launch(KERNELS, "write_edges", marks, pixels, parents, edges, global_size=items)
