"""Runs the optimiser on the device. The host only queues rounds, until every guess is done."""

import logging
from typing import NamedTuple

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry import pose
from accel_ros.geometry.points import MAX_POINTS
from accel_ros.ndt.scan import Scan
from accel_ros.ndt.voxels import COARSE, MAX_CELLS, VoxelMap, score_shape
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
_RATING = ("overlap", "support", "score", "density", "nearest_density")
STATE = np.dtype(
    [
        *((name, "f4", (3, 4)) for name in ("pose", "best")),
        ("fit", SUMS),
        ("step", "f4", 6),
        *((name, "f4") for name in ("radius", "moved")),
        ("anchor", "i4", 3),
        *((name, "i4") for name in ("stage", "iterations", "phase")),
        *((name, "f4") for name in _RATING),
        ("inverse_hessian", "f4", (6, 6)),
    ]
)
_STAGE = np.dtype("f4, f4, f4, i4, i4, i4, i4, f4")
AROUND = 27
_DONE = 2

_CHUNKS = {"cpu": 16, "gpu": 64}  # parts of a scan that are summed apart, whatever the number of cores
_MAX_GROUP = 128  # gpu.cl's work-groups are whole teams, up to this size
_TEAM = 32
_PAGES = 8192  # in the cache of each of cpu.cl's workers
_PAGE_BYTES = 320
# Rounds are queued in even numbers. A round after the end costs less than asking whether the end has come.
_FIRST_ROUNDS = 10
_MORE_ROUNDS = 4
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


class Fit(NamedTuple):
    """Where the optimiser came to rest, which need not be the right pose. See rating.h for the shares."""

    transform: np.ndarray
    covariance: np.ndarray
    middle: list[float]  # the scan's pivot, in the map
    iterations: int
    settled: bool
    overlap: float
    support: float
    score: float
    transform_probability: float
    nearest_voxel_likelihood: float


def schedule_for(runtime: Runtime) -> str:
    return "cpu" if runtime.device.type == "cpu" else "gpu"


