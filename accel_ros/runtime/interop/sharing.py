"""Memory that one process exports as a file descriptor, and that another opens as an array.

"host" memory is a sealed memfd: a CPU device works in it, and any other copies at page-locked speed.
"device" memory is an NVIDIA GPU's own. Neither has a name, so both vanish with their last holder.
A writer waits for its work before it exports, so the two sides need no semaphore.
"""

from __future__ import annotations

import itertools
import logging
import mmap
import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from accel_ros.errors import DeviceError, InputError
from accel_ros.runtime.array import DeviceArray, Shape, layout
from accel_ros.runtime.cuda.exportable import ExportableMemory
from accel_ros.runtime.interop import memfd
from accel_ros.runtime.interop.foreign import imported
from accel_ros.runtime.memory import exposed, whole_lease
from accel_ros.runtime.pool import Block, Lease, Pool
from accel_ros.runtime.runtime import Runtime

SMALL = 1 << 16  # below this a copy is cheaper than a descriptor and a mapping for every temporary
_ids = itertools.count(1)
log = logging.getLogger(__name__)


class SharedBlock(Block):
    """A block with a descriptor, which it closes. `extent` is the size of what is behind the descriptor."""

    def __init__(self, opened: Block, nbytes: int, kind: str, fd: int) -> None:
        super().__init__(opened.buffer, nbytes, opened.host)
        self.id = next(_ids)
        self.kind = kind
        self.fd = fd
        self.extent = opened.nbytes
        weakref.finalize(self, os.close, fd)


@dataclass(frozen=True, eq=False)
class Export:
    """Finished contents at the start of `block`. The block is not reused while this object lives."""

    block: SharedBlock
    lease: Lease


class Sharing:
    """The shareable memory of one runtime. Threads may share it."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.device_uuid = ""  # empty unless other processes can open this device's memory
        device = runtime.device
        cap = runtime.memory.pool.cap
        self.pools = {"host": Pool(partial(_allocate_host, runtime), cap)}
        exportable = {"ptx", "external_memory_opaque_fd"} <= set(device.features)
        if device.uuid and exportable and not device.works_in_host_memory:
            try:
                pool = Pool(partial(_allocate_device, runtime, ExportableMemory(device.uuid)), cap)
                pool.take(SMALL)  # a container or a virtual GPU may refuse only now
                self.pools["device"] = pool
                self.device_uuid = device.uuid
            except DeviceError as error:
                log.warning("frames for other processes will pass through host memory: %s", error)

    def kind_for(self, device_uuid: str) -> str:
        is_same_device = device_uuid and device_uuid == self.device_uuid
        return "device" if is_same_device else "host"

    @contextmanager
    def allocating(self) -> Iterator[None]:
        """Within this, the thread's new arrays are in shareable memory, where the device can work in it."""
        diversion = self.runtime.memory.diversion
        before = diversion.pool
        diversion.pool = self.pools.get("host" if self.runtime.device.works_in_host_memory else "device")
        diversion.least = SMALL
        try:
            yield
        finally:
            diversion.pool = before

    def host_empty(self, shape: Shape, dtype: Any) -> np.ndarray:
        """An ndarray for a driver to fill. Exporting it to a reader of host memory copies nothing."""
        shape, dtype, nbytes = layout(shape, dtype)
        lease = self.pools["host"].take(nbytes)
        self.runtime.queues.wait(lease.block.event)
        return exposed(lease, shape, dtype)

    def export(self, array: DeviceArray | np.ndarray, device_uuid: str = "") -> Export:
        """`array` for a reader on the device with this UUID, once the work on it is done."""
        kind = self.kind_for(device_uuid)
        lease = array.lease if isinstance(array, DeviceArray) else whole_lease(array)
        if lease is None or not (isinstance(lease.block, SharedBlock) and lease.block.kind == kind):
            lease = self._copied(array, kind)
        assert isinstance(lease.block, SharedBlock)
        self.runtime.queues.wait(lease.block.event)
        return Export(lease.block, lease)

    def open(self, fd: int, kind: str, extent: int) -> Opened:
        """Another process's block. This closes `fd`."""
        try:
            if kind not in self.pools or not 0 < extent <= self.runtime.device.max_allocation:
                raise InputError(f'{self.runtime.device} cannot open {extent} bytes of "{kind}" memory')
            if kind == "device":
                return Opened(self.runtime, _on_device(self.runtime, fd, extent))
            # Unless it is sealed, its owner could shorten it, and a read would kill us with SIGBUS.
            if not memfd.keeps(fd, extent):
                raise InputError(f"the shared memory is not sealed at {extent} bytes or more")
            return Opened(self.runtime, _mapped(self.runtime, fd, extent))
        except OSError as error:
            raise InputError(f"cannot open the descriptor as shared memory: {error.strerror}") from None
        finally:
            os.close(fd)

    def _copied(self, array: DeviceArray | np.ndarray, kind: str) -> Lease:
        runtime = self.runtime
        shape, dtype, nbytes = layout(array.shape, array.dtype)
        lease = self.pools[kind].take(nbytes)
        if isinstance(array, DeviceArray) and array.runtime is not runtime:
            array = array.runtime.memory.read(array)
        if kind == "device":
            target = DeviceArray(runtime, lease, shape, dtype)
            if isinstance(array, DeviceArray):
                runtime.memory.copy(target, array)
            else:
                runtime.memory.write(target, array)
            return lease
        runtime.queues.wait(lease.block.event)
        if isinstance(array, DeviceArray):
            array.download(exposed(lease, shape, dtype))
        else:
            np.copyto(exposed(lease, shape, dtype), array)
        return lease


