"""Follows a vehicle through a map, scan by scan. It knows nothing of ROS.

Each scan is matched within the region that the vehicle can have reached since its last pose. While matches
follow one another, that region is small and a match is quick. After a gap or a blocked view it is large,
and there is no pose until only one place in it fits.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry import pose
from accel_ros.ndt.alignment import Alignment
from accel_ros.ndt.clock import Clock, TimeStep
from accel_ros.ndt.explorer import Effort
from accel_ros.ndt.hypotheses import Region
from accel_ros.ndt.matcher import NdtMatcher
from accel_ros.ndt.motion import MAX_REACH, MotionModel, VehicleLimits, logarithm
from accel_ros.ndt.search import schedule_for
from accel_ros.ndt.trajectory import Trajectory
from accel_ros.ndt.validator import Verdict
from accel_ros.runtime import DeviceArray
from accel_ros.stages.cloud import DeviceCloud, voxel_grid
from accel_ros.stages.cloud.deskew import deskewed, time_field

STARTING = "starting"
TRACKING = "tracking"
RECOVERING = "recovering"
_HALF_SWEEP = 0.05  # s; a wrong speed shifts a deskewed scan by what it covers in about this time
_TWIST_TIMEOUT = 0.5  # s
_STARTS = {"cpu": 600, "gpu": 4000}  # for one scan's search


@dataclass(frozen=True)
class Policy:
    leaf: float = 0.1  # m; scans are thinned to voxels this wide, or with 0 not at all
    deskew: bool = True  # for scans that have a time for each point
    search_radius: float = 2.0  # m; how far off an initial pose may be. With 0 it is not searched round.
    filter_timeout: float = 1.0  # s; the age of a usable filter pose
    filter_jump: float = 10.0  # m; filter poses further apart are not interpolated
    limits: VehicleLimits = field(default_factory=VehicleLimits)
    veto: Callable[[Alignment, DeviceArray], str] | None = None  # a reason to refuse a match, or ""


@dataclass(frozen=True, eq=False)
class Estimate:
    """What came of one scan. There is a pose only if `match.converged`."""

    match: Alignment  # of the sensor
    pose: np.ndarray  # T_map_base
    covariance: np.ndarray  # of `pose`
    region: Region  # where the sensor was looked for
    filtered: bool  # whether the region's centre is a filter's pose
    scan: DeviceCloud  # deskewed and thinned
    first: bool  # whether no pose has gone before it since the start
    doubt: str  # why the covariance is wide, if it is


@dataclass
class _Bookmark:
    """The track as it was before a jump in time, in case the stamps were wrong."""

    motion: MotionModel
    state: str
    failures: int
    scans: int = 0  # since then


class Localiser:
    """Call `start`, or give it a filter's poses; then call `update` with each scan. Stamps are in seconds."""

    def __init__(self, policy: Policy | None = None) -> None:
        self.policy = policy or Policy()
        self.state = STARTING
        self.failures = 0  # scans in a row that gave no pose
        self._clock = Clock()
        self._initial: np.ndarray | None = None
        self._motion: MotionModel | None = None
        self._filter = Trajectory()
        self._filter_deviation = 0.0
        self._twist: tuple[float, np.ndarray] | None = None
        self._refused: list[np.ndarray] = []  # the poses of the last two scans, if both were refused
        self._bookmark: _Bookmark | None = None

    def start(self, T_map_base: np.ndarray) -> None:
        """Forgets the track, and looks for the vehicle near this pose."""
        self._initial = T_map_base
        self._clock = Clock()
        self._bookmark = None
        self._restart(T_map_base)
        self.forget_filter()

    def add_filter_pose(self, stamp: float, T_map_base: np.ndarray, variance: float = 0.0) -> None:
        """A recent pose from a filter is the guess. `variance` is the largest of its level position."""
        self._filter.add(stamp, T_map_base)
        self._filter_deviation = math.sqrt(variance) if variance > 0 else 0.0

    def forget_filter(self) -> None:
        self._filter.clear()

    def add_twist(self, stamp: float, twist: np.ndarray) -> None:
        """A recent measured twist of the base takes the place of the one that matches imply."""
        if not np.isfinite(twist).all():
            raise InputError(f"a twist must be finite, not {twist}")
        self._twist = (stamp, twist)

    def update(
        self, matcher: NdtMatcher, stamp: float, cloud: DeviceCloud, T_base_sensor: np.ndarray | None = None
    ) -> Estimate:
        if T_base_sensor is None:
            T_base_sensor = np.eye(4)
        T_sensor_base = np.linalg.inv(T_base_sensor)
        filtered = self._filter.at(stamp, self.policy.filter_timeout, self.policy.filter_jump)
        step = self._step(stamp)
        motion = self._predict(stamp, step, filtered)

        twist = self._twist_for_deskewing(motion, step)
        scan = cloud
        if self.policy.deskew and time_field(cloud.dtype):
            scan = deskewed(cloud, _carried(twist, T_sensor_base), stamp)
        scan = self._thinned(scan)
        points = scan.positions()
        region = motion.region(T_base_sensor, slack=matcher.resolution / 2)
        if filtered is not None and not self.failures:
            radius = min(matcher.resolution / 2 + 3 * self._filter_deviation, MAX_REACH)
            region = Region.disc(region.centre, radius)
        aliases = [alias @ T_base_sensor for alias in motion.aliases]
        region = replace(region, aliases=aliases, certain=self.state != STARTING or filtered is not None)
        verdict = self._search(matcher, points, region, interrupted=step.gap or self.failures > 0)

        match = self._vetoed(verdict.alignment, points)
        T_map_base = match.transform @ T_sensor_base
        covariance = pose.covariance_at(match.covariance, (T_map_base - match.transform)[:3, 3])
        if time_field(cloud.dtype):
            covariance[:2, :2] += (_HALF_SWEEP * motion.speed_error) ** 2 * np.eye(2)
        first = self.state == STARTING
        if match.converged:
            motion.twist = twist
            motion.correct(T_map_base, verdict.free)
            motion.aliases = [tie @ T_sensor_base for tie in verdict.ties]
            self._refused.clear()
            self.failures = 0
            self.state = TRACKING
            if not (first or verdict.ties):
                self._bookmark = None
        else:
            self._refused = [*self._refused[-1:], T_map_base] if step.regular else [T_map_base]
            self.failures += 1
            if self.state == TRACKING:
                self.state = RECOVERING
        return Estimate(
            match, T_map_base, covariance, region, filtered is not None, scan, first, _doubt(verdict)
        )

    def find(self, matcher: NdtMatcher, cloud: DeviceCloud, rough: np.ndarray, radius: float) -> Alignment:
        """Searches for one scan at any heading, round a rough T_map_sensor. The track does not change."""
        points = self._thinned(cloud).positions()
        region = Region.disc(rough, min(max(radius, self.policy.search_radius), MAX_REACH), yaw=math.pi)
        verdict = matcher.locate(points, region, Effort(_STARTS["gpu"])).unless_tied(region)
        return self._vetoed(verdict.alignment, points)

    def _thinned(self, cloud: DeviceCloud) -> DeviceCloud:
        return voxel_grid(cloud, self.policy.leaf) if self.policy.leaf else cloud

    def _vetoed(self, match: Alignment, points: DeviceArray) -> Alignment:
        if match.converged and self.policy.veto and (reason := self.policy.veto(match, points)):
            return match.refused(reason)
        return match

    def _restart(self, T_map_base: np.ndarray) -> MotionModel:
        self._motion = MotionModel(T_map_base, self.policy.search_radius)
        self._refused.clear()
        self.state = STARTING
        self.failures = 0
        return self._motion

    def _step(self, stamp: float) -> TimeStep:
        """Only later stamps tell a wrong one from a gap or a loop. Its effect is then undone."""
        step = self._clock.step(stamp)
        if self._motion is not None and self._bookmark is None and (step.gap or step.looped):
            self._bookmark = _Bookmark(deepcopy(self._motion), self.state, self.failures)
        bookmark = self._bookmark
        if bookmark is None:
            return step
        bookmark.scans += 1
        if step.regular or step.retracts:
            self._bookmark = None
        if not step.retracts:
            return step
        self._motion = bookmark.motion
        self.state = bookmark.state
        self.failures = bookmark.failures
        return step._replace(seconds=bookmark.scans * step.seconds)

    def _predict(self, stamp: float, step: TimeStep, filtered: np.ndarray | None) -> MotionModel:
        motion = self._motion
        if motion is None:
            if filtered is None:
                raise InputError(
                    "there is no guess yet; set initial_pose, "
                    "or publish initialpose or ekf_pose_with_covariance"
                )
            motion = self._restart(filtered)
        elif step.looped:
            # The vehicle is where it started, or, if only the clock has jumped, where it was.
            last = motion.last_match
            motion = self._restart(last if self._initial is None else self._initial)
            motion.aliases = [last]
        motion.twist_is_measured = False
        if self._twist is not None and abs(stamp - self._twist[0]) < _TWIST_TIMEOUT:
            motion.measure(self._twist[1])
        motion.advance(step, self.policy.limits)
        if filtered is not None:
            motion.pose = filtered
            motion.aliases = []
        return motion

    def _twist_for_deskewing(self, motion: MotionModel, step: TimeStep) -> np.ndarray:
        """A stale twist can distort scans so much that none is accepted, but refused ones show the speed."""
        if len(self._refused) == 2 and step.regular and not motion.twist_is_measured:
            twist = logarithm(np.linalg.inv(self._refused[0]) @ self._refused[1]) / step.seconds
            if motion.allows(twist):
                return twist
        return motion.twist

    def _search(self, matcher: NdtMatcher, points: DeviceArray, region: Region, interrupted: bool) -> Verdict:
        starting = self.state == STARTING
        if starting and not self.policy.search_radius:
            return Verdict(matcher.align(points, region.centre))
        effort = Effort(_STARTS[schedule_for(matcher.runtime)], seed=self.failures)
        verdict = matcher.locate(points, region, effort)
        if starting and not verdict.alignment.converged:
            region = replace(region, yaw=math.pi)
            verdict = matcher.locate(points, region, effort)
            return verdict.unless_tied(region)
        # An unbroken track decides among equals, and the covariance covers the others.
        if interrupted or not region.contains(verdict.alignment.transform):
            return verdict.unless_tied(region)
        return verdict


def _doubt(verdict: Verdict) -> str:
    if len(verdict.free):
        return "the scan is free to slide, so the pose holds the prediction that way; see its covariance"
    if len(verdict.ties):
        return "ambiguous: other places nearby look the same, so the covariance covers them too"
    return ""


def _carried(twist: np.ndarray, T_sensor_base: np.ndarray) -> np.ndarray:
    """The sensor's twist, from the base's."""
    rotation = T_sensor_base[:3, :3]
    angular = rotation @ twist[3:]
    return np.concatenate([rotation @ twist[:3] + np.cross(T_sensor_base[:3, 3], angular), angular])
