"""The GPU's schedule for stereo matching. Its kernels are in sgm_gpu.cl, block_gpu.cl and gpu.h."""

from typing import Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.pipeline.language.ports import Variable, Work
from accel_ros.stages.depth.stereo.search import Search, groups, rounded_up

SHARE = 8  # the kernels have these three numbers too
AHEAD = 8
SEGMENT = 64
GROUP = 64  # work-items, unless a team has more
WIDE_GROUP = 128  # for the kernels that have no teams


def match(work: Work, search: Search, left: Variable, right: Variable) -> Variable:
    """Returns each pixel's position."""
    name = f"accel_ros/stereo_{search.method}_gpu"
    width = search.width
    height = search.height
    team = max(1 << (groups(search.disparities, SHARE) - 1).bit_length(), 2)
    margin = search.radius if search.method == "block" else AHEAD
    pitch = rounded_up(width + 2 * margin + team * SHARE, WIDE_GROUP)
    described = work.table(search.packed(team * SHARE, margin, pitch))

    def launch(entry: str, *arguments: Any, items: tuple[int, ...], group: int = GROUP) -> None:
        group = work.group_size(name, entry, group)
        size = (rounded_up(items[0], group), *items[1:])
        work.launch(
            name, entry, described, *arguments, global_size=size, local_size=(group, 1, 1)[: len(size)]
        )

    def launch_teams(entry: str, *arguments: Any, lines: int, parts: int = 1) -> None:
        most = SHARE * work.group_size(name, entry, team)
        if most < search.disparities:
            raise InputError(f"{work.device} can search {most} disparities, not {search.disparities}")
        launch(entry, *arguments, items=(lines * team, parts), group=max(team, GROUP))

    matches = work.scratch((height, width), np.uint32)
    if search.method == "block":
        columns = width + 2 * search.radius
        gradients = work.scratch((2, height, pitch), np.uint8)
        sums = work.scratch((height, columns, team, 4), np.uint32)
        textures = work.scratch((height, columns), np.uint16)
        launch("describe", left, right, gradients, items=(pitch, height, 2), group=WIDE_GROUP)
        launch_teams("sum_columns", gradients, sums, textures, lines=columns, parts=groups(height, SEGMENT))
        launch_teams("match_blocks", sums, textures, matches, lines=height, parts=groups(width, SEGMENT))
    else:
        census = work.scratch((2, height, pitch), np.uint16)
        sums = work.scratch((height, width, team, 2), np.uint32)
        leftward = work.scratch((height, width, team, 2), np.uint32)
        launch("describe", left, right, census, items=(pitch, height, 2), group=WIDE_GROUP)
        launch_teams("across", census, sums, leftward, lines=height, parts=2)
        launch_teams("down", census, sums, leftward, lines=width)
        launch_teams("up", census, sums, lines=width)
        launch("choose", sums, matches, items=(width * height,), group=WIDE_GROUP)

    claims = work.scratch((height, width), np.uint32)
    checked = work.scratch((height, width), np.uint16)
    positions = work.scratch((height, width), np.uint16)
    group = work.group_size(name, "check_left_right", WIDE_GROUP)
    launch("check_left_right", matches, claims, checked, items=(height * group,), group=group)
    launch("median", checked, positions, items=(width, height), group=WIDE_GROUP)
    return positions
