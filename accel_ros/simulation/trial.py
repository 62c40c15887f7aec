"""Runs the localiser on a drive, and counts what a robot would suffer."""

from __future__ import annotations

import time
from dataclasses import dataclass

import numpy as np

from accel_ros.ndt.localiser import Estimate, Localiser
from accel_ros.ndt.matcher import NdtMatcher
from accel_ros.simulation.drive import Drive, Sweep
from accel_ros.stages.cloud import DeviceCloud

WRONG = 0.5  # m
RIGHT = 0.1  # m


@dataclass(frozen=True, eq=False)
class Outcome:
    """Of one scan."""

    time: float
    clear: bool
    published: bool
    reason: str
    pose: np.ndarray
    error: float  # m
    sigmas: float  # the error, in stated deviations along its own direction
    seconds: float  # that the localiser took

    @classmethod
    def of(cls, sweep: Sweep, estimate: Estimate, seconds: float) -> Outcome:
        offset = (estimate.pose - sweep.truth)[:3, 3]
        error = float(np.linalg.norm(offset))
        sigmas = error**2 / np.sqrt(offset @ estimate.covariance[:3, :3] @ offset)
        match = estimate.match
        return cls(
            sweep.time, sweep.clear, match.converged, match.reason, estimate.pose, error, sigmas, seconds
        )

    @property
    def misleading(self) -> bool:
        return self.published and self.error > WRONG and self.sigmas > 3

    @property
    def right(self) -> bool:
        return self.error < RIGHT


def follow(matcher: NdtMatcher, drive: Drive, seconds: float) -> list[Outcome]:
    """The localiser is told where the drive starts, and nothing else."""
    localiser = Localiser()
    localiser.start(drive.pose(0))
    outcomes = []
    for sweep in drive.sweeps(seconds):
        began = time.perf_counter()
        estimate = localiser.update(matcher, sweep.stamp, DeviceCloud.upload(matcher.runtime, sweep.points))
        outcomes.append(Outcome.of(sweep, estimate, time.perf_counter() - began))
    return outcomes


def recovery(outcomes: list[Outcome], since: float) -> float:
    """Seconds from a time to the next published pose that is not wrong."""
    found = (o.time for o in outcomes if o.time > since - 1e-6 and o.published and o.error <= WRONG)
    return max(next(found, np.inf) - since, 0.0)