class Search:
    """The last of `stages` rates the result, and the one before that decides when a search has settled."""

    def __init__(self, runtime: Runtime, voxels: VoxelMap, stages: list[Stage], schedule: str) -> None:
        self.runtime = runtime
        self.voxels = voxels
        self.stages = stages
        self._group = _MAX_GROUP
        if schedule == "gpu":
            allowed = runtime.kernel("accel_ros/ndt_gpu").max_group_size
            if allowed >= _TEAM:
                self._group = min(_MAX_GROUP, allowed - allowed % _TEAM)
            else:
                log.warning(
                    f"NDT's GPU schedule needs work-groups of {_TEAM}, not {allowed}; using the CPU's"
                )
                schedule = "cpu"
        self._kernel = runtime.kernel(f"accel_ros/ndt_{schedule}")
        self._contacts = runtime.kernel("accel_ros/ndt_contacts")
        self._contacts_group = min(_MAX_GROUP, self._contacts.max_group_size)
        self._chunks = _CHUNKS[schedule]
        self._map = (voxels.voxels, voxels.starts, voxels.buckets)
        self._table = runtime.upload(np.array(stages, _STAGE))
        self._quick_table = runtime.upload(np.array(_quick_stages(voxels.resolution), _STAGE))
        self._workers = 0
        self._cache: tuple[object, ...] = ()
        if schedule == "cpu":
            self._workers = min(runtime.device.compute_units, self._chunks)
            self._cache = (runtime.zeros((self._workers, _PAGES, _PAGE_BYTES), np.uint8), _PAGES)

    @property
    def has_coarse_stage(self) -> bool:
        return self.stages[0].level > 0

    def refine(self, scan: Scan, guesses: np.ndarray, coarse: bool = True) -> list[Fit]:
        """The optimum that each 4 x 4 guess leads to. The `coarse` stage pulls from further away."""
        transforms, states = self.run(scan, guesses, coarse)
        height = score_shape(scan.resolution)[0]
        # This is Laplace's approximation, moved from the pivot to the scan's origin.
        arms = transforms[:, :3, :3] @ scan.pivot
        covariances = pose.covariance_at(states["inverse_hessian"] / height, -arms)
        middles = (transforms[:, :3, 3] + arms).tolist()
        rows = states[["iterations", "moved", *_RATING]].tolist()
        fits = []
        for transform, covariance, middle, row in zip(transforms, covariances, middles, rows, strict=True):
            iterations, moved, overlap, support, score, density, nearest_density = row
            settled = moved < self.stages[-2].epsilon
            rating = (overlap, support, score, height * density, height * nearest_density)
            fits.append(Fit(transform, covariance, middle, iterations, settled, *rating))
        return fits

    def run(self, scan: Scan, guesses: np.ndarray, coarse: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """The 4 x 4 poses that the guesses end at, and the optimiser's last states."""
        return self._run(scan, guesses, self._table, int(self.has_coarse_stage and not coarse))

    def optima(self, scan: Scan, hypotheses: np.ndarray, coarse: bool = False) -> np.ndarray:
        """As `run`, for many hypotheses and a small scan: sooner, less exactly, and with no rating."""
        return self._run(scan, hypotheses, self._quick_table, int(not coarse))[0]

    def _run(
        self, scan: Scan, guesses: np.ndarray, table: DeviceArray, first_stage: int
    ) -> tuple[np.ndarray, np.ndarray]:
        runtime = self.runtime
        count = scan.points.shape[0]
        start = np.zeros((2, len(guesses)), STATE)
        start["pose"], start["anchor"] = _anchored(scan, guesses)
        start["stage"] = first_stage
        states = runtime.empty(start.nbytes, np.uint8)
        runtime.memory.write(states, start.reshape(-1).view(np.uint8), wait=False)

        chunks = min(self._chunks, -(-count // self._group)) or 1
        partials = runtime.empty((2, len(guesses), chunks, SUMS.itemsize // 4), np.float32)
        pivot = (scan.pivot - scan.offset).tolist()
        arguments = (*self._map, table, scan.points, count, pivot, states, partials, len(guesses), chunks)
        if self._workers:
            sizes = {"global_size": self._workers, "local_size": 1}
        else:
            sizes = {"global_size": len(guesses) * chunks * self._group, "local_size": self._group}
        rounds = _FIRST_ROUNDS
        while True:
            self._kernel.repeat(*arguments, *self._cache, times=rounds, **sizes)
            end = states.view((start[0].nbytes,)).download().view(STATE)
            if end["phase"].min() == _DONE:
                break
            rounds = _MORE_ROUNDS

        transforms = guesses.copy()
        rotations = pose.orthonormal(end["pose"][:, :, :3].astype(np.float64))
        transforms[:, :3, :3] = rotations
        transforms[:, :3, 3] = end["pose"][:, :, 3] + end["anchor"] * scan.resolution - rotations @ scan.pivot
        return transforms, end

    def contacts(self, scan: Scan, transforms: np.ndarray) -> np.ndarray:
        """Poses x points x 4: what contacts.cl finds for each point under each pose."""
        runtime = self.runtime
        count = scan.points.shape[0]
        poses, anchors = _anchored(scan, transforms)
        contacts = runtime.empty((len(transforms), count, 4), np.float32)
        total = len(transforms) * count
        pivot = (scan.pivot - scan.offset).tolist()
        map_arguments = (*self._map, self._table, len(self.stages) - 1, COARSE)
        scan_arguments = (scan.points, count, pivot, runtime.upload(poses), runtime.upload(anchors))
        self._contacts(
            *map_arguments,
            *scan_arguments,
            total,
            contacts,
            global_size=total + -total % self._contacts_group,
            local_size=self._contacts_group,
        )
        return contacts.download()


def _quick_stages(cell: float) -> list[Stage]:
    wide = cell * (1 << COARSE)
    return [
        Stage(wide, wide / 2, wide / 40, COARSE, 7, last_iteration=6),
        Stage(cell, cell / 2, cell / 30, 0, 7, last_iteration=12),
        Stage(cell, max_points=1),
    ]


def _anchored(scan: Scan, transforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """3 x 4 poses of the scan's pivot, each from a cell near it, so that float32 serves anywhere on Earth."""
    poses = transforms[:, :3].copy()
    poses[:, :, 3] += poses[:, :, :3] @ scan.pivot
    if np.abs(poses).max() > MAX_CELLS * scan.resolution:
        raise InputError(f"a guess puts the scan past the limit of {MAX_CELLS * scan.resolution:g} m")
    cells = np.rint(poses[:, :, 3] / (scan.resolution * (1 << COARSE))) * (1 << COARSE)
    poses[:, :, 3] -= cells * scan.resolution
    return poses.astype(np.float32), cells.astype(np.int32)
