"""Removes the ground from a cloud whose z axis points up.

The plane around the origin is divided into sectors and rings, and each cell keeps its lowest point in each
layer of height. The nearest bare cells vote for a plane, which must pass at or below the origin: so the
ground is never the ceiling, and a few reflections cannot pull it down. From that plane, each sector follows
the ground outwards, over slopes and kerbs. A surface that comes as a surprise is on probation, and is dropped
if the old ground resumes behind it: it was a low obstacle, a ditch or a reflection.
"""

import math
from typing import Annotated, Any

import numpy as np

from accel_ros.pipeline import stage
from accel_ros.pipeline.language.ports import Cloud, Variable, Work
from accel_ros.stages.cloud.selection import LARGEST, each_point, filtered, launch
from accel_ros.stages.options import Real, between

_KERNELS = "accel_ros/cloud_ground"
# As in ground.cl.
SECTORS = 192
RINGS = 160
LAYERS = 16
SEEDS = 4
PLANES = 256
HIGHEST_GROUND = 0.15  # metres above the origin, which may be the robot's base or its sensor
HEIGHT_ERROR = 0.05  # metres that the plane may miss a given `ground_height` by


@stage(makes=("cloud",))
def remove_ground(
    cloud: Cloud,
    *,
    max_slope: Annotated[float, between(0, 1)] = 0.3,
    max_step: Annotated[float, between(0, 1)] = 0.2,
    thickness: Annotated[float, between(0, 1)] = 0.1,
    ground_height: Real | None = None,
    negative: bool = False,
    keep_organized: bool = False,
) -> Cloud:
    """Keeps what is more than `thickness` metres above the ground, or with `negative` the rest.

    The ground may rise by `max_slope` metres a metre, and by `max_step` metres at a kerb. `ground_height` is
    its z below the origin, if that is known.
    """
    heights = (-LARGEST, HIGHEST_GROUND)
    assumed = -math.inf
    if ground_height is not None:
        heights = (ground_height - HEIGHT_ERROR, ground_height + HEIGHT_ERROR)
        assumed = ground_height

    def mark(work: Work, kept: Variable) -> None:
        def spread(entry: str, items: int, *arguments: Any) -> None:
            launch(work, entry, items, *arguments, kernels=_KERNELS)

        layers = work.scratch((SECTORS, RINGS, LAYERS), np.uint32)
        seeds = work.scratch((SECTORS, SEEDS, 4), np.float32)
        plane = work.scratch(1, np.uint32)
        ground = work.scratch((SECTORS, RINGS), np.float32)
        measured = work.scratch((SECTORS, RINGS), np.uint8)
        tops = work.scratch((SECTORS, RINGS), np.float32)
        work.zero(layers)
        work.zero(plane)
        each_point(work, "lowest_points", cloud, layers, kernels=_KERNELS)
        spread("find_seeds", SECTORS, layers, max_step, seeds)
        spread("choose_plane", PLANES, seeds, heights, max_slope, plane)
        spread("follow_ground", SECTORS, layers, seeds, plane, assumed, max_slope, max_step, ground, measured)
        spread("ground_tops", SECTORS * RINGS, ground, measured, max_slope, max_step, tops)
        each_point(work, "mark_ground", cloud, tops, thickness, int(negative), kept, kernels=_KERNELS)

    return filtered(cloud, mark, keep_organized)
