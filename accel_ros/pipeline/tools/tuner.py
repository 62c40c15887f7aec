"""Measures a group's possible tiles on its device, one choice at a time."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from accel_ros.errors import InputError
from accel_ros.pipeline.codegen.group import Tile
from accel_ros.pipeline.fusion import tuning
from accel_ros.pipeline.launch import Launch
from accel_ros.pipeline.schedule import Schedule, moved
from accel_ros.runtime import DeviceArray

MIN_GAIN = 1.03  # anything less is noise
TURNS, BATCH = 9, 4


@dataclass(frozen=True)
class Trial:
    group: str
    summary: str
    speedup: float  # over the best before it
    kept: bool


def tune(schedule: Schedule, images: Sequence[DeviceArray]) -> Iterator[Trial]:
    """Tries each group on the values that `images` give it, and stores its best tile."""
    values = dict(zip(schedule.trace.inputs.values(), images, strict=True))
    for launch in schedule.launches:
        runtime, group = launch.runtime, launch.group
        reads = [
            moved(values[p], runtime) if p.table is None else runtime.upload(p.table) for p in group.reads
        ]
        best, tile = Launch(runtime, group, Tile()), Tile()
        best.load()
        values.update(zip(group.writes, best(reads), strict=True))
        tried = {best.code}
        for change in _changes(best) if best.code else ():
            try:
                rival = Launch(runtime, group, change(tile))
            except InputError:  # too large for local memory
                continue
            if rival.code and rival.code not in tried:
                tried.add(rival.code)
                rival.load()
                speedup = _speedup(rival, best, reads)
                if speedup > MIN_GAIN:
                    best, tile = rival, change(tile)
                yield Trial(launch.name, rival.code.summary, speedup, best is rival)
        if best.code:
            tuning.store(runtime.device, group, tile)


def _changes(launch: Launch) -> list[Callable[[Tile], Tile]]:
    if launch.runtime.device.limits.schedule == "cpu":
        rows = -(-launch.group.writes[0].rows // launch.runtime.device.compute_units)
        return [partial(replace, size=(1, -(-rows // strips))) for strips in (1, 4, 8, 16)]
    return [
        *(partial(replace, block=block) for block in ((8, 2), (4, 4), (8, 4), (8, 8), (16, 2), (16, 4))),
        *(
            partial(replace, size=size)
            for size in ((32, 16), (64, 16), (64, 32), (112, 32), (128, 16), (256, 16))
        ),
        *(partial(replace, threads=threads) for threads in (64, 256)),
    ]


def _speedup(rival: Launch, best: Launch, reads: Sequence[DeviceArray]) -> float:
    """They take turns, so that a busy machine slows both alike."""

    def seconds(launch: Launch) -> float:
        start = time.perf_counter()
        for _ in range(BATCH):
            launch(reads)
        launch.runtime.finish()
        return time.perf_counter() - start

    return statistics.median(seconds(best) / seconds(rival) for _ in range(TURNS))
