"""Arrays and images in a device's memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry.encoding import Format
from accel_ros.runtime.interop import dlpack
from accel_ros.runtime.open_device import OpenDevice
from accel_ros.runtime.pool import Lease

Shape = int | Sequence[int]


class DeviceArray:
    """A C-contiguous array. Its memory returns to the pool when nothing refers to it."""

    def __init__(self, runtime: OpenDevice, lease: Lease, shape: tuple[int, ...], dtype: np.dtype) -> None:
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
        return math.prod(self.shape) * self.dtype.itemsize

    def empty_like(self) -> DeviceArray:
        return DeviceArray(self.runtime, self.runtime.lease(self.nbytes), self.shape, self.dtype)

    def view(self, form: Any, dtype: Any = None, *, offset: int = 0) -> DeviceArray:
        """The same memory from `offset` bytes on, as `view(dtype)`, `view(shape)` or `view(shape, dtype)`.

        Without a shape, the last axis changes its length as in NumPy, or after an offset there is one axis.
        """
        shape = form
        if dtype is None and not isinstance(form, tuple | int):
            shape = None
            dtype = form
        _, dtype, _ = layout(0, self.dtype if dtype is None else dtype)
        if not (isinstance(offset, int | np.integer) and 0 <= offset <= self.nbytes):
            raise InputError(f"the offset must be a number of bytes within {self}, not {offset!r}")
        if shape is None:
            rows = self.shape[:-1] if offset == 0 else ()
            row_bytes = self.shape[-1] * self.dtype.itemsize if rows else self.nbytes - offset
            if not dtype.itemsize or row_bytes % dtype.itemsize:
                raise InputError(f"{row_bytes} bytes of {self} are no whole number of {dtype}")
            shape = (*rows, row_bytes // dtype.itemsize)
        shape, dtype, nbytes = layout(shape, dtype)
        if offset + nbytes > self.nbytes:
            raise InputError(f"{shape} of {dtype} at offset {offset} does not fit in {self}")
        return DeviceArray(
            self.runtime, self.runtime.memory.window(self.lease, int(offset), nbytes), shape, dtype
        )

    def __getitem__(self, index: int | slice) -> DeviceArray:
        """Some rows, or one, in the same memory."""
        if not self.shape or not isinstance(index, int | np.integer | slice):
            raise InputError(f"{self} takes an index or a slice of its first axis, not {index!r}")
        rows = range(self.shape[0])[index]
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        if isinstance(rows, int):
            return self.view(self.shape[1:], offset=rows * row_bytes)
        if rows.step != 1:
            raise InputError(f"a device array is contiguous, so its slices have no step: {index!r}")
        return self.view((len(rows), *self.shape[1:]), offset=rows.start * row_bytes)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """A copy on the host, unless NumPy is told to make none."""
        if copy is False and self.block.host is None:
            raise InputError(f"{self} is in the memory of {self.runtime.device}, so NumPy needs a copy")
        values = self.runtime.memory.read(self) if copy is False else self.download()
        return values.astype(dtype or self.dtype, copy=False)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.device_of(self.runtime, self)

    def __dlpack__(
        self, *, stream: int | None = None, dl_device: Any = None, copy: bool | None = None, **options: Any
    ) -> Any:
        """The same memory for another library, whose `stream` then waits for the work queued on it."""
        return dlpack.export(self.runtime, self.copy() if copy else self, stream, dl_device, copy, **options)

    def as_image(self, encoding: str | None = None, header: Any = None) -> DeviceImage:
        return DeviceImage(self.runtime, self.lease, Format.of(self.shape, self.dtype, encoding), header)

    def download(self, out: np.ndarray | None = None) -> np.ndarray:
        """A copy on the host, made once the work queued on this array is done."""
        if out is not None:
            fits = isinstance(out, np.ndarray) and out.size == self.size and out.dtype == self.dtype
            if not (fits and out.flags.carray):
                raise InputError(f"`out` must be a writable, contiguous array of {self.size} {self.dtype}")
        return self.runtime.memory.download(self, out)

    def copy(self) -> DeviceArray:
        """A copy on the device, which is queued but not waited for."""
        twin = self.empty_like()
        self.runtime.memory.copy(twin, self)
        return twin

    def wait(self) -> None:
        self.runtime.queues.wait(self.block.event)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.shape}, {self.dtype})"


class DeviceImage(DeviceArray):
    """An image with no padding between rows, and the header of the message that it came from."""

    def __init__(self, runtime: OpenDevice, lease: Lease, format: Format, header: Any = None) -> None:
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
        return DeviceImage(self.runtime, self.runtime.lease(self.nbytes), self.format, self.header)


def as_sizes(given: Any) -> tuple[int, ...]:
    """From one whole number or several. Anything else is a TypeError."""
    if hasattr(given, "__len__"):
        return tuple(map(operator.index, given))
    return (operator.index(given),)


def layout(shape: Any, dtype: Any) -> tuple[tuple[int, ...], np.dtype, int]:
    """The shape and type as a device holds them, and the number of bytes."""
    try:
        sizes = as_sizes(shape)
        dtype = np.dtype(dtype)
    except TypeError as error:
        raise InputError(f"shape {shape!r} and type {dtype!r} describe no array: {error}") from None
    if min(sizes, default=0) < 0 or dtype.kind not in "biufcV" or dtype.hasobject:
        raise InputError(f"a device cannot hold an array of shape {sizes} and type {dtype}")
    if not dtype.isnative:
        dtype = dtype.newbyteorder("=")
    return sizes, dtype, math.prod(sizes) * dtype.itemsize
