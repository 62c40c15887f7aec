"""Places a scan along a direction in which the optimiser cannot, such as the length of a corridor.

Walls that run that way swamp the few things that mark the place, so the optimiser stops almost anywhere.
Counting the points that lie on the map, at each of many offsets, is blind to those walls.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from accel_ros.ndt.evidence import Evidence, Motions
from accel_ros.ndt.scan import Scan
from accel_ros.ndt.search import Search

_MAX_STEPS = 100  # to each side
_MAX_REACH = 50  # voxels


@dataclass(frozen=True)
class Profile:
    """Offsets are in metres along the direction, from the pose that was profiled."""

    offset: float  # where the scan belongs
    deviation: float
    free: bool  # whether the scan could not tell, so that `offset` is as near to the guess as it allows
    ties: list[float]  # other places that fit as well

    @classmethod
    def of(
        cls,
        search: Search,
        downsampled: Scan,
        motions: Motions,
        direction: np.ndarray,
        guess: float,
        reach: float,
    ) -> Profile:
        resolution = downsampled.resolution
        reach = min(reach, _MAX_REACH * resolution)
        steps = min(math.ceil(6 * reach / resolution), _MAX_STEPS)
        offsets = np.linspace(-reach, reach, 2 * steps + 1)
        evidence = Evidence(search, downsampled, motions.along(direction, offsets))
        votes = evidence.votes
        plausible = np.flatnonzero(evidence.compare(int(votes.argmax())) >= 0)
        runs = np.split(plausible, np.flatnonzero(np.diff(plausible) > 2) + 1)
        nearest, *others = sorted(runs, key=lambda run: np.abs(offsets[run] - guess).min())
        ties = [float(max(offsets[run], key=lambda offset: abs(offset - guess))) for run in others]

        low, high = offsets[nearest[[0, -1]]]
        if nearest[0] == 0 or nearest[-1] == 2 * steps or high - low > 2 * resolution:
            if nearest[0] > 0:
                guess = max(guess, low)
            if nearest[-1] < 2 * steps:
                guess = min(guess, high)
            return cls(guess, max((high - low) / 2, resolution), True, ties)
        middle = np.average(offsets[nearest], weights=votes[nearest] - votes[nearest].min() + 1)
        return cls(float(middle), (high - low + reach / steps) / 4, False, ties)
