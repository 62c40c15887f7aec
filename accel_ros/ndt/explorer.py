"""Searches a wide region for the poses that are worth validating."""

import math

import numpy as np

from accel_ros.ndt import hypotheses
from accel_ros.ndt.evidence import Evidence
from accel_ros.ndt.hypotheses import Region
from accel_ros.ndt.scan import Scan
from accel_ros.ndt.search import Search

_SPACING = 3  # voxels between starts, which the coarse stage bridges
_POINTS = 384
_FINALISTS = 16


def explore(
    search: Search,
    scan: Scan,
    region: Region,
    known: list[np.ndarray],
    headings: int = 12,
    budget: int = 600,
    attempt: int = 0,
) -> np.ndarray:
    """The best few optima in the region. Of those that fit equally well, the nearest to its centre is first.

    `known` are poses that compete too, and `headings` is the number of starts in a whole turn. A region
    that needs more starts than `budget` gets those nearest its centre and, at each `attempt`, some others.
    """
    starts = _starts(region, _SPACING * scan.resolution, headings, budget, attempt)
    sample = scan.witnesses.first(_POINTS)
    optima = search.optima(sample, starts, coarse=True)
    optima = hypotheses.distinct(optima, scan.pivot, scan.resolution / 2)
    ranking = np.argsort(-Evidence(search, sample, optima).votes, kind="stable")
    finalists = search.optima(scan.witnesses, np.array([*known, *optima[ranking[:_FINALISTS]]]))

    evidence = Evidence(search, scan.witnesses, finalists)
    beaten = evidence.compare(int(evidence.votes.argmax())) < 0
    outside = [not region.contains(transform) for transform in finalists]
    distances = np.linalg.norm(finalists[:, :3, 3] - region.centre[:3, 3], axis=1) // scan.resolution
    return finalists[np.lexsort((distances, outside, beaten))]


def _starts(region: Region, spacing: float, headings: int, budget: int, attempt: int) -> np.ndarray:
    step = math.tau / headings
    to_each_side = math.ceil(region.yaw / step - 0.5)
    yaws = step * np.arange(-to_each_side, to_each_side + 1)[:headings]
    covered = region.grown(0.71 * spacing)
    offsets = hypotheses.lattice(spacing, covered.radius)
    offsets = offsets[covered.covers(region.centre[:2, 3] + offsets)]

    half = max(budget // len(yaws) // 2, 1)
    if len(offsets) > 2 * half:
        further = np.random.default_rng(attempt).permutation(offsets[half:])
        offsets = np.concatenate([offsets[:half], further[:half]])
    turned = hypotheses.rotated(region.centre, yaws, region.centre[:3, 3])
    return np.concatenate([hypotheses.translated(transform, offsets) for transform in turned])
