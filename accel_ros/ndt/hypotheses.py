"""Regions in which a scan may have been taken, and the poses that a search of one starts from."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

SAME_HEADING = math.radians(15)  # one start serves for headings this far to either side


@dataclass(frozen=True, eq=False)
class Region:
    """A level ellipse of positions about a pose, with headings up to `yaw` to either side of that pose's."""

    centre: np.ndarray  # 4 x 4
    shape: np.ndarray  # 2 x 2; its eigenvalues are the squares of the half-axes
    yaw: float = SAME_HEADING
    aliases: Sequence[np.ndarray] = ()  # look-alike poses elsewhere, which earlier scans could not rule out
    certain: bool = False  # whether a track bounds the region, so that no other pose is possible

    @classmethod
    def disc(cls, centre: np.ndarray, radius: float, yaw: float = SAME_HEADING) -> Region:
        return cls(centre, max(radius, 1e-6) ** 2 * np.eye(2), yaw)

    @cached_property
    def radius(self) -> float:
        """The longer half-axis."""
        (xx, xy), (_, yy) = self.shape
        return math.sqrt((xx + yy) / 2 + math.hypot((xx - yy) / 2, xy))

    @property
    def width(self) -> float:
        """The shorter half-axis."""
        return math.sqrt(max(self.shape.trace() - self.radius**2, 0))

    def extent(self, direction: np.ndarray) -> float:
        """How far the region reaches along a unit vector."""
        return math.sqrt(direction[:2] @ self.shape @ direction[:2])

    def contains(self, transform: np.ndarray) -> bool:
        return self.covers(transform[None, :2, 3])[0] and angle(transform, self.centre) <= self.yaw

    def admits(self, transform: np.ndarray, slack: float) -> bool:
        """Whether the pose is possible: in the region, or within `slack` metres of an alias."""
        if not self.certain or self.contains(transform):
            return True
        return any(math.dist(alias[:3, 3], transform[:3, 3]) < slack for alias in self.aliases)

    def covers(self, positions: np.ndarray) -> np.ndarray:
        """For N x 2 positions, whether each is in the ellipse."""
        offsets = positions - self.centre[:2, 3]
        return (offsets @ np.linalg.inv(self.shape) * offsets).sum(axis=1) <= 1

    def grown(self, metres: float) -> Region:
        variances, axes = np.linalg.eigh(self.shape)
        return replace(self, shape=axes * (np.sqrt(variances) + metres) ** 2 @ axes.T)


def angle(first: np.ndarray, second: np.ndarray) -> float:
    """Of the rotation between two poses, in radians."""
    cosine = (np.vdot(first[:3, :3], second[:3, :3]) - 1) / 2
    return math.acos(min(max(cosine, -1), 1))


def lattice(spacing: float, radius: float) -> np.ndarray:
    """N x 2 points of a square grid within `radius` of the origin, nearest first."""
    count = math.floor(radius / spacing)
    points = spacing * np.mgrid[-count : count + 1, -count : count + 1].reshape(2, -1).T
    distances = np.hypot(*points.T)
    order = np.argsort(distances, kind="stable")
    return points[order[distances[order] <= radius]]


def translated(transform: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """A copy of the pose for each of N x 2 level offsets."""
    poses = np.tile(transform, (len(offsets), 1, 1))
    poses[:, :2, 3] += offsets
    return poses


def rotated(transform: np.ndarray, yaws: np.ndarray, pivot: np.ndarray) -> np.ndarray:
    """A copy of the pose for each yaw about an upright axis through `pivot`, which is in the map's frame."""
    rotations = np.tile(np.eye(4), (len(yaws), 1, 1))
    rotations[:, 0, 0] = rotations[:, 1, 1] = np.cos(yaws)
    rotations[:, 1, 0] = np.sin(yaws)
    rotations[:, 0, 1] = -np.sin(yaws)
    rotations[:, :3, 3] = pivot - rotations[:, :3, :3] @ pivot
    return rotations @ transform


def distinct(transforms: np.ndarray, pivot: np.ndarray, width: float) -> np.ndarray:
    """The poses, less those that put a scan's `pivot` in the same cell and orientation as an earlier one."""
    cells = (transforms[:, :3, :3] @ pivot + transforms[:, :3, 3]) / width
    orientations = transforms[:, :3, :3].reshape(-1, 9) / 0.1
    _, firsts = np.unique(
        np.rint(np.hstack([cells, orientations])).astype(np.int64), axis=0, return_index=True
    )
    return transforms[np.sort(firsts)]
