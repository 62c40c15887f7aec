"""Allocates a device's memory and moves data to and from it."""

from __future__ import annotations

import threading
from functools import partial
from typing import Protocol

import numpy as np

from accel_ros.errors import InputError
from accel_ros.runtime.device import Device
from accel_ros.runtime.driver import Driver
from accel_ros.runtime.pool import Block, Lease, Pool, Window
from accel_ros.runtime.queues import Queues


class Leased(Protocol):
    """An array at the start of a leased block."""

    lease: Lease
    block: Block
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def nbytes(self) -> int: ...


class _Diversion(threading.local):
    pool: Pool | None = None  # where set, it serves this thread's arrays of `least` bytes or more
    least = 0


class Memory:
    """A CPU works in the host's memory. Other devices get copies, page-locked where the memory is ours."""

    def __init__(self, driver: Driver, device: Device, queues: Queues, cap: int) -> None:
        self._driver = driver
        self._device = device
        self._queues = queues
        self._coherent = device.works_in_host_memory
        self.diversion = _Diversion()
        self.host_pool = Pool(partial(_in_host_memory, driver), cap)
        self.pool = self.host_pool if driver.zero_copy else Pool(partial(_on_device, driver), cap)
        self._for_arrays = self.host_pool if self._coherent else self.pool

    def take(self, nbytes: int) -> Lease:
        """Memory for an array that the host or another process may come to read."""
        if nbytes > self._device.max_allocation:
            raise InputError(
                f"{nbytes} bytes is past the limit of {self._device.max_allocation} on {self._device}"
            )
        diversion = self.diversion
        if diversion.pool is not None and nbytes >= diversion.least:
            return diversion.pool.take(nbytes)
        return self._for_arrays.take(nbytes)

    def host_empty(self, shape: tuple[int, ...], dtype: np.dtype, nbytes: int) -> np.ndarray:
        """An ndarray in pooled memory that the device reaches at full speed."""
        lease = self.host_pool.take(nbytes)
        self._queues.wait(lease.block.event)
        return exposed(lease, shape, dtype)

    def lend(self, source: np.ndarray) -> Lease | None:
        """The array's own memory as a block, if the device can work there."""
        if not self._coherent:
            return None
        if self._device.type != "cpu":  # a GPU takes longer to lock strange pages than the host to copy them
            lease = whole_lease(source)
            return lease if lease and self.host_pool.gave(lease) else None
        flags = source.flags
        if not (flags.c_contiguous and flags.aligned and source.size):
            return None
        return Lease(Block(self._driver.wrap(source)[0], source.nbytes, source))

    def window(self, lease: Lease, start: int, nbytes: int) -> Lease:
        """Part of a block, as a block."""
        if isinstance(lease.block, Window):
            return self.window(lease.block.whole, lease.block.start + start, nbytes)
        if start == 0 or nbytes == 0:
            return lease
        if start % self._driver.alignment == 0:
            region = self._driver.region(lease.block.buffer, start, nbytes)
            return Lease(Window(lease, start, nbytes, region, None))
        return self.shadowed(lease, start, nbytes)

    def shadowed(self, lease: Lease, start: int, nbytes: int) -> Lease:
        """Part of a block that is too loosely aligned for kernels, which get a copy of it."""
        shadow = self.pool.take(nbytes)
        self._queues.wait(shadow.block.event)  # from here on, the whole's last command stands for both
        return Lease(Window(lease, start, nbytes, shadow.block.buffer, shadow))

    def write(self, target: Leased, source: np.ndarray, wait: bool = True) -> None:
        """Without `wait`, `source` must stay unchanged until the work on `target` is done."""
        if not target.nbytes:
            return
        block = target.block
        if self._coherent and block.host is not None:
            self._queues.wait(block.event)
            np.copyto(np.ndarray(source.shape, target.dtype, block.host), source)
            return
        # A GPU with unified memory comes here too, for its driver may keep a copy of the host's bytes.
        data = np.ascontiguousarray(source, target.dtype)
        queue = self._queues.next_upload
        event = self._queues.submit("upload", queue, [target.lease], queue.write, block.buffer, data)
        if wait:
            self._queues.wait(event)

    def copy(self, target: Leased, source: Leased) -> None:
        """Queues a copy of all of `source` to the start of `target`."""
        if source.nbytes:
            queue = self._queues.compute
            arguments = (target.block.buffer, 0, source.block.buffer, 0, source.nbytes)
            self._queues.submit("copy", queue, [source.lease, target.lease], queue.copy, *arguments)

    def download(self, source: Leased, out: np.ndarray | None) -> np.ndarray:
        if out is None:
            out = self.host_empty(source.shape, source.dtype, source.nbytes)
        if source.block.host is not None:
            np.copyto(out, self.read(source).reshape(out.shape))
        elif source.nbytes:
            if lease_of(out) is None:  # a driver blocks, and spins, in a copy to ordinary memory
                self._queues.wait(source.block.event)
            queue = self._queues.download
            event = self._queues.submit(
                "download", queue, [source.lease], queue.read, out, source.block.buffer
            )
            self._queues.wait(event)
        return out

    def read(self, source: Leased) -> np.ndarray:
        """The contents on the host, with no copy if that is possible: later writes to `source` may show."""
        block = source.block
        if block.host is None:
            return self.download(source, None)
        if not self._coherent and source.nbytes:
            self._publish(source)
        self._queues.wait(block.event)
        return exposed(source.lease, source.shape, source.dtype)

    def _publish(self, source: Leased) -> None:
        self._queues.wait(source.block.event)  # or the driver would block, beyond the reach of the deadline
        lease = source.lease
        nbytes = source.nbytes
        if isinstance(lease.block, Window):
            nbytes += lease.block.start
            lease = lease.block.whole
        queue = self._queues.compute
        self._queues.submit("map", queue, [lease], queue.publish, lease.block.buffer, nbytes)


class _Exposure:
    """The base of an ndarray in a leased block. It keeps the lease for as long as any view lives."""

    __slots__ = ("__array_struct__", "lease")
    lease: Lease
    __array_struct__: object


def exposed(lease: Lease, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    if dtype.names is not None:  # `__array_struct__` describes neither a record's fields nor its flags
        return exposed(lease, shape, np.dtype(f"V{dtype.itemsize}")).view(dtype)
    exposure = _Exposure()
    exposure.lease = lease
    exposure.__array_struct__ = np.ndarray(shape, dtype, lease.block.host).__array_struct__
    return np.asarray(exposure)


def lease_of(array: object) -> Lease | None:
    while isinstance(array, np.ndarray):
        array = array.base
    if isinstance(array, tuple):  # NumPy keeps the description beside the object that gave it
        array = array[0]
    return array.lease if isinstance(array, _Exposure) else None


def whole_lease(array: np.ndarray) -> Lease | None:
    """The lease of an ndarray that lies at the start of its block, with no gaps."""
    lease = lease_of(array)
    if lease is None or lease.block.host is None or not (array.flags.c_contiguous and array.dtype.isnative):
        return None
    return lease if array.ctypes.data == lease.block.host.ctypes.data else None


def _in_host_memory(driver: Driver, nbytes: int) -> Block:
    buffer, host = driver.allocate_host(nbytes)
    return Block(buffer, nbytes, host)


def _on_device(driver: Driver, nbytes: int) -> Block:
    return Block(driver.allocate(nbytes), nbytes)
