"""A filter's recent poses. Times are in seconds."""

import bisect
import math

import numpy as np

from accel_ros.geometry import pose
from accel_ros.ndt.clock import LOOP

MAX_POSES = 2000


class Trajectory:
    def __init__(self) -> None:
        self._times: list[float] = []
        self._poses: list[np.ndarray] = []

    def add(self, time: float, transform: np.ndarray) -> None:
        """A pose from long ago replaces all that came after it, as when a bag loops."""
        index = bisect.bisect_left(self._times, time)
        end = bisect.bisect_right(self._times, time)
        if self._times and time < self._times[-1] - LOOP:
            end = len(self._times)
        self._times[index:end] = [time]
        self._poses[index:end] = [transform]
        del self._times[:-MAX_POSES], self._poses[:-MAX_POSES]

    def clear(self) -> None:
        self._times.clear()
        self._poses.clear()

    def at(self, time: float, timeout: float, max_jump: float = math.inf) -> np.ndarray | None:
        """Interpolated, or extrapolated past the ends. None if no pose is within `timeout` of `time`."""
        times = self._times
        if not times:
            return None
        second = min(max(bisect.bisect_left(times, time), 1), len(times) - 1)
        first = max(second - 1, 0)
        nearest = min(first, second, key=lambda index: abs(times[index] - time))
        beyond = abs(times[nearest] - time)
        if beyond > timeout:
            return None
        # Extrapolating from two close stamps would multiply their errors, so it takes poses further apart.
        if time > times[second]:
            first = max(bisect.bisect_right(times, times[second] - beyond / 2) - 1, 0)
        span = times[second] - times[first]
        jump, _ = pose.error(self._poses[first], self._poses[second])
        if not beyond / 10 < span <= 2 * timeout or jump > max_jump:
            return self._poses[nearest]
        return pose.between(self._poses[first], self._poses[second], (time - times[first]) / span)
