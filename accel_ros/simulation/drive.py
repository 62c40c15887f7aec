"""Drives as they really are: distorted scans, traffic, odd stamps, gaps and blocked views."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from accel_ros.geometry import pose
from accel_ros.simulation import lidar
from accel_ros.simulation.scenes import Scene

PERIOD = 0.1  # s
POINT = np.dtype([("x", "f4"), ("y", "f4"), ("z", "f4"), ("time", "f4")])  # as Velodyne's driver has it
_RINGS = 16
_COLUMNS = 600
_NOISE = 0.02  # m
_JITTER = 0.003  # s; of every stamp
_FIRST_STAMP = 1000.0


@dataclass(frozen=True)
class Faults:
    """When things go wrong. Times are in seconds from the start, and spans are (start, end)."""

    early: tuple[float, ...] = ()  # the scan is stamped 5 ms before the one before it
    late: tuple[float, ...] = ()  # the scan is stamped 1 ms before the next
    repeated: tuple[float, ...] = ()  # the scan has the stamp of the one before it
    stalls: tuple[tuple[float, float], ...] = ()  # the scans are all stamped at the end, as on arrival
    gaps: tuple[tuple[float, float], ...] = ()  # there are no scans
    blocked: tuple[tuple[float, float], ...] = ()  # tall vehicles keep pace close by, on both sides
    blind: tuple[tuple[float, float], ...] = ()  # the sensor is covered, and sees only the cover


@dataclass(frozen=True, eq=False)
class Sweep:
    time: float  # of its last point
    stamp: float  # what the driver says that time is
    points: np.ndarray  # of POINT
    truth: np.ndarray  # T_map_sensor at `time`
    clear: bool  # whether the view is neither blocked nor covered


class Drive:
    """A vehicle whose speed swings by a third about the scene's, with traffic coming the other way."""

    def __init__(self, scene: Scene, faults: Faults | None = None, seed: int = 0) -> None:
        self.scene = scene
        self._faults = faults or Faults()
        self._random = np.random.default_rng(seed)
        self._phase = self._random.uniform(0, math.tau)
        self._traffic = self._random.uniform(0, 1, 3)  # where on the route each vehicle starts
        self._beams = lidar.rays(_RINGS, _COLUMNS)

    def pose(self, time: float) -> np.ndarray:
        swing = (math.sin(time / 2 + self._phase) - math.sin(self._phase)) * 2 / 3
        return self.scene.pose(self.scene.speed * (time + swing) / self.scene.length)

    def sweeps(self, seconds: float) -> Iterator[Sweep]:
        faults = self._faults
        stamp = _FIRST_STAMP
        for index in range(round(seconds / PERIOD)):
            time = index * PERIOD
            if _within(time, faults.gaps):
                continue
            stamp = self._stamp(time, stamp)
            truth = self.pose(time)
            clear = not _within(time, faults.blocked + faults.blind)
            yield Sweep(time, stamp, self._points(time, truth), truth, clear)

    def _stamp(self, time: float, before: float) -> float:
        faults = self._faults
        if _at(time, faults.early):
            return before - 0.005
        if _at(time, faults.repeated):
            return before
        if _at(time, faults.late):
            return _FIRST_STAMP + time + PERIOD - 0.001
        for start, end in faults.stalls:
            if _within(time, ((start, end),)):
                return _FIRST_STAMP + end - (end - time) / 100
        return _FIRST_STAMP + time + self._random.normal(0, _JITTER)

    def _points(self, time: float, truth: np.ndarray) -> np.ndarray:
        # Over one sweep, a straight line between the two matrices is a rigid motion to a part in 10,000.
        shares = np.linspace(-1, 0, _COLUMNS)
        poses = truth + shares[:, None, None] * (truth - self.pose(time - PERIOD))
        ranges = lidar.ranges(np.vstack([self.scene.boxes, self._vehicles(time, truth)]), poses, self._beams)
        if _within(time, self._faults.blind):
            ranges = ranges.clip(max=0.3)
        ranges += self._random.normal(0, _NOISE, ranges.shape)
        seen = ranges < lidar.RANGE
        times = np.broadcast_to(PERIOD * shares[:, None], ranges.shape)
        points = np.column_stack([self._beams[seen] * ranges[seen, None], times[seen]])
        return points.astype(np.float32).view(POINT)[:, 0]

    def _vehicles(self, time: float, truth: np.ndarray) -> list[list[float]]:
        scene = self.scene
        laps = (self._traffic - time * scene.speed / scene.length) % 1
        placed = [(scene.pose(lap), 0.0, scene.lane) for lap in laps]
        if _within(time, self._faults.blocked):
            ahead = scene.vehicle[0] / 3
            placed += [(truth, ahead, scene.lane), (truth, -ahead, -scene.lane)]
        boxes = []
        for beside, ahead, aside in placed:
            x, y, _ = beside[:3] @ (ahead, aside, 0, 1)
            boxes.append([x, y, scene.vehicle[2], *scene.vehicle, pose.to_xyz_rpy(beside)[5]])
        return boxes


def _within(time: float, spans: tuple[tuple[float, float], ...]) -> bool:
    return any(start <= time + PERIOD / 2 < end for start, end in spans)


def _at(time: float, times: tuple[float, ...]) -> bool:
    return any(abs(time - other) < PERIOD / 2 for other in times)
