"""Checks a scan and puts it on the device."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.formats.cloud import measured
from accel_ros.ndt.search import MAX_POINTS
from accel_ros.runtime import DeviceArray, Runtime

_SAMPLE = 100  # points that the host looks at
_FAR = 1000.0  # m; float32 has 0.1 mm to spare up to here


@dataclass(frozen=True)
class Scan:
    points: DeviceArray  # N x 3 float32, less `shift`
    shift: np.ndarray | float
    pivot: np.ndarray  # its middle. Turning about that keeps turns and shifts apart, wherever the origin is.
    sample: np.ndarray  # a few of its points
    host: np.ndarray  # all of them, as given
    resolution: float

    @classmethod
    def of(cls, runtime: Runtime, given: Any, resolution: float) -> Scan | None:
        """None if it has no usable point."""
        on_device = isinstance(given, DeviceArray)
        points = positions(given.runtime.memory.read(given) if on_device else given, "scan")
        if len(points) > MAX_POINTS:
            raise InputError(f"the scan has {len(points)} points; the limit is {MAX_POINTS}")
        sample = measured(points[:: len(points) // _SAMPLE | 1])
        if len(sample) < _SAMPLE // 4 and not len(sample := measured(points)):
            return None
        pivot = np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)
        if points.dtype != np.float32 and np.abs(pivot).max() > _FAR:
            # A point on the pivot would become (0, 0, 0), and be taken for "no return".
            shift = pivot + np.pi
            return cls(
                runtime.upload(_single(measured(points) - shift)), shift, pivot, sample, points, resolution
            )
        usable = on_device and given.dtype == np.float32
        return cls(
            given if usable else runtime.borrow(_single(points)), 0.0, pivot, sample, points, resolution
        )

    @cached_property
    def flat(self) -> bool:
        """Whether it is a single plane, but for noise."""
        thin = min(self.resolution, 1) / 20
        return _thickness(self.sample) < thin and _thickness(measured(self.host)) < thin

    def thinned(self, count: int) -> Scan:
        """About `count` of its points, at random but always the same."""
        points = measured(self.host)
        chosen = np.random.default_rng(0).random(len(points)) * len(points) < count
        return replace(self, points=self.points.runtime.upload(_single(points[chosen] - self.shift)))


def positions(given: Any, what: str) -> np.ndarray:
    try:
        points = np.asarray(given)
    except ValueError:
        raise InputError(f"the {what} must be N x 3 numbers, but its rows differ in length") from None
    if points.shape == (0,):
        points = points.reshape(0, 3)
    if points.ndim != 2 or points.shape[1] != 3 or points.dtype.kind not in "fiu":
        raise InputError(f"the {what} must be N x 3 numbers, not {points.shape} of {points.dtype}")
    return points


def _single(points: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(points, np.float32)


def _thickness(points: np.ndarray) -> float:
    """The standard deviation across the plane that fits best."""
    centred = (points - points[0].astype(np.float64)).clip(-1e6, 1e6)
    centred -= centred.mean(axis=0)
    return abs(np.linalg.eigvalsh(centred.T @ centred)[0] / len(points)) ** 0.5
