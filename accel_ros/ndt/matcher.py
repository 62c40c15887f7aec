"""Matches scans to a map."""

from __future__ import annotations

import math
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry import pose
from accel_ros.ndt.alignment import Alignment
from accel_ros.ndt.explorer import TWINS, Effort, explore
from accel_ros.ndt.hypotheses import SAME_HEADING, Region
from accel_ros.ndt.scan import Scan, positions
from accel_ros.ndt.search import Fit, Search, Stage, schedule_for
from accel_ros.ndt.validator import Validator, Verdict
from accel_ros.ndt.voxels import COARSE, VoxelMap
from accel_ros.runtime import Runtime

MAX_GUESSES = 10_000
MIN_SCORE = 0.55
_EMPTY = "the scan is empty: it has no usable points"
_SAMPLE = 2048  # points in the early stages
_CLIMBS = 3  # how many times a search moves on to a better hypothesis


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
        if epsilon is None:
            epsilon = min(resolution, 1) / 100
        if step_size is None:
            step_size = resolution / 2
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
        stages = _stages(resolution, neighbours, max_iterations, epsilon, step_size)
        self._search = Search(runtime, self._voxels, stages, schedule or schedule_for(runtime))
        self._validator = Validator(self._search, min_score)

    @property
    def map_bytes(self) -> int:
        """What the map takes on the device."""
        return self._voxels.voxels.nbytes + self._voxels.starts.nbytes

    def align(self, scan_points: Any, guess: Any = None) -> Alignment:
        """From N x 3 points, on the host or device, and a 4 x 4 guess at T_map_scan (else the identity)."""
        return self.align_many(scan_points, [np.eye(4) if guess is None else guess])[0]

    def align_many(self, scan_points: Any, guesses: Any) -> list[Alignment]:
        """What `align` gives for each guess, in one batch."""
        guesses = pose.rigid(guesses, "guess")
        if len(guesses) > MAX_GUESSES:
            raise InputError(f"{len(guesses)} guesses are past the limit of {MAX_GUESSES}")
        scan = Scan.of(self.runtime, scan_points, self.resolution)
        if scan is None or not len(guesses):
            return [Alignment.unmatched(guess, _EMPTY) for guess in guesses]
        found = self._align(scan, guesses, coarse=True)

        # Where the map covers only part of the scan, its coarse voxels can drag a good guess away.
        failed = [index for index, match in enumerate(found) if not match.converged]
        if failed and self._search.has_coarse_stage and not scan.flat:
            for index, second in zip(failed, self._align(scan, guesses[failed], coarse=False), strict=True):
                if second.converged or second.transform_probability > found[index].transform_probability:
                    found[index] = second
        return found

    def relocalise(self, scan_points: Any, rough: Any, radius: float = 2.0, headings: int = 18) -> Alignment:
        """The best match at any heading, within about `radius` metres of a 4 x 4 pose or an (x, y, z)."""
        _require("radius", radius, Real, 0, 1e3)
        _require("headings", headings, Integral, 1, 360)
        if np.shape(rough) == (3,):
            rough = pose.from_xyz_rpy([*rough, 0, 0, 0])
        region = Region.disc(pose.rigid([rough], "rough pose")[0], radius, yaw=math.pi)
        if math.pi * (radius / (3 * self.resolution)) ** 2 * headings > MAX_GUESSES:
            raise InputError(f"a radius of {radius:g} m needs more than the limit of {MAX_GUESSES} guesses")
        verdict = self.locate(scan_points, region, Effort(2 * MAX_GUESSES, headings))
        return verdict.unless_tied(region).alignment

    def locate(self, scan_points: Any, region: Region, effort: Effort) -> Verdict:
        """The best match in or near a region, for the localiser."""
        scan = Scan.of(self.runtime, scan_points, self.resolution)
        if scan is None:
            return Verdict(Alignment.unmatched(region.centre, _EMPTY))
        (fit,) = self._search.refine(scan, region.centre[None], coarse=False)
        narrow = region.width <= self.resolution
        small = (narrow or region.radius <= self._validator.nearby) and region.yaw < 2 * SAME_HEADING
        if small and region.contains(fit.transform):
            verdict = self._validator.validate(
                scan, fit, region, narrow or self._confirms(fit, region.centre)
            )
            if verdict.alignment.converged:
                return verdict
        if degeneracy := self._validator.degeneracy(scan):
            return Verdict(Alignment.of(fit).refused(degeneracy))

        candidates = explore(self._search, scan, region, [fit.transform, *region.aliases], effort)
        verdict = self._climb(scan, region, candidates)
        if verdict.alignment.converged and not verdict.ties and effort.is_short_of(region, self.resolution):
            # A twin of this place may lie in a part of the region that had no start.
            found = verdict.alignment.transform
            centre = found.copy()
            centre[:2, 3] = region.centre[:2, 3]
            twins = explore(self._search, scan, replace(region, centre=centre), [found], TWINS)
            verdict = self._climb(scan, region, np.array([found, *twins]))
        return verdict

    def _climb(self, scan: Scan, region: Region, candidates: np.ndarray) -> Verdict:
        """Validates the first candidate against the others, and moves on to any pose that beats it."""
        best = candidates[0]
        for _ in range(_CLIMBS):
            (fit,) = self._search.refine(scan, best[None], coarse=False)
            verdict = self._validator.validate(scan, fit, region, expected=False, candidates=[*candidates])
            if verdict.better is None:
                break
            best = verdict.better
        return verdict

    def _align(self, scan: Scan, guesses: np.ndarray, coarse: bool) -> list[Alignment]:
        fits = self._search.refine(scan, guesses, coarse)
        return [self._validated(scan, fit, guess) for fit, guess in zip(fits, guesses, strict=True)]

    def _validated(self, scan: Scan, fit: Fit, guess: np.ndarray) -> Alignment:
        """How far off a guess may be is unknown here, so any pose nearby may be the right one."""
        if self._validator.is_obvious(scan, fit):
            return Alignment.of(fit)
        expected = self._confirms(fit, guess)
        region = Region.disc(guess, self._validator.nearby)
        verdict = self._validator.validate(scan, fit, region, expected)
        # The guess decides among equals only if it is right beside one. The covariance covers the others.
        return verdict.alignment if expected else verdict.unless_tied().alignment

    def _confirms(self, fit: Fit, guess: np.ndarray) -> bool:
        return Region.disc(guess, self.resolution / 2, yaw=math.radians(3)).contains(fit.transform)


def _stages(cell: float, neighbours: int, iterations: int, epsilon: float, step: float) -> list[Stage]:
    """A sample finds the basin on coarse voxels and its floor on fine ones. The whole scan finishes."""
    wide = cell * (1 << COARSE)
    coarse = Stage(wide, wide / 2, wide / 40, COARSE, 7, _SAMPLE, last_iteration=iterations * 2 // 5)
    sampled = Stage(cell, cell / 2, cell / 30, 0, neighbours, _SAMPLE, last_iteration=iterations * 3 // 4)
    whole = Stage(cell, step, epsilon, 0, neighbours, last_iteration=iterations)
    rating = Stage(cell, tolerance=min(0.1 * math.sqrt(cell), 0.2 * cell))
    return [stage for stage in (coarse, sampled, whole) if stage.last_iteration] + [rating]


def _require(name: str, value: Any, kind: type, low: float, high: float) -> None:
    if not (isinstance(value, kind) and low <= float(value) <= high):  # type: ignore[arg-type]
        wanted = "a whole number" if kind is Integral else "a number"
        raise InputError(f"{name} must be {wanted} from {low:g} to {high:g}, not {value!r}")
