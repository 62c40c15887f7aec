"""Turns a cloud into normal distributions, in the hash table that voxels.h reads."""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass

import numpy as np

from accel_ros.errors import InputError
from accel_ros.formats.cloud import measured
from accel_ros.runtime import Runtime

VOXEL = np.dtype(
    [("key", "i4", 3), ("mean", "f4", 3), ("precision", "f4", 6), ("facing", "f4", 3), ("occupied", "u4")]
)
COARSE = 2  # the level of the voxels that start a search: they are 1 << COARSE times as wide
MAX_CELLS = 1 << 28  # from the origin, along each axis
# These three are Autoware's, so that its score thresholds carry over.
MIN_POINTS = 6
MIN_EIGENVALUE = 0.01  # of the largest
OUTLIER_RATIO = 0.55
_FLAT = 0.3  # a voxel is a surface if it is thinner than this share of its width
LEVEL = 0.8  # a surface is a floor or a ceiling if its normal has a z over this
_PARTS = 3  # along each side of a voxel, for its `occupied` bits
_BLUR = 0.2  # fine voxels for each level: coarse voxels are widened, so that they pull from further away
_UPPER = np.triu_indices(3)
_BATCH = 1 << 19  # points at a time, which bounds the host's memory
log = logging.getLogger(__name__)


class VoxelMap:
    """The occupied voxels of a map, at two sizes, on a device. Each takes 72 bytes."""

    def __init__(self, runtime: Runtime, points: np.ndarray, resolution: float) -> None:
        batches = [_Moments.of(points[i : i + _BATCH], resolution) for i in range(0, len(points) + 1, _BATCH)]
        fine = _Moments.merged(
            np.hstack([batch.cells for batch in batches]),
            np.hstack([batch.sums for batch in batches]),
            np.hstack([batch.occupied for batch in batches]),
        )
        voxels = fine.voxels(0, resolution)
        if not len(voxels):
            raise InputError(
                f"no voxel of {resolution:g} m holds {MIN_POINTS} of the map's {int(fine.sums[0].sum())} "
                "usable points; use a larger resolution or a denser map"
            )
        self.resolution = resolution
        # The host keeps the voxels' means in order of x, and for each whether it is not a floor's.
        means = voxels["key"] * float(resolution) + voxels["mean"]
        order = np.argsort(means[:, 0], kind="stable")
        self.means = np.asfortranarray(means[order])
        self.upright = np.abs(voxels["facing"][order, 2]) < LEVEL
        self.fault = ""  # what is wrong with the map, to explain matches that fail
        counts = fine.sums[0]
        unused = counts[counts < MIN_POINTS].sum() / counts.sum()
        if unused > 0.5:
            self.fault = (
                f"the map is too thin for a resolution of {resolution:g} m: {unused:.0%} of its points are "
                f"in voxels that hold under {MIN_POINTS}; use a larger resolution or a denser map"
            )
        grain = np.spacing(np.float32(np.median(np.abs(fine.cells).max(axis=0)) * resolution))
        if points.dtype == np.float32 and grain > resolution / 50:
            log.warning(
                f"the map is float32, which this far from its origin has steps of {grain:.2g} m; "
                "store it as float64, or move its origin"
            )
        voxels = np.concatenate([voxels, fine.coarser(COARSE, resolution).voxels(COARSE, resolution)])
        self.buckets = 2 * len(voxels)
        bucket = _hash(voxels["key"]).astype(np.int64) * self.buckets >> 32
        starts = np.cumsum(np.bincount(bucket + 1, minlength=self.buckets + 1), dtype=np.uint32)
        self.voxels = runtime.upload(voxels[np.argsort(bucket, kind="stable")])
        self.starts = runtime.upload(starts)


def score_shape(resolution: float) -> tuple[float, float]:
    """The height and the sharpness of a point's score: Magnusson's -d1 and d2."""
    odds = 10 * (1 - OUTLIER_RATIO) * resolution**3 / OUTLIER_RATIO
    height = math.log1p(odds)
    return height, -2 * math.log(math.log1p(odds * math.exp(-0.5)) / height)


