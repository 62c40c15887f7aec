"""Decides whether a search ended at the right pose, from the numbers that rating.h leaves.

An optimiser also comes to rest in wrong places, and the ground fits there as well as anywhere, so a sum
over all points tells little. We ask instead, for each direction: of the points that meet a surface facing
that way, what share lie on it? The score is that share in the worst direction.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from accel_ros.geometry import pose
from accel_ros.ndt.scan import Scan
from accel_ros.ndt.search import RATING

# As shares of the scan's points.
MIN_OVERLAP = 0.1
MIN_SUPPORT = 0.0025
_PLANE_SUPPORT = 0.01  # the edges of a plane can give it up to this much


@dataclass(frozen=True, eq=False)
class Alignment:
    """Where a scan lies in the map. Trust `transform` only if `converged`."""

    transform: np.ndarray  # 4 x 4, T_map_scan
    converged: bool
    reason: str  # "converged", or why not
    iterations: int
    score: float  # 0 to 1
    covariance: np.ndarray  # 6 x 6: the position of the scan's origin, then turns about the map's axes
    transform_probability: float  # Autoware's two scores
    nearest_voxel_likelihood: float


@dataclass(frozen=True)
class Judge:
    height: float  # of a point's score
    epsilon: float
    min_score: float

    def __call__(self, scan: Scan, transforms: np.ndarray, states: np.ndarray) -> list[Alignment]:
        # Laplace's approximation, moved from the pivot to the scan's origin.
        covariances = pose.shifted(
            states["inverse_hessian"] / self.height, transforms[:, :3, :3] @ -scan.pivot
        )
        found = []
        for transform, covariance, row in zip(transforms, covariances, states[_JUDGED].tolist(), strict=True):
            moved, iterations, overlap, support, score, density, nearest_density = row
            fault = self._fault(scan, moved, iterations, overlap, support, score)
            scores = (self.height * density, self.height * nearest_density)
            found.append(
                Alignment(transform, not fault, fault or "converged", iterations, score, covariance, *scores)
            )
        return found

    def _fault(
        self, scan: Scan, moved: float, iterations: int, overlap: float, support: float, score: float
    ) -> str:
        if overlap < MIN_OVERLAP:
            return f"too little overlap: {overlap:.0%} of the scan is near the map; check the guess"
        if support < _PLANE_SUPPORT and scan.flat:
            return "degenerate: the scan is a single plane, which can slide over the map"
        if not moved < self.epsilon:
            return f"still moving after {iterations} iterations"
        if support < MIN_SUPPORT:
            return "degenerate: the surfaces that match leave the scan free to slide or turn"
        if score < self.min_score:
            return f"poor fit: the score is {score:.2f}, and a match needs {self.min_score:g}"
        return ""


_JUDGED = ["moved", "iterations", *RATING]


def unmatched(guess: np.ndarray, reason: str) -> Alignment:
    return Alignment(guess, False, reason, 0, 0.0, 1e6 * np.eye(6), 0.0, 0.0)
