"""Searches a wide region for the poses that are worth validating."""

import math
from typing import NamedTuple

import numpy as np

from accel_ros.ndt import hypotheses
from accel_ros.ndt.evidence import Evidence
from accel_ros.ndt.hypotheses import Region
from accel_ros.ndt.scan import Scan
from accel_ros.ndt.search import Search

_SPACING = 3  # voxels between starts, which the coarse stage bridges
_MAX_STEPS = 100  # from the centre
_CLOSE = 4  # voxels from the centre
_POINTS = 384
_FINALISTS = 16


class Effort(NamedTuple):
    """A region that needs more than `starts` gets those nearest its centre, and others that `seed` picks."""

    starts: int
    headings: int = 12  # in a whole turn
    seed: int = 0

    def yaws(self, region: Region) -> np.ndarray:
        step = math.tau / self.headings
        to_each_side = math.ceil(region.yaw / step - 0.5)
        return step * np.arange(-to_each_side, to_each_side + 1)[: self.headings]

    def is_short_of(self, region: Region, resolution: float) -> bool:
        return len(_offsets(region, resolution)) * len(self.yaws(region)) > self.starts


TWINS = Effort(starts=4000, headings=1)  # for places that look like one that has been found


def explore(
    search: Search, scan: Scan, region: Region, known: list[np.ndarray], effort: Effort
) -> np.ndarray:
    """The best few optima in the region. Of those that fit equally well, the nearest to its centre is first.

    The `known` poses compete too.
    """
    starts = _starts(region, scan.resolution, effort)
    sample = scan.downsampled.first(_POINTS)
    # Coarse voxels blur racks and pillars into walls, so the middle of the region gets close starts too.
    close = hypotheses.lattice(
        scan.resolution, min(region.radius + scan.resolution, _CLOSE * scan.resolution)
    )
    optima = np.concatenate(
        [
            search.optima(sample, hypotheses.translated(region.centre, close)),
            search.optima(sample, starts, coarse=True),
        ]
    )
    optima = hypotheses.distinct(optima, scan.pivot, scan.resolution / 2)
    ranking = np.argsort(-Evidence(search, sample, optima).votes, kind="stable")
    finalists = search.optima(scan.downsampled, np.array([*known, *optima[ranking[:_FINALISTS]]]))

    evidence = Evidence(search, scan.downsampled, finalists)
    beaten = evidence.compare(int(evidence.votes.argmax())) < 0
    outside = np.array([not region.contains(transform) for transform in finalists])
    distances = np.linalg.norm(finalists[:, :3, 3] - region.centre[:3, 3], axis=1) // scan.resolution
    return finalists[np.lexsort((distances, outside, beaten))]


def _offsets(region: Region, resolution: float) -> np.ndarray:
    spacing = _SPACING * resolution
    covered = region.grown(spacing / math.sqrt(2))
    offsets = hypotheses.lattice(spacing, min(covered.radius, _MAX_STEPS * spacing))
    return offsets[covered.covers(region.centre[:2, 3] + offsets)]


def _starts(region: Region, resolution: float, effort: Effort) -> np.ndarray:
    yaws = effort.yaws(region)
    offsets = _offsets(region, resolution)
    half = max(effort.starts // len(yaws) // 2, 1)
    if len(offsets) > 2 * half:
        further = np.random.default_rng(effort.seed).permutation(offsets[half:])
        offsets = np.concatenate([offsets[:half], further[:half]])
    headed = hypotheses.rotated(region.centre, yaws, region.centre[:3, 3])
    return np.concatenate([hypotheses.translated(transform, offsets) for transform in headed])