@dataclass(frozen=True)
class _Moments:
    """For each cell (a column): its points' count, sum and sum of products, from the cell's low corner."""

    cells: np.ndarray  # 3 x N
    sums: np.ndarray  # 10 x N
    occupied: np.ndarray  # N; see voxels.h

    @classmethod
    def of(cls, points: np.ndarray, width: float) -> _Moments:
        positions = np.ascontiguousarray(measured(points).T, np.float64)
        if (farthest := np.abs(positions).max(initial=0)) >= MAX_CELLS * width:
            raise InputError(
                f"the map has a coordinate of {farthest:g} m; at this resolution the limit is "
                f"{MAX_CELLS * width:g} m"
            )
        cells = np.floor(positions / width)
        inside = positions - cells * width
        products = inside[_UPPER[0]] * inside[_UPPER[1]]
        sums = np.vstack([np.ones_like(inside[0]), inside, products])
        x, y, z = (inside * (_PARTS / width)).clip(0, _PARTS - 1).astype(np.uint32)
        return cls.merged(cells.astype(np.int64), sums, np.uint32(1) << x + _PARTS * (y + _PARTS * z))

    @classmethod
    def merged(cls, cells: np.ndarray, sums: np.ndarray, occupied: np.ndarray) -> _Moments:
        """Adds up the columns of equal cells."""
        if not cells.size:
            return cls(cells, sums, occupied)
        low = cells.min(axis=1, keepdims=True)
        extent = (cells.max(axis=1) - low[:, 0] + 1).tolist()
        if math.prod(extent) >= 1 << 63:
            raise InputError(f"the map spans {extent} voxels; their product must be under 2^63")
        keys, group = np.unique(np.ravel_multi_index(tuple(cells - low), extent), return_inverse=True)
        totals = np.array([np.bincount(group, row) for row in sums])
        union = np.zeros(len(keys), np.uint32)
        np.bitwise_or.at(union, group, occupied)
        return cls(low + np.unravel_index(keys, extent), totals, union)

    def coarser(self, level: int, resolution: float) -> _Moments:
        corner = self.cells % (1 << level) * resolution
        count, first, second = np.split(self.sums, [1, 4])
        moved = first + count * corner
        second = second + corner[_UPPER[0]] * moved[_UPPER[1]] + first[_UPPER[0]] * corner[_UPPER[1]]
        return self.merged(
            self.cells >> level, np.vstack([count, moved, second]), np.zeros_like(self.occupied)
        )

    def voxels(self, level: int, resolution: float) -> np.ndarray:
        full = self.sums[0] >= MIN_POINTS * (2 if level else 1)  # which bounds a scattered map's memory
        count, first, second = np.split(self.sums[:, full].T, [1, 4], axis=1)
        mean = first / count
        covariance = np.empty((len(mean), 3, 3))
        covariance[:, _UPPER[1], _UPPER[0]] = second - first[:, _UPPER[0]] * mean[:, _UPPER[1]]
        variances, axes = np.linalg.eigh(covariance)
        flat = variances[:, :1] < _FLAT**2 * variances[:, 1:2]
        # Autoware starts the sum of products at the identity, which widens voxels that have few points.
        # That would swamp voxels smaller than any that it uses, so under 0.5 m it shrinks with them.
        variances = (variances + min(2 * resolution, 1) ** 2) / (count - 1)
        variances = np.maximum(variances, MIN_EIGENVALUE * variances[:, 2:])
        variances += (_BLUR * level * resolution) ** 2
        weighted = axes * (score_shape(resolution)[1] / variances)[:, None]
        voxels = np.zeros(len(mean), VOXEL)
        voxels["key"] = self.cells[:, full].T * (1, 1, 4) + (0, 0, level)
        voxels["mean"] = mean
        voxels["precision"] = (weighted @ axes.transpose(0, 2, 1))[:, _UPPER[0], _UPPER[1]]
        voxels["facing"] = axes[:, :, 0] * flat
        # With under three points for each part that has any, a part may be empty by chance.
        # A flat voxel is described well enough by its plane.
        occupied = self.occupied[full]
        parts = np.unpackbits(occupied[:, None].view(np.uint8), axis=1).sum(axis=1)
        known = (count[:, 0] >= 3 * parts) & ~flat[:, 0]
        voxels["occupied"] = np.where(known, occupied, (1 << _PARTS**3) - 1)
        return voxels


def _hash(keys: np.ndarray) -> np.ndarray:
    mixed = keys.astype(np.uint32) @ np.array([0x8DA6B343, 0xD8163841, 0xCB1AB31F], np.uint32)
    return (mixed ^ mixed >> 15) * np.uint32(0x9E3779B1)
