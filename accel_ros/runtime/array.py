"""Arrays and images in a device's memory."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry.encoding import Format
from accel_ros.runtime.pool import Lease

if TYPE_CHECKING:
    from accel_ros.runtime.runtime import Runtime


class DeviceArray:
    """A C-contiguous array. Its memory returns to the pool when nothing refers to it."""

    def __init__(self, runtime: Runtime, lease: Lease, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.runtime = runtime
        self.lease = lease
        self.block = lease.block
        self.shape = shape
        self.dtype = dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def empty_like(self) -> DeviceArray:
        return self.runtime.empty(self.shape, self.dtype)

    def view(self, shape: tuple[int, ...], dtype: Any = None) -> DeviceArray:
        """The start of the same memory, with another shape or type."""
        other = DeviceArray(self.runtime, self.lease, shape, np.dtype(dtype or self.dtype))
        if other.nbytes > self.nbytes:
            raise InputError(f"{other} does not fit in {self}")
        return other

    def as_image(self, encoding: str | None = None, header: Any = None) -> DeviceImage:
        return DeviceImage(self.runtime, self.lease, Format.of(self.shape, self.dtype, encoding), header)

    def download(self, out: np.ndarray | None = None) -> np.ndarray:
        """A copy on the host, made once the work queued on this array is done."""
        return self.runtime.memory.download(self, None if out is None else self._fitting(out))

    def wait(self) -> None:
        self.runtime.queues.wait(self.block.event)

    def _fitting(self, out: np.ndarray) -> np.ndarray:
        fits = isinstance(out, np.ndarray) and (out.size, out.dtype) == (self.size, self.dtype)
        if not (fits and out.flags.carray):
            raise InputError(f"`out` must be a writable, contiguous array of {self.size} {self.dtype}")
        return out

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.shape}, {self.dtype})"


class DeviceImage(DeviceArray):
    """An image with no padding between rows, and the header of the message that it came from."""

    def __init__(self, runtime: Runtime, lease: Lease, format: Format, header: Any = None) -> None:
        super().__init__(runtime, lease, format.shape, format.dtype)
        self.format = format
        self.header = header

    @property
    def width(self) -> int:
        return self.format.width

    @property
    def height(self) -> int:
        return self.format.height

    @property
    def channels(self) -> int:
        return self.format.channels

    @property
    def encoding(self) -> str:
        return self.format.encoding

    def empty_like(self) -> DeviceImage:
        return self.runtime.empty_image(self.format, self.header)
