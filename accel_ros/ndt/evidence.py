"""What a downsampled scan's points say for or against poses, from the contacts that contacts.cl finds.

Every measure here is a share of the points that have something to say. None depends on how dense the scan
is, or on how much of it lies beyond the map.
"""

from __future__ import annotations

import numpy as np

from accel_ros.geometry import pose
from accel_ros.ndt.scan import Scan
from accel_ros.ndt.search import Search
from accel_ros.ndt.voxels import LEVEL

UNMAPPED, OUTLIER, NEAR, INLIER = range(4)  # as in contacts.cl
WEAK = 0.005  # a direction is weakly constrained if a smaller share of the points resist a move along it
_SIGMAS = 3.0
_RATIO = 2.0


class Evidence:
    """For several poses of one scan. The first is the match, with which the others are compared."""

    def __init__(self, search: Search, downsampled: Scan, transforms: np.ndarray) -> None:
        contacts = search.contacts(downsampled, transforms)
        self._normals = contacts[..., :3]
        self._classes = contacts[..., 3].astype(np.int8)
        # A floor fits under any level pose, so its points vote for none.
        self._on_floor = (self._classes >= NEAR) & (np.abs(self._normals[..., 2]) > LEVEL)
        self._votes = (self._classes == INLIER) & ~self._on_floor

    @property
    def votes(self) -> np.ndarray:
        return self._votes.sum(axis=1)

    def score(self, rays: np.ndarray | None = None) -> float:
        """Of the points that meet a flat surface facing some way, the share that lie on it, in the worst way.

        A point that is only near its surface counts for half. A direction that few surfaces face takes
        the share of all the mapped points that are not on a floor.

        Given the `rays` from the sensor to the points, in the map's axes, the score excuses a point that
        falls short of its surface: something that the map lacks may stand there.
        """
        normals = self._normals[0].astype(np.float64)
        if rays is not None:
            normals[(self._classes[0] == OUTLIER) & ((normals * rays).sum(axis=1) < 0)] = 0
        weights = np.array([0, 0, 0.5, 1])[self._classes[0]]
        mapped = (self._classes[0] != UNMAPPED) & ~self._on_floor[0]
        overall = weights[mapped].sum() / max(mapped.sum(), 1)
        prior = max(WEAK * len(normals), 3) * np.eye(3)
        held = (normals.T * weights) @ normals + overall * prior
        met = normals.T @ normals + prior
        return float(np.linalg.eigvals(np.linalg.solve(met, held)).real.min())

    def weak_directions(self, levers: np.ndarray) -> np.ndarray:
        """K x 6 unit motions that the matched surfaces hardly resist. See `Motions` for `levers`."""
        normals = self._normals[0] * (self._classes[0] == INLIER)[:, None]
        jacobian = np.hstack([normals, np.cross(levers, normals)])
        stiffness, directions = np.linalg.eigh(jacobian.T @ jacobian)
        mapped = np.count_nonzero(self._classes[0])
        return directions.T[stiffness < max(WEAK * mapped, 2)]

    def compare(self, reference: int = 0) -> np.ndarray:
        """For each pose: -1 if it fits worse than the reference, 1 if better, and 0 if the scan cannot tell.

        This is McNemar's test: only the points that one pose explains and the other does not are counted.
        One side must lead by more than chance, and by a ratio, since points on one object vote together.
        """
        misses = self._classes < NEAR
        for_other = (self._votes & misses[reference]).sum(axis=1)
        against = (self._votes[reference] & misses).sum(axis=1)
        lead = for_other - against
        significant = lead**2 > _SIGMAS**2 * (for_other + against)
        clear = np.maximum(for_other, against) > _RATIO * np.minimum(for_other, against)
        return np.sign(lead) * (significant & clear)


class Motions:
    """Small moves of a placed scan, as six numbers in metres: a translation, and a rotation about its pivot.

    A rotation counts as the distance that it moves a typical point, so that one length serves for both.
    """

    def __init__(self, downsampled: Scan, transform: np.ndarray) -> None:
        self._transform = transform
        self._pivot = downsampled.pivot
        self._arm = transform[:3, :3] @ downsampled.pivot  # from the scan's origin to its pivot
        levers = (downsampled.host - downsampled.pivot).clip(-1e6, 1e6) @ transform[:3, :3].T
        typical = max(float(np.median(np.linalg.norm(levers, axis=1))), downsampled.resolution)
        self.levers = levers / typical  # of the points, from the pivot, in the map's axes
        self._scale = np.array([1, 1, 1, typical, typical, typical])

    def to(self, other: np.ndarray) -> np.ndarray:
        translation = (other - self._transform)[:3] @ (*self._pivot, 1)
        rotation = pose.rotation_vector(other[:3, :3] @ self._transform[:3, :3].T)
        return np.concatenate([translation, rotation]) * self._scale

    def along(self, direction: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """The pose after each of several multiples of one motion."""
        translation, rotation = np.split(direction / self._scale, 2)
        rate = np.linalg.norm(rotation)
        cross = np.cross(np.eye(3), rotation / max(rate, 1e-12))
        angles = rate * offsets[:, None, None]
        rotations = np.eye(3) + np.sin(angles) * cross + (1 - np.cos(angles)) * (cross @ cross)
        moved = np.tile(self._transform, (len(offsets), 1, 1))
        moved[:, :3, :3] = rotations @ self._transform[:3, :3]
        moved[:, :3, 3] += self._arm - rotations @ self._arm + offsets[:, None] * translation
        return moved

    def apply(self, motion: np.ndarray) -> np.ndarray:
        return self.along(motion, np.ones(1))[0]

    def covariance(self, deviations: np.ndarray) -> np.ndarray:
        """Of the scan's origin, if each of K x 6 motions is one independent standard deviation."""
        unscaled = deviations / self._scale
        return pose.covariance_at(unscaled.T @ unscaled, -self._arm)
