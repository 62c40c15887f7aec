"""Matches scans to a map."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry import pose
from accel_ros.ndt import rivals
from accel_ros.ndt.scan import Scan, positions
from accel_ros.ndt.search import Search, Stage, schedule_for
from accel_ros.ndt.verdict import Alignment, Judge, unmatched
from accel_ros.ndt.voxels import COARSE, MAX_CELLS, VoxelMap, score_shape
from accel_ros.runtime import Runtime

MAX_GUESSES = 10_000
MIN_SCORE = 0.55
_EMPTY = "the scan is empty: it has no usable points"
_SAMPLE = 2048  # points in the early stages


class NdtMatcher:
    """Point-to-distribution NDT in six degrees of freedom, against one map. Threads may share it.

    `resolution` is a voxel's width. Each point is drawn to 7 `neighbours` (its voxel and those that share a
    face with it) or to 1. The search ends at a step under `epsilon`, and its last stage takes none over
    `step_size`; all three are in metres. `schedule` is "cpu" or "gpu", and by default suits the device.
    """

    def __init__(
        self,
        runtime: Runtime,
        map_points: Any,
        resolution: float = 1.0,
        *,
        neighbours: int = 7,
        max_iterations: int = 30,
        epsilon: float | None = None,
        step_size: float | None = None,
        min_score: float = MIN_SCORE,
        schedule: str | None = None,
    ) -> None:
        _require("resolution", resolution, Real, 1e-3, 1e3)
        epsilon = min(resolution, 1) / 100 if epsilon is None else epsilon
        step_size = resolution / 2 if step_size is None else step_size
        _require("epsilon", epsilon, Real, 1e-9, 1e3)
        _require("step_size", step_size, Real, 1e-9, 1e3)
        epsilon = min(epsilon, step_size / 4)  # or a step that was cut short would pass for the last
        _require("max_iterations", max_iterations, Integral, 1, 1000)
        _require("min_score", min_score, Real, 0, 1)
        if neighbours not in (1, 7):
            raise InputError(f"neighbours must be 1 or 7, not {neighbours!r}")
        if schedule not in (None, "cpu", "gpu"):
            raise InputError(f'schedule must be "cpu" or "gpu", not {schedule!r}')
        self.runtime = runtime
        self.resolution = resolution = float(resolution)
        self._voxels = VoxelMap(runtime, positions(map_points, "map"), resolution)
        self._stages = _stages(resolution, neighbours, max_iterations, epsilon, step_size)
        self._search = Search(runtime, self._voxels, self._stages, schedule or schedule_for(runtime))
        self._judge = Judge(score_shape(resolution)[0], epsilon, min_score)

    @property
    def map_bytes(self) -> int:
        """What the map takes on the device."""
        return self._voxels.voxels.nbytes + self._voxels.starts.nbytes

    def align(self, scan_points: Any, guess: Any = None) -> Alignment:
        """From N x 3 points, on the host or device, and a 4 x 4 guess at T_map_scan (else the identity)."""
        return self.align_many(scan_points, [np.eye(4) if guess is None else guess])[0]

    def align_many(self, scan_points: Any, guesses: Any) -> list[Alignment]:
        """What `align` gives for each guess, in one batch."""
        if len(guesses := pose.rigid(guesses, "guess")) > MAX_GUESSES:
            raise InputError(f"{len(guesses)} guesses are past the limit of {MAX_GUESSES}")
        scan = Scan.of(self.runtime, scan_points, self.resolution)
        if scan is None or not len(guesses):
            return [unmatched(guess, _EMPTY) for guess in guesses]
        found = self._refine(scan, guesses)

        # Where the map covers only part of the scan, its coarse voxels can drag a good guess away.
        failed = [i for i, one in enumerate(found) if not one.converged]
        if failed and self._stages[0].level and not scan.flat:
            for i, second in zip(failed, self._refine(scan, guesses[failed], first_stage=1), strict=True):
                found[i] = max(found[i], second, key=rivals.merit)

        doubtful = [i for i, one in enumerate(found) if rivals.doubtful(one, guesses[i], self.resolution)]
        if doubtful:
            turned = np.concatenate([rivals.quarter_turns(found[i], scan.sample) for i in doubtful])
            others = self._refine(scan.thinned(_SAMPLE), turned)
            for row, i in enumerate(doubtful):
                found[i] = rivals.unless_beaten(found[i], others[3 * row : 3 * row + 3], self.resolution)
        return found

    def relocalise(self, scan_points: Any, rough: Any, radius: float = 2.0, headings: int = 18) -> Alignment:
        """The best match at any heading, within about `radius` metres of a 4 x 4 pose or an (x, y, z)."""
        _require("radius", radius, Real, 0, 1e3)
        _require("headings", headings, Integral, 1, 360)
        centre = pose.from_xyz_rpy([*rough, 0, 0, 0]) if np.shape(rough) == (3,) else rough
        centre = pose.rigid([centre], "rough pose")[0]
        guesses = rivals.around(centre, radius, 3 * self.resolution, headings, MAX_GUESSES)
        if (scan := Scan.of(self.runtime, scan_points, self.resolution)) is None:
            return unmatched(centre, _EMPTY)
        candidates = self._refine(scan.thinned(_SAMPLE), guesses)
        (found,) = self._refine(scan, max(candidates, key=rivals.merit).transform[None])
        return rivals.unless_tied(found, candidates, self.resolution)

    def _refine(self, scan: Scan, guesses: np.ndarray, first_stage: int = 0) -> list[Alignment]:
        poses = guesses[:, :3].copy()
        poses[:, :, 3] += poses[:, :, :3] @ scan.pivot
        if np.abs(poses).max() > MAX_CELLS * self.resolution:
            raise InputError(f"a guess puts the scan past the limit of {MAX_CELLS * self.resolution:g} m")
        poses, states = self._search.run(scan.points, scan.pivot - scan.shift, poses, first_stage)
        transforms = guesses.copy()
        transforms[:, :3, :3] = pose.orthonormal(poses[:, :, :3])
        transforms[:, :3, 3] = poses[:, :, 3] - transforms[:, :3, :3] @ scan.pivot
        return self._judge(scan, transforms, states)


def _stages(cell: float, neighbours: int, iterations: int, epsilon: float, step: float) -> list[Stage]:
    """A sample finds the basin on coarse voxels and its floor on fine ones. The whole scan finishes."""
    wide = cell * (1 << COARSE)
    early = [
        Stage(wide, wide / 2, wide / 40, COARSE, 7, _SAMPLE, iterations * 2 // 5),
        Stage(cell, cell / 2, cell / 30, 0, neighbours, _SAMPLE, iterations * 3 // 4),
    ]
    return [
        *(stage for stage in early if stage.last_iteration),
        Stage(cell, step, epsilon, 0, neighbours, last_iteration=iterations),
        Stage(cell, tolerance=min(0.1 * math.sqrt(cell), 0.2 * cell)),
    ]


def _require(name: str, value: Any, kind: type, low: float, high: float) -> None:
    if not (isinstance(value, kind) and low <= float(value) <= high):  # type: ignore[arg-type]
        wanted = "a whole number" if kind is Integral else "a number"
        raise InputError(f"{name} must be {wanted} from {low:g} to {high:g}, not {value!r}")
