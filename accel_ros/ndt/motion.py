"""Where a vehicle probably is, and how far from there it can be.

A twist is six numbers in the vehicle's own frame: its velocity in m/s, then its rate of rotation in rad/s.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from accel_ros.geometry import pose
from accel_ros.ndt.clock import TimeStep
from accel_ros.ndt.hypotheses import SAME_HEADING, Region

MAX_REACH = 100.0  # m; of a search
_MEASURED = 0.5  # m/s; how far off a speed may be that was just measured
_UNKNOWN = 10.0  # m/s; the same before any was
_YAW_RATE = 1.0  # rad/s; how fast the heading may part from the prediction
_SWAY = 0.3  # s; rolling and pitching do not last longer
_COASTING = 10.0  # s; after this long, the last twist says nothing


@dataclass(frozen=True)
class VehicleLimits:
    """What the vehicle can do."""

    speed: float = 40.0  # m/s
    acceleration: float = 3.0  # m/s^2


@dataclass
class _Drift:
    """Bounds on the errors of dead reckoning."""

    speed: float
    distance: float = 0.0

    def grow(self, seconds: float, limits: VehicleLimits) -> None:
        before = min(self.speed, limits.speed)
        self.speed = min(before + limits.acceleration * seconds, limits.speed)
        self.distance += (before + self.speed) / 2 * seconds


class MotionModel:
    """Carries a pose on at a constant twist, which it measures between matches. Poses are T_map_base."""

    def __init__(self, start: np.ndarray, radius: float = 0.0) -> None:
        self.pose = start
        self.last_match = start
        self.aliases: list[np.ndarray] = []  # look-alike poses that are not ruled out; they move alike
        self.twist = np.zeros(6)
        self.twist_is_measured = False
        self.unmatched_for = 0.0  # s
        self._drift = _Drift(_UNKNOWN, radius)
        self._free: Sequence[np.ndarray] = ()  # level directions along which the last match was blind
        self._free_drift = _Drift(_UNKNOWN, radius)
        self._step = TimeStep(0.0)
        self._time = 0.0
        self._matches: deque[tuple[float, np.ndarray]] = deque(maxlen=3)  # at regular steps

    @property
    def speed_error(self) -> float:
        return self._drift.speed

    def allows(self, twist: np.ndarray) -> bool:
        """Whether the vehicle can have come to have this twist."""
        change = twist - self.twist
        return math.hypot(*change[:3]) <= 3 * self.speed_error and math.hypot(*change[3:]) <= _YAW_RATE

    def measure(self, twist: np.ndarray) -> None:
        """Takes a sensor's word for the twist, for the next step."""
        self.twist = twist.copy()
        self.twist_is_measured = True
        self._drift.speed = self._free_drift.speed = _MEASURED

    def advance(self, step: TimeStep, limits: VehicleLimits) -> None:
        self._step = step
        self._time += step.seconds
        self.unmatched_for += step.seconds
        self._drift.grow(step.seconds, limits)
        self._free_drift.grow(step.seconds, limits)
        if not step.regular:
            self._matches.clear()
        if self.unmatched_for > _COASTING:
            return
        twist = self.twist.copy()
        if self.unmatched_for > _SWAY:
            up = self.pose[2, :3]
            twist[3:] = up * (up @ twist[3:])
        motion = exponential(twist * step.seconds)
        self.pose = self.pose @ motion
        self.aliases = [alias @ motion for alias in self.aliases]

    def region(self, T_base_sensor: np.ndarray, slack: float) -> Region:
        """Where the sensor can be. `slack` is for the error of the last match, in metres."""
        shape = min(slack + self._drift.distance, MAX_REACH) ** 2 * np.eye(2)
        late = self._step.doubt * self.pose[:2, :3] @ self.twist[:3]
        blind = [min(self._free_drift.distance, MAX_REACH) * direction for direction in self._free]
        for axis in (late, *blind):
            shape += np.outer(axis, axis)
        yaw = min(max(_YAW_RATE * self.unmatched_for, SAME_HEADING), math.pi)
        return Region(self.pose @ T_base_sensor, shape, yaw)

    def correct(self, matched: np.ndarray, free: Sequence[np.ndarray] = ()) -> None:
        """Takes in a match, which says nothing along the motions that are `free`."""
        if len(self._free) and not len(free):
            self._matches.clear()  # the match has made up for all the drift at once
        self._matches.append((self._time, matched))
        then, earlier = self._matches[0]
        if then < self._time:
            twist = logarithm(np.linalg.inv(earlier) @ matched) / (self._time - then)
            self.twist[3:] = twist[3:]
            self._drift.speed = _MEASURED
            if not len(free):
                self.twist[:3] = twist[:3]
                self._free_drift.speed = _MEASURED
        if not len(free):
            self._free_drift.distance = 0.0
        self._free = [direction[:2] for direction in free]
        self._drift.distance = 0.0
        self.unmatched_for = 0.0
        self.pose = self.last_match = matched


def exponential(twist: np.ndarray) -> np.ndarray:
    """The pose after one second of this twist: an arc of a helix."""
    return pose.from_twist(_sweep(twist[3:]) @ twist[:3], twist[3:])


def logarithm(motion: np.ndarray) -> np.ndarray:
    rotation = pose.rotation_vector(motion)
    return np.concatenate([np.linalg.solve(_sweep(rotation), motion[:3, 3]), rotation])


def _sweep(rotation: np.ndarray) -> np.ndarray:
    """The mean of the rotation matrices on the way from none to this rotation vector."""
    angle = max(math.hypot(*rotation), 1e-4)
    x, y, z = rotation / angle
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + (1 - math.cos(angle)) / angle * cross + (1 - math.sin(angle) / angle) * cross @ cross
