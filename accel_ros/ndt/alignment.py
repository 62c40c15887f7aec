"""The result of a match."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from accel_ros.ndt.search import Fit


@dataclass(frozen=True, eq=False)
class Alignment:
    """Where a scan lies in the map. Trust `transform` only if `converged`, and within `covariance`."""

    transform: np.ndarray  # 4 x 4, T_map_scan
    converged: bool
    reason: str  # "converged", or why not
    iterations: int
    score: float  # 0 to 1
    covariance: np.ndarray  # 6 x 6: the position of the scan's origin, then rotations about the map's axes
    transform_probability: float  # Autoware's two scores
    nearest_voxel_likelihood: float

    @classmethod
    def of(cls, fit: Fit) -> Alignment:
        scores = (fit.transform_probability, fit.nearest_voxel_likelihood)
        return cls(fit.transform, True, "converged", fit.iterations, fit.score, fit.covariance, *scores)

    @classmethod
    def unmatched(cls, guess: np.ndarray, reason: str) -> Alignment:
        return cls(guess, False, reason, 0, 0.0, 1e6 * np.eye(6), 0.0, 0.0)

    def refused(self, reason: str) -> Alignment:
        return replace(self, converged=False, reason=reason)
