"""A point cloud in a device's memory."""

from __future__ import annotations

import logging
from typing import Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.formats.cloud import with_positions
from accel_ros.runtime import DeviceArray, Runtime

MAX_POINTS = 1 << 26
XYZ = np.dtype([(axis, "f4") for axis in "xyz"])
# PCL's PointXYZ and a packed colour, in 16 bytes: views of an H x W x 4 float32 array.
XYZ_PADDED = np.dtype({"names": ["x", "y", "z"], "formats": ["f4"] * 3, "itemsize": 16})
XYZRGB = np.dtype([(name, "f4") for name in ("x", "y", "z", "rgb")])
log = logging.getLogger(__name__)


class DeviceCloud(DeviceArray):
    """Height x width points of a structured type, with the header of the message that they came from.

    Fields may lie at any offset, but x, y and z are always float32.
    """

    def __init__(
        self, array: DeviceArray, point: np.dtype, shape: tuple[int, ...], header: Any = None
    ) -> None:
        """The start of `array`'s memory, seen as points."""
        shape = (1, *shape)[-2:]
        super().__init__(array.runtime, array.view(shape, point).lease, shape, point)
        self.header = header

    @classmethod
    def upload(cls, runtime: Runtime, points: np.ndarray, header: Any = None) -> DeviceCloud:
        """From a structured array, or from N x 3 positions."""
        if points.dtype.names is None and points.ndim == 2 and points.shape[1] == 3:
            points = np.ascontiguousarray(points).view([(axis, points.dtype) for axis in "xyz"])[:, 0]
        if with_positions(points).size > MAX_POINTS:
            raise InputError(f"the cloud has {points.size} points; the limit is {MAX_POINTS}")
        points = _tidy(points)
        # As whole points, for NumPy copies a structured array a field at a time, and skips the padding.
        raw = np.ascontiguousarray(points.view(f"V{points.dtype.itemsize}")).reshape(-1).view(np.uint8)
        return cls(runtime.upload(raw), points.dtype, points.shape, header)

    @property
    def bytes(self) -> DeviceArray:
        """The same memory, as a kernel's `uchar*` takes it."""
        return self.view((self.nbytes,), np.uint8)

    def positions(self) -> DeviceArray:
        """N x 3 float32."""
        positions = self.runtime.empty((self.size, 3), np.float32)
        self.launch("positions", positions)
        return positions

    def launch(self, entry: str, *arguments: object) -> None:
        """Runs a kernel of cloud.cl that starts with a cloud, its layout and its count."""
        layout = (*(self.offset(axis) for axis in "xyz"), self.dtype.itemsize)
        launch(self.runtime, entry, self.size, self.bytes, layout, self.size, *arguments)

    def offset(self, field: str) -> int:
        fields: Any = self.dtype.fields
        return fields[field][1]

    def empty_like(self) -> DeviceCloud:
        return DeviceCloud(self.bytes.empty_like(), self.dtype, self.shape, self.header)

    def download(self, out: np.ndarray | None = None) -> np.ndarray:
        raw = self.bytes.download(None if out is None else self._fitting(out).reshape(-1).view(np.uint8))
        return raw.view(self.dtype).reshape(self.shape)


def launch(runtime: Runtime, entry: str, items: int, *arguments: object) -> None:
    group = min(256, runtime.device.max_work_group_size)
    runtime.kernel("accel_ros/cloud", entry)(*arguments, global_size=items + -items % group, local_size=group)


def _tidy(points: np.ndarray) -> np.ndarray:
    given, names = points.dtype, points.dtype.names or ()
    if given.isnative and all(given[axis] == np.float32 for axis in "xyz"):
        return points
    if given["x"].itemsize > 4 and any(
        ((abs(points[a]) > 1e5) & np.isfinite(points[a])).any() for a in "xyz"
    ):
        log.warning("the cloud lies over 100 km from its frame's origin, where float32 loses centimetres")
    tidy = [(name, "f4" if name in ("x", "y", "z") else given[name].newbyteorder("=")) for name in names]
    with np.errstate(over="ignore"):
        return points.astype(tidy)
