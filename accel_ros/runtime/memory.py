"""Allocates a device's memory and moves data to and from it."""

from __future__ import annotations

import contextlib
import mmap
import threading
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from accel_ros.runtime.devices import Device
from accel_ros.runtime.driver import cl
from accel_ros.runtime.pool import Block, Lease, Pool
from accel_ros.runtime.queues import Queues

if TYPE_CHECKING:
    from accel_ros.runtime.array import DeviceArray

_FLAGS = cl.mem_flags


class Memory:
    """A CPU works in the host's memory. Other devices get copies, page-locked where the memory is ours."""

    def __init__(self, context: cl.Context, device: Device, queues: Queues, cap: int) -> None:
        self._context, self._queues = context, queues
        self.diverted = threading.local()  # its `take`, where set, serves this thread in place of the pool's
        self._coherent = device.works_in_host_memory
        self._mapped = device.shares_host_memory and not self._coherent
        if device.shares_host_memory:
            self.pool = self.host_pool = Pool(partial(_in_host_memory, context), cap)
        else:
            self.pool = Pool(lambda size: Block(cl.Buffer(context, _FLAGS.READ_WRITE, size), size), cap)
            self.host_pool = Pool(partial(_page_locked, context, queues.download), cap)

    def host_empty(self, shape: tuple[int, ...], dtype: np.dtype, nbytes: int) -> np.ndarray:
        """An ndarray in pooled memory that the device reaches at full speed."""
        lease = self.host_pool.take(nbytes)
        self._queues.wait(lease.block.event)
        return exposed(lease, shape, dtype)

    def write(self, target: DeviceArray, source: np.ndarray, wait: bool = True) -> None:
        """Without `wait`, `source` must stay unchanged until the work on `target` is done."""
        if not target.nbytes:
            return
        if target.block.host is not None:
            self._synchronise(target)
            np.copyto(exposed(target.lease, source.shape, target.dtype), source)
            self._synchronise(target, cl.map_flags.WRITE)
            return
        data = np.ascontiguousarray(source, target.dtype)
        event = self._queues.submit(
            "upload",
            self._queues.next_upload,
            [target.block],
            lambda queue, after: cl._cl._enqueue_write_buffer(
                queue, target.block.buffer, data, 0, after, False
            ),
        )
        if wait:
            self._queues.wait(event)

    def lend(self, source: np.ndarray) -> Lease | None:
        """The array's own memory as a block, if the device can work there."""
        if not (self._coherent and source.size and source.flags.c_contiguous and source.flags.aligned):
            return None
        buffer = cl.Buffer(self._context, _FLAGS.READ_ONLY | _FLAGS.USE_HOST_PTR, hostbuf=source)
        return Lease(Block(buffer, source.nbytes, source.reshape(-1).view(np.uint8)))

    def download(self, source: DeviceArray, out: np.ndarray | None) -> np.ndarray:
        if out is None:
            out = self.host_empty(source.shape, source.dtype, source.nbytes)
        if source.block.host is not None:
            np.copyto(out, self.read(source).reshape(out.shape))
        elif source.nbytes:
            if lease_of(out) is None:  # a driver blocks, and spins, in a copy to ordinary memory
                source.wait()
            block = source.block
            event = self._queues.submit(
                "download",
                self._queues.download,
                [block],
                lambda queue, after: cl._cl._enqueue_read_buffer(queue, block.buffer, out, 0, after, False),
            )
            self._queues.wait(event)
        return out

    def read(self, source: DeviceArray) -> np.ndarray:
        """The contents on the host, with no copy if that is possible: later writes to `source` may show."""
        if source.block.host is None:
            return self.download(source, None)
        self._synchronise(source, cl.map_flags.READ)
        return exposed(source.lease, source.shape, source.dtype)

    def _synchronise(self, array: DeviceArray, flags: int = 0) -> None:
        """Waits for the device. A GPU with unified memory also needs a mapping, to flush its caches."""
        array.wait()
        if self._mapped and flags and array.nbytes:
            queue = self._queues.compute
            mapping, _ = cl.enqueue_map_buffer(queue, array.block.buffer, flags, 0, array.nbytes, np.uint8)
            self._queues.wait(mapping.base.release(queue))


class _Exposure:
    """The base of an ndarray in a leased block. It keeps the lease for as long as any view lives."""

    def __init__(self, lease: Lease, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.lease = lease
        self.__array_interface__ = np.ndarray(shape, dtype, lease.block.host).__array_interface__


def exposed(lease: Lease, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return np.asarray(_Exposure(lease, shape, dtype)).view(dtype)


def lease_of(array: object) -> Lease | None:
    while isinstance(array, np.ndarray):
        array = array.base
    return array.lease if isinstance(array, _Exposure) else None


def _in_host_memory(context: cl.Context, size: int) -> Block:
    if size < 1 << 16:  # a process may have only so many mappings
        padded = np.empty(size + 4096, np.uint8)
        host = padded[-padded.ctypes.data % 4096 :][:size]
    else:  # unlike the heap, a mapping goes back to the system when it is freed
        pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        with contextlib.suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
        host = np.frombuffer(pages, np.uint8)
    return Block(cl.Buffer(context, _FLAGS.READ_WRITE | _FLAGS.USE_HOST_PTR, hostbuf=host), size, host)


def _page_locked(context: cl.Context, queue: cl.CommandQueue, size: int) -> Block:
    buffer = cl.Buffer(context, _FLAGS.READ_WRITE | _FLAGS.ALLOC_HOST_PTR, size)
    host, _ = cl.enqueue_map_buffer(queue, buffer, cl.map_flags.READ | cl.map_flags.WRITE, 0, size, np.uint8)
    return Block(buffer, size, host)
