"""Runs the optimiser on the device. The host only queues rounds, until every guess is done."""

import logging
from typing import NamedTuple

import numpy as np

from accel_ros.ndt.voxels import COARSE, VoxelMap
from accel_ros.runtime import DeviceArray, Runtime

# These mirror state.h.
SUMS = np.dtype(
    [
        ("score", "f4"),
        ("gradient", "f4", 6),
        ("hessian", "f4", 21),
        *((name, "f4") for name in ("lever", "points", "nearest", "covered")),
    ]
)
RATING = ("overlap", "support", "score", "density", "nearest_density")
STATE = np.dtype(
    [
        *((name, "f4", (3, 4)) for name in ("pose", "best")),
        ("fit", SUMS),
        ("step", "f4", 6),
        *((name, "f4") for name in ("radius", "moved")),
        ("anchor", "i4", 3),
        *((name, "i4") for name in ("stage", "iterations", "phase")),
        *((name, "f4") for name in RATING),
        ("inverse_hessian", "f4", (6, 6)),
    ]
)
AROUND, _DONE = 27, 2
MAX_POINTS = 1 << 26

_CHUNKS = {"cpu": 16, "gpu": 64}  # parts of a scan that are summed apart, whatever the number of cores
_MAX_GROUP = 128  # gpu.cl's work-groups are whole teams, up to this size
_TEAM = 32
_PAGES, _PAGE_BYTES = 8192, 320  # in the cache of each of cpu.cl's workers
_FIRST_ROUNDS, _MORE_ROUNDS = 10, 4  # even; a round after the end costs less than asking whether it has come
log = logging.getLogger(__name__)


class Stage(NamedTuple):
    cell: float
    max_step: float = 0
    epsilon: float = 0
    level: int = 0
    neighbours: int = AROUND
    max_points: int = MAX_POINTS
    last_iteration: int = 0
    tolerance: float = 0


def schedule_for(runtime: Runtime) -> str:
    return "cpu" if runtime.device.type == "cpu" else "gpu"


class Search:
    def __init__(self, runtime: Runtime, voxels: VoxelMap, stages: list[Stage], schedule: str) -> None:
        self._runtime = runtime
        self._group = _MAX_GROUP
        if schedule == "gpu":
            allowed = min(
                _MAX_GROUP, runtime.kernel("accel_ros/ndt_gpu").group_size(_MAX_GROUP, _CHUNKS["gpu"])
            )
            if allowed >= _TEAM:
                self._group = allowed - allowed % _TEAM
            else:
                log.warning(
                    f"NDT's GPU schedule needs work-groups of {_TEAM}, not {allowed}; using the CPU's"
                )
                schedule = "cpu"
        self._kernel = runtime.kernel(f"accel_ros/ndt_{schedule}")
        self._chunks = _CHUNKS[schedule]
        self._anchor_step = stages[-1].cell * (1 << COARSE)
        table = runtime.upload(np.array(stages, "f4, f4, f4, i4, i4, i4, i4, f4"))
        self._map = (voxels.voxels, voxels.starts, voxels.buckets, table)
        self._workers = 0
        self._cache: tuple[object, ...] = ()
        if schedule == "cpu":
            self._workers = min(runtime.device.compute_units, self._chunks)
            self._cache = (runtime.zeros((self._workers, _PAGES, _PAGE_BYTES), np.uint8), _PAGES)

    def run(
        self, scan: DeviceArray, pivot: np.ndarray, poses: np.ndarray, first_stage: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """From G x 3 x 4 poses of the scan's pivot: the poses that they end at, and the last states."""
        runtime, guesses = self._runtime, len(poses)
        # The device works from a cell near each guess, so float32 serves anywhere on Earth.
        anchors = np.rint(poses[:, :, 3] / self._anchor_step)
        corners = np.zeros(poses.shape)
        corners[:, :, 3] = anchors * self._anchor_step
        start = np.zeros((2, guesses), STATE)
        start["pose"], start["anchor"], start["stage"] = poses - corners, anchors * (1 << COARSE), first_stage

        states = runtime.empty(start.nbytes, np.uint8)
        runtime.memory.write(states, start.reshape(-1).view(np.uint8), wait=False)
        chunks = min(self._chunks, -(-scan.shape[0] // self._group)) or 1
        partials = runtime.empty((2, guesses, chunks, SUMS.itemsize // 4), np.float32)
        arguments = (*self._map, scan, scan.shape[0], pivot.tolist(), states, partials, guesses, chunks)
        size, group = (self._workers, 1) if self._workers else (guesses * chunks * self._group, self._group)
        rounds = _FIRST_ROUNDS
        while True:
            self._kernel.repeat(*arguments, *self._cache, times=rounds, global_size=size, local_size=group)
            end = states.view((start[0].nbytes,)).download().view(STATE)
            if end["phase"].min() == _DONE:
                return end["pose"] + corners, end
            rounds = _MORE_ROUNDS
