"""Where a vehicle probably is at a scan's time. Times are in seconds."""

import bisect
import math

import numpy as np

from accel_ros.geometry import pose

MAX_POSES = 2000
PATIENCE = 2.0


class Trajectory:
    """Recent poses, in order of time."""

    def __init__(self) -> None:
        self._times: list[float] = []
        self._poses: list[np.ndarray] = []

    def add(self, time: float, place: np.ndarray) -> None:
        """A pose from the past replaces all that came after it, as when a bag loops."""
        end = bisect.bisect_left(self._times, time)
        self._times[end:], self._poses[end:] = [time], [place]
        del self._times[:-MAX_POSES], self._poses[:-MAX_POSES]

    def clear(self) -> None:
        del self._times[:], self._poses[:]

    def at(self, time: float, timeout: float, max_jump: float = math.inf) -> np.ndarray | None:
        """Interpolated, or extrapolated past the ends. None if no pose is within `timeout` of `time`."""
        after = max(1, min(bisect.bisect_left(self._times, time), len(self._times) - 1))
        times, poses = self._times[after - 1 : after + 1], self._poses[after - 1 : after + 1]
        gaps = [abs(time - known) for known in times]
        if not gaps or min(gaps) > timeout:
            return None
        # A long gap or a jump between two poses says nothing about the speed.
        if len(times) == 1 or times[1] - times[0] > 2 * timeout or pose.error(*poses)[0] > max_jump:
            return poses[gaps.index(min(gaps))]
        return pose.between(poses[0], poses[1], (time - times[0]) / (times[1] - times[0]))


class MotionModel:
    """Carries on at the speed of the last two matches for up to PATIENCE, then waits at the last."""

    def __init__(self, start: np.ndarray | None = None, otherwise: np.ndarray | None = None) -> None:
        self.last = otherwise if start is None else start
        self.otherwise = otherwise  # a second place to look, if the first match fails
        self.confirmed = False  # whether a match has followed `start`
        self._matches = Trajectory()

    def add(self, time: float, place: np.ndarray) -> None:
        self._matches.add(time, place)
        self.last, self.confirmed = place, True

    def at(self, time: float) -> np.ndarray | None:
        predicted = self._matches.at(time, PATIENCE)
        return self.last if predicted is None else predicted
