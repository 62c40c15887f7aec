"""Decides whether a search ended at the right pose, from the evidence that its last pass gathered.

An optimiser also comes to rest in wrong places, and the ground fits there as well as anywhere, so a sum
over all points tells little. We ask instead, for each direction: of the points that meet a surface facing
that way, what share lie on it? The score is that share in the worst direction.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from accel_ros.ndt.voxels import score_shape

MIN_OVERLAP = 0.1  # of the scan's points
MIN_SUPPORT = 0.0025  # of the scan's points, for the freest motion
# Each direction starts with this share of the points against it, and with this much of those off the map.
_DOUBT, _DOUBT_OFF_MAP = 0.002, 0.05
_UNKNOWN = 1e6 * np.eye(6)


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
    resolution: float
    epsilon: float
    min_score: float

    def __call__(
        self, transforms: np.ndarray, states: np.ndarray, pivot: np.ndarray, flat: bool
    ) -> list[Alignment]:
        fit, rating = states["fit"], states["rating"]
        points = np.maximum(rating["points"], 1, dtype=np.float64)
        overlap = rating["covered"] / points
        held = symmetric(rating["hessian"]) / points[:, None, None]
        met = symmetric(rating["gradient"]) / points[:, None, None]
        met += (_DOUBT + _DOUBT_OFF_MAP * (1 - overlap))[:, None, None] * np.eye(3)
        whiten = np.linalg.inv(np.linalg.cholesky(met))
        score = np.linalg.eigvalsh(whiten @ held[:, :3, :3] @ whiten.swapaxes(1, 2))[:, 0].clip(0, 1)

        scale = np.ones((len(states), 6, 1))  # makes turns comparable with shifts
        scale[:, 3:, 0] = np.sqrt(fit["score"] / (fit["lever"] + 1e-30))[:, None]
        support = np.linalg.eigvalsh(scale * held * scale.swapaxes(1, 2))[:, 0]

        height = score_shape(self.resolution)[0]
        covariances = _covariances(height * symmetric(fit["hessian"]), transforms[:, :3, :3] @ pivot)
        probability = height * rating["score"] / points
        likelihood = height * rating["nearest"] / np.maximum(rating["covered"], 1)
        numbers = (overlap, support, score, states["moved"], states["iterations"], probability, likelihood)
        found = []
        for transform, covariance, *row in zip(
            transforms, covariances, *(column.tolist() for column in numbers), strict=True
        ):
            fault = self._fault(flat, *row[:5])
            reason = fault or "converged"
            found.append(Alignment(transform, not fault, reason, row[4], row[2], covariance, *row[5:]))
        return found

    def _fault(
        self, flat: bool, overlap: float, support: float, score: float, moved: float, iterations: int
    ) -> str:
        if overlap < MIN_OVERLAP:
            return f"too little overlap: {overlap:.0%} of the scan is near the map; check the guess"
        if flat:
            return "degenerate: the scan is a single plane, which can slide over the map"
        if not moved < self.epsilon:
            return f"still moving after {iterations} iterations"
        if support < MIN_SUPPORT:
            return "degenerate: the surfaces that match leave the scan free to slide or turn"
        if score < self.min_score:
            return f"poor fit: the score is {score:.2f}, and a match needs {self.min_score:g}"
        return ""


def unmatched(guess: np.ndarray, reason: str) -> Alignment:
    return Alignment(guess, False, reason, 0, 0.0, _UNKNOWN.copy(), 0.0, 0.0)


def symmetric(upper: np.ndarray) -> np.ndarray:
    """Matrices from the rows of their upper triangles."""
    return upper.astype(np.float64)[..., _MIRRORS[upper.shape[-1]]]


def _mirror(size: int) -> np.ndarray:
    index = np.zeros((size, size), int)
    index[np.triu_indices(size)] = range(size * (size + 1) // 2)
    return np.maximum(index, index.T)


_MIRRORS = {6: _mirror(3), 21: _mirror(6)}
_CROSS = np.cross(np.eye(3)[:, None], np.eye(3)).swapaxes(1, 2).reshape(3, 9)  # v @ _CROSS is v's matrix


def _covariances(hessians: np.ndarray, levers: np.ndarray) -> np.ndarray:
    """Laplace's approximation, moved from the pivot to the scan's origin. Nothing known is 1e6."""
    stiffness, axes = np.linalg.eigh(hessians)
    roots = axes / np.sqrt(np.maximum(stiffness, 1e-6))[:, None]
    roots[:, :3] += (levers @ _CROSS).reshape(-1, 3, 3) @ roots[:, 3:]
    return roots @ roots.swapaxes(1, 2)
