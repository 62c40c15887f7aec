"""Checks a scan and puts it on the device."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from accel_ros.errors import InputError
from accel_ros.formats.cloud import measured
from accel_ros.geometry.points import MAX_POINTS
from accel_ros.runtime import DeviceArray, Runtime

_SAMPLE = 100  # points that the host looks at
_FAR = 1000.0  # m; float32 has 0.1 mm to spare up to here
_DOWNSAMPLED = 2048  # points, at most
_CANDIDATES = 20_000  # points that those are chosen from


@dataclass(frozen=True)
class Scan:
    points: DeviceArray  # N x 3 float32, less `offset`
    offset: np.ndarray | float
    pivot: np.ndarray  # its middle, about which rotation and translation hardly interact
    sample: np.ndarray  # a few of its points
    host: np.ndarray  # all of them, as given
    resolution: float
    optima: dict[bytes, np.ndarray] = field(default_factory=dict)  # the validator's, by what it started from

    @classmethod
    def of(cls, runtime: Runtime, given: Any, resolution: float) -> Scan | None:
        """None if the scan has no usable point."""
        on_device = isinstance(given, DeviceArray)
        points = positions(given.runtime.memory.read(given) if on_device else given, "scan")
        if len(points) > MAX_POINTS:
            raise InputError(f"the scan has {len(points)} points; the limit is {MAX_POINTS}")
        stride = len(points) // _SAMPLE | 1  # odd, so that it does not keep to one ring of a lidar
        sample = measured(points[::stride])
        if len(sample) < _SAMPLE // 4:
            sample = measured(points)
        if not len(sample):
            return None
        pivot = np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)

        offset: np.ndarray | float = 0.0
        if points.dtype != np.float32 and np.abs(pivot).max() > _FAR:
            offset = pivot + np.pi  # not the pivot itself, since (0, 0, 0) means "no return"
            uploaded = runtime.upload(_single(measured(points) - offset))
        elif on_device and given.dtype == np.float32:
            uploaded = given
        else:
            uploaded = runtime.borrow(_single(points))
        return cls(uploaded, offset, pivot, sample, points, resolution)

    @cached_property
    def flat(self) -> bool:
        """Whether the scan is a single plane, but for noise."""
        thin = min(self.resolution, 1) / 20
        return _thickness(self.sample) < thin and _thickness(measured(self.host)) < thin

    @cached_property
    def downsampled(self) -> Scan:
        """One measured point from each small cell, in a shuffled but repeatable order.

        A surface then counts by its area, and not by how densely the sensor happened to cover it.
        """
        random = np.random.default_rng(0)
        points = measured(self.host)
        points = points[random.permutation(len(points))[:_CANDIDATES]]
        width = min(self.resolution, 1) / 3
        cells = np.floor((points - self.pivot).clip(-1e5 * width, 1e5 * width) / width).astype(np.int64)
        _, firsts = np.unique(cells @ (1, 1 << 20, 1 << 40), return_index=True)
        return self._with(points[random.permutation(firsts)[:_DOWNSAMPLED]])

    def first(self, count: int) -> Scan:
        return self._with(self.host[:count])

    def _with(self, points: np.ndarray) -> Scan:
        runtime = cast(Runtime, self.points.runtime)
        return replace(self, points=runtime.upload(_single(points - self.offset)), host=points)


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
