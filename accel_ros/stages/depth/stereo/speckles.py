"""Removes speckles from matched positions and writes the disparities, with the kernels in speckles.cl."""

from typing import Any

import numpy as np

from accel_ros.pipeline.language.ports import Variable, Work
from accel_ros.stages.depth.stereo.search import Search, groups, in_subpixels, rounded_up

KERNEL = "accel_ros/stereo_speckles"
GPU_SPAN = 16  # pixels for a work-item


def remove(work: Work, search: Search, positions: Variable, result: Variable, schedule: str) -> None:
    on_cpu = schedule == "cpu"
    span = search.width if on_cpu else GPU_SPAN
    height, pitch = positions.format.shape
    fields = [search.width, height, pitch, span, in_subpixels(search.speckle_range), search.speckle_size]
    described = work.table(np.array(fields, np.int32))

    def launch(entry: str, *arguments: Any) -> None:
        group = 1 if on_cpu else work.group_size(KERNEL, entry, 256)
        items = rounded_up(height * groups(search.width, span), group)
        work.launch(KERNEL, entry, described, *arguments, global_size=items, local_size=group)

    lengths = work.scratch((height, pitch), np.uint16)
    parents = work.scratch((height, pitch), np.int32)
    sizes = work.scratch((height, pitch), np.int32)
    launch("find_runs", positions, lengths, parents, sizes)
    if search.speckle_size:
        launch("join_runs", positions, lengths, parents)
        launch("measure_regions", lengths, parents, sizes)
    last = in_subpixels(search.disparities - 1)
    launch(
        "write_disparities", positions, lengths, parents, sizes, result, last, search.lowest, search.unknown
    )
