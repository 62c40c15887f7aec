"""Point clouds in a device's memory, and other arrays whose length only the device knows."""

from __future__ import annotations

import logging
import math
from functools import cached_property
from typing import Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry.encoding import Format
from accel_ros.geometry.points import MAX_POINTS, point_bytes, with_positions
from accel_ros.runtime.array import DeviceArray
from accel_ros.runtime.runtime import Runtime

LEAST_CAPACITY = 1024
DOUBLING_LIMIT = 1 << 18  # points; a capacity doubles up to here, and then grows by at most an eighth
log = logging.getLogger(__name__)


class CountedArray(DeviceArray):
    """The start of `room`, as far along its last axis as the int32 in `count` says.

    Asking for its shape waits for the kernel that writes the count. Handing it to a pipeline does not.
    """

    runtime: Runtime

    def __init__(self, room: DeviceArray, count: DeviceArray | None) -> None:
        super().__init__(room.runtime, room.lease, room.shape, room.dtype)
        self.room = room.shape
        if count is not None:
            self.count = count
            del self.shape

    @cached_property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return (*self.room[:-1], int(self.runtime.memory.read(self.count)[0]))

    @cached_property
    def count(self) -> DeviceArray:
        return self.runtime.borrow(np.array([math.prod(self.shape)], np.int32))


class DeviceCloud(CountedArray):
    """Height x width points of a structured type, with the header of the message that they came from.

    Fields may lie at any offset, but x, y and z are always float32.
    """

    def __init__(
        self,
        array: DeviceArray,
        point: np.dtype,
        shape: tuple[int, ...],
        header: Any = None,
        count: DeviceArray | None = None,
    ) -> None:
        """The start of `array`'s memory, seen as points."""
        room = DeviceArray(array.runtime, array.lease, (1, 1, *shape)[-2:], point)
        if room.nbytes > array.nbytes:
            raise InputError(f"{room} does not fit in {array}")
        super().__init__(room, count)
        self.header = header

    @classmethod
    def upload(cls, runtime: Runtime, points: np.ndarray, header: Any = None) -> DeviceCloud:
        """From a structured array, or from N x 3 positions."""
        if points.dtype.names is None and points.ndim == 2 and points.shape[1] == 3:
            points = np.ascontiguousarray(points).view([(axis, points.dtype) for axis in "xyz"])[:, 0]
        if with_positions(points).size > MAX_POINTS:
            raise InputError(f"the cloud has {points.size} points; the limit is {MAX_POINTS}")
        points = _tidy(points)
        return cls(runtime.upload(point_bytes(points)), points.dtype, points.shape, header)

    @property
    def format(self) -> Format:
        is_counted = "shape" in vars(self)  # asking sooner would wait for the device
        return cloud_format(self.shape if is_counted else self.room, self.dtype)

    @property
    def bytes(self) -> DeviceArray:
        """The same memory, as a kernel's `uchar*` takes it."""
        return DeviceArray(self.runtime, self.lease, (self.nbytes,), np.dtype(np.uint8))

    def positions(self) -> DeviceArray:
        """N x 3 float32."""
        positions = self.runtime.empty((self.size, 3), np.float32)
        fields: Any = self.dtype.fields
        layout = (*(fields[axis][1] for axis in "xyz"), self.dtype.itemsize)
        kernel = self.runtime.kernel("accel_ros/cloud", "positions")
        items = self.size + -self.size % 64
        if self.runtime.device.limits.schedule == "cpu":  # each work-item takes a share of the points
            items = self.runtime.device.compute_units
        kernel(self.bytes, layout, self.size, positions, global_size=items)
        return positions

    def empty_like(self) -> DeviceCloud:
        return DeviceCloud(self.bytes.empty_like(), self.dtype, self.shape, self.header)

    def read(self) -> np.ndarray:
        """The points on the host, with no copy if that is possible."""
        return self.runtime.memory.read(self.bytes).view(self.dtype).reshape(self.shape)

    def download(self, out: np.ndarray | None = None) -> np.ndarray:
        if out is None:
            return self.bytes.download().view(self.dtype).reshape(self.shape)
        return super().download(out).reshape(self.shape)


def cloud_format(shape: tuple[int, ...], point: np.dtype) -> Format:
    """An unorganised cloud gets a round capacity, so that scans of different lengths share a plan."""
    rows, columns = shape
    if rows * columns > MAX_POINTS:
        raise InputError(f"the cloud has {rows * columns} points; the limit is {MAX_POINTS}")
    if rows > 1 and columns > 0:
        return Format(shape, point)
    step = 1 << (max(columns, LEAST_CAPACITY) - 1).bit_length()
    if step > DOUBLING_LIMIT:
        step //= 16
    return Format((1, max(step, columns + -columns % step)), point)


def _tidy(points: np.ndarray) -> np.ndarray:
    """The points with float32 positions, in this machine's byte order."""
    given = points.dtype
    if given.isnative and all(given[axis] == np.float32 for axis in "xyz"):
        return points
    far = ((abs(points[axis]) > 1e5) & np.isfinite(points[axis]) for axis in "xyz")
    if given["x"].itemsize > 4 and any(each.any() for each in far):
        log.warning("the cloud lies over 100 km from its frame's origin, where float32 loses centimetres")
    tidy = {name: given[name].newbyteorder("=") for name in given.names or ()}
    tidy |= dict.fromkeys("xyz", np.dtype(np.float32))
    with np.errstate(over="ignore"):
        return points.astype(list(tidy.items()))
