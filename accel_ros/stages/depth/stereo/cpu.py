"""The CPU's schedule for stereo matching. Its kernels are in sgm_cpu.cl, block_cpu.cl and cpu.h."""

from typing import Any

import numpy as np

from accel_ros.pipeline.language.ports import Variable, Work
from accel_ros.stages.depth.stereo.search import Search, groups, rounded_up

BAND = 32  # the kernels have these three numbers too
PLANES = 4
STRIPS = 16


def match(work: Work, search: Search, left: Variable, right: Variable) -> Variable:
    """Returns each pixel's position, in rows that are longer than the image's."""
    name = f"accel_ros/stereo_{search.method}_cpu"
    height = search.height
    covered = rounded_up(search.width, BAND)
    # Odd strides keep rows from competing for the cache's sets.
    pitch = 64 * (groups(covered + 2 * search.radius + max(search.disparities, 32), 64) | 1)
    depth = (search.disparities + 1) | 1
    described = work.table(search.packed(depth, search.radius, pitch))

    def launch(entry: str, *arguments: Any, items: tuple[int, ...]) -> None:
        work.launch(name, entry, described, *arguments, global_size=items, local_size=(1,) * len(items))

    extended = work.scratch((2, height + 4, pitch + 4), np.uint8)
    matches = work.scratch((height, pitch), np.uint32)
    launch("extend", left, right, extended, items=(height + 4, 2))

    if search.method == "block":
        columns = groups(search.width, STRIPS) + 2 * search.radius
        gradients = work.scratch((2, height, pitch), np.int16)
        strips = work.scratch((height, 2 * columns + search.disparities, STRIPS), np.int16)
        # Each band first fills its window, so there are no more of them than keep the cores evenly busy.
        band = max(groups(height, 2 * work.device.compute_units), search.window)
        bands = groups(height, band)
        sums = work.scratch((bands, columns + 2, depth, STRIPS), np.uint16)
        launch("describe", extended, gradients, strips, items=(height, 2))
        launch("match_blocks", strips, sums, band, matches, items=(bands,))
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
