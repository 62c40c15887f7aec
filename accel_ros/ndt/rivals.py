"""Other poses that a scan might have, and whether one of them puts a match in doubt."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry import pose
from accel_ros.ndt.verdict import Alignment

_SURE = 0.75  # a score that wrong matches reach only where the map repeats itself exactly
_BEATEN, _TIED = 0.1, -0.03  # a rival's lead in score


def merit(found: Alignment) -> tuple[bool, float]:
    return found.converged, found.transform_probability


def doubtful(found: Alignment, guess: np.ndarray, resolution: float) -> bool:
    """A middling match, and not one that merely confirms its guess, as those of a tracked vehicle do."""
    if not found.converged or found.score >= _SURE:
        return False
    metres, degrees = pose.error(found.transform, guess)
    return metres > resolution / 4 or degrees > 2


def quarter_turns(found: Alignment, sample: np.ndarray) -> np.ndarray:
    """The three turns about the middle of the scan, after which a room looks much the same."""
    placed = sample @ found.transform[:3, :3].T + found.transform[:3, 3]
    middle = np.percentile(placed, (2, 98), axis=0).mean(axis=0)
    turns = _headings(4)[1:]
    turns[:, :3, 3] = middle - turns[:, :3, :3] @ middle
    return turns @ found.transform


def around(centre: np.ndarray, radius: float, spacing: float, headings: int, limit: int) -> np.ndarray:
    """Poses on a level grid that covers a disc, each at evenly spread headings."""
    reach = math.floor(radius / spacing + 0.5)
    if (2 * reach + 1) ** 2 * headings > limit:
        raise InputError(f"a radius of {radius:g} m needs more than the limit of {limit} guesses")
    steps = spacing * np.arange(-reach, reach + 1)
    places = [(x, y, 0) for x in steps for y in steps if math.hypot(x, y) <= radius + spacing * 0.71]
    poses = np.tile(centre, (len(places), headings, 1, 1))
    poses[..., :3, :3] = _headings(headings)[:, :3, :3] @ centre[:3, :3]
    poses[..., :3, 3] += np.array(places)[:, None]
    return poses.reshape(-1, 4, 4)


def unless_beaten(found: Alignment, others: Iterable[Alignment], resolution: float) -> Alignment:
    return _unless_rivalled(found, others, resolution, _BEATEN)


def unless_tied(found: Alignment, others: Iterable[Alignment], resolution: float) -> Alignment:
    """For a search with no heading to prefer."""
    equals = (one for one in others if one.transform_probability > 0.97 * found.transform_probability)
    return _unless_rivalled(found, equals, resolution, _TIED)


def _unless_rivalled(
    found: Alignment, others: Iterable[Alignment], resolution: float, lead: float
) -> Alignment:
    for rival in others:
        if found.converged and rival.converged and rival.score > found.score + lead:
            metres, degrees = pose.error(rival.transform, found.transform)
            if metres > resolution or degrees > 20:
                reason = f"ambiguous: the scan also fits {metres:.1f} m and {degrees:.0f} degrees from here"
                return replace(found, converged=False, reason=reason)
    return found


def _headings(count: int) -> np.ndarray:
    angles, turns = np.arange(count) * math.tau / count, np.tile(np.eye(4), (count, 1, 1))
    turns[:, 0, 0] = turns[:, 1, 1] = np.cos(angles)
    turns[:, 0, 1], turns[:, 1, 0] = -np.sin(angles), np.sin(angles)
    return turns