class Opened:
    """Another process's block, mapped once and read frame after frame."""

    def __init__(self, runtime: Runtime, block: Block) -> None:
        self._runtime = runtime
        self._block = block

    def array(self, shape: Shape, dtype: Any, on_release: Callable[[], None]) -> DeviceArray:
        """The frame that is there now, to be read only. `on_release` is called when nothing needs the block.

        That may be on any thread, and inside the garbage collector. An InputError means that it never is.
        """
        runtime = self._runtime
        block = self._block
        shape, dtype, nbytes = layout(shape, dtype)
        if nbytes > block.nbytes:
            raise InputError(f"an array of {nbytes} bytes does not fit in shared memory of {block.nbytes}")
        lease = Lease(block, lambda _: on_release())
        if block.host is None or runtime.device.works_in_host_memory:
            return DeviceArray(runtime, lease, shape, dtype)
        # The transfer's event holds the view, and so the lease: wait, or the writer would get it back late.
        return runtime.upload(exposed(lease, shape, dtype))


def _allocate_host(runtime: Runtime, nbytes: int) -> Block:
    fd = memfd.create(nbytes)
    try:
        return SharedBlock(_mapped(runtime, fd, nbytes), nbytes, "host", fd)
    except BaseException:
        os.close(fd)
        raise


def _allocate_device(runtime: Runtime, memory: ExportableMemory, nbytes: int) -> Block:
    fd, extent = memory.allocate(nbytes)
    try:
        return SharedBlock(_on_device(runtime, fd, extent), nbytes, "device", fd)
    except BaseException:
        os.close(fd)
        raise


def _on_device(runtime: Runtime, fd: int, nbytes: int) -> Block:
    return Block(imported(runtime, runtime.driver.external.import_shared, fd, nbytes), nbytes)


def _mapped(runtime: Runtime, fd: int, nbytes: int) -> Block:
    pages = np.frombuffer(mmap.mmap(fd, nbytes, mmap.MAP_SHARED | mmap.MAP_POPULATE), np.uint8)
    buffer, host = runtime.driver.wrap(pages, lock=True)
    return Block(buffer, nbytes, host)
