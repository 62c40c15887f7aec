"""Measures a group's possible tiles on its device, one choice at a time."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from accel_ros.errors import InputError
from accel_ros.pipeline.codegen.group import Group, Tile
from accel_ros.pipeline.fusion import planner, tuning
from accel_ros.pipeline.fusion.lowering import Lowering
from accel_ros.pipeline.language.variable import Variable
from accel_ros.pipeline.pipeline import CompiledPipeline
from accel_ros.runtime import DeviceArray, DeviceImage, Runtime
from accel_ros.runtime.executor import Executor
from accel_ros.runtime.plan import Plan

MIN_GAIN = 1.03  # anything less is noise
TURNS = 9
BATCH = 4


@dataclass(frozen=True)
class Trial:
    group: str
    summary: str
    speedup: float  # over the best before it
    kept: bool


def tune(compiled: CompiledPipeline, images: Sequence[DeviceImage]) -> Iterator[Trial]:
    """Tries each group on the values that `images` give it, and stores its best tile."""
    traced = compiled.trace(*(image.format for image in images))
    limits = {selector: runtime.device.limits for selector, runtime in compiled.runtimes.items()}
    values: dict[Variable, DeviceArray] = dict(zip(traced.inputs.values(), images, strict=True))
    for group in planner.plan(traced, limits):
        runtime = compiled.runtimes[group.nodes[0].device]
        reads = [_on(runtime, values[variable]) for variable in group.reads if variable.table is None]
        default = Executor(_alone(group, runtime, Tile()), {None: runtime})
        values.update(zip(group.results, default(reads).values(), strict=True))
        if default.plan.steps[0].source:
            yield from _search(group, runtime, default, reads)


def _search(group: Group, runtime: Runtime, best: Executor, reads: Sequence[DeviceArray]) -> Iterator[Trial]:
    tile = Tile()
    tried = {best.plan.steps[0].notes.details}
    for change in _changes(group, runtime):
        try:
            plan = _alone(group, runtime, change(tile))
        except InputError:  # too large for local memory
            continue
        details = plan.steps[0].notes.details
        if details in tried:
            continue
        tried.add(details)
        candidate = Executor(plan, {None: runtime})
        speedup = _speedup(candidate, best, reads, runtime)
        if speedup > MIN_GAIN:
            best = candidate
            tile = change(tile)
        yield Trial(group.name, details[0], speedup, best is candidate)
    tuning.store(runtime.device, group, tile)


def _alone(group: Group, runtime: Runtime, tile: Tile) -> Plan:
    """A plan of this group and no other, whose inputs and outputs are plain bytes."""
    lowering = Lowering({None: runtime, group.nodes[0].device: runtime})
    lowering.add(group, tile)
    reads = [variable for variable in group.reads if variable.table is None]
    inputs = {str(number): variable.view(np.uint8) for number, variable in enumerate(reads)}
    outputs = {str(number): variable.view(np.uint8) for number, variable in enumerate(group.results)}
    return lowering.finish(inputs, outputs)


def _on(runtime: Runtime, array: DeviceArray) -> DeviceArray:
    return array if array.runtime is runtime else runtime.upload(array.download())


def _changes(group: Group, runtime: Runtime) -> list[Callable[[Tile], Tile]]:
    if runtime.device.limits.schedule == "cpu":
        rows = -(-group.writes[0].rows // runtime.device.compute_units)
        return [partial(replace, size=(1, -(-rows // strips))) for strips in (1, 4, 8, 16)]
    blocks = ((8, 2), (4, 4), (8, 4), (8, 8), (16, 2), (16, 4))
    sizes = ((32, 16), (64, 16), (64, 32), (112, 32), (128, 16), (256, 16))
    return [
        *(partial(replace, block=block) for block in blocks),
        *(partial(replace, size=size) for size in sizes),
        *(partial(replace, threads=threads) for threads in (64, 256)),
    ]


def _speedup(candidate: Executor, best: Executor, reads: Sequence[DeviceArray], runtime: Runtime) -> float:
    """They take turns, so that a busy machine slows both alike."""

    def seconds(executor: Executor) -> float:
        start = time.perf_counter()
        for _ in range(BATCH):
            executor(reads)
        runtime.finish()
        return time.perf_counter() - start

    return statistics.median(seconds(best) / seconds(candidate) for _ in range(TURNS))
