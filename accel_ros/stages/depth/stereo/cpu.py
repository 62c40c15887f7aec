"""The CPU's schedule for stereo matching. Its kernels are in sgm_cpu.cl, block_cpu.cl and cpu.h."""

from typing import Any

import numpy as np

from accel_ros.pipeline.language.ports import Variable, Work
from accel_ros.stages.depth.stereo.search import Search, groups, rounded_up

BAND = 32  # the kernels have these four numbers too
PLANES = 4
TILE_WIDTH = 112
TILE_HEIGHT = 128


def match(work: Work, search: Search, left: Variable, right: Variable) -> Variable:
    """Returns each pixel's position, in rows that are longer than the image's."""
    name = f"accel_ros/stereo_{search.method}_cpu"
    height = search.height
    columns = rounded_up(TILE_WIDTH + search.window, 16)  # that a tile's windows cover
    if search.method == "block":
        covered = rounded_up(search.width, TILE_WIDTH) - TILE_WIDTH + columns
        margin = search.radius + 1
    else:
        covered = rounded_up(search.width, BAND)
        margin = 0
    # Odd strides keep rows from competing for the cache's sets.
    pitch = 64 * (groups(covered + max(search.disparities, 32), 64) | 1)
    depth = (search.disparities + 1) | 1
    described = work.table(search.packed(depth, margin, pitch))

    def launch(entry: str, *arguments: Any, items: tuple[int, ...]) -> None:
        work.launch(name, entry, described, *arguments, global_size=items, local_size=(1,) * len(items))

    extended = work.scratch((2, height + 4, pitch + 4), np.uint8)
    matches = work.scratch((height, pitch), np.uint32)
    launch("extend", left, right, extended, items=(height + 4, 2))

    if search.method == "block":
        gradients = work.scratch((2, height, pitch), np.int16)
        tiles = (groups(search.width, TILE_WIDTH), groups(height, TILE_HEIGHT))
        totals = work.scratch((*tiles, depth, 16 + columns), np.uint16)
        launch("describe", extended, gradients, items=(height, 2))
        launch("match_blocks", gradients, totals, columns, matches, items=tiles)
    else:
        rows = rounded_up(height, BAND)
        census = work.scratch((2, rows, PLANES, pitch), np.uint8)
        transposed = work.scratch((2, rows, PLANES, pitch), np.uint8)
        sums = work.scratch((rows, covered, depth), np.uint8)
        paths = work.scratch((max(rows, covered), 3, depth), np.uint8)
        launch("describe", extended, census, items=(rows, 2))
        launch("across_and_back", census, transposed, sums, paths, items=(rows // BAND,))
        launch("down_and_up", census, sums, paths, matches, items=(covered // BAND,))

    claims = work.scratch((height, 2, pitch), np.uint32)
    checked = work.scratch((height, pitch), np.uint16)
    positions = work.scratch((height, pitch), np.uint16)
    launch("check_left_right", matches, claims, checked, items=(height,))
    launch("median", checked, positions, items=(height,))
    return positions
