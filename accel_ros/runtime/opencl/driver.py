"""The device interface, on OpenCL. Its buffers, events and queues are pyopencl's."""

from __future__ import annotations

import contextlib
import mmap
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl

from accel_ros.declarations.signature import HANDLES, Entry
from accel_ros.errors import AccelError, DeviceError, InputError
from accel_ros.runtime.device import Device
from accel_ros.runtime.driver import Binary, Driver, GroupSizeError, Sizes
from accel_ros.runtime.opencl import external, platforms, programs
from accel_ros.runtime.opencl.images import Images
from accel_ros.runtime.opencl.native import suggested_local_size

_FLAGS = cl.mem_flags
_READ_WRITE_IN_PLACE = _FLAGS.READ_WRITE | _FLAGS.USE_HOST_PTR
_READ_IN_PLACE = _FLAGS.READ_ONLY | _FLAGS.USE_HOST_PTR
_STATUS = cl.event_info.COMMAND_EXECUTION_STATUS
_ZEROS = np.zeros(16, np.uint8)
_creating = threading.Lock()  # pyopencl generates Python for each kernel object, and keeps it for ever


class OpenCL(Driver):
    kind = "native"
    languages = ("opencl",)
    devices = staticmethod(platforms.devices)
    compile = staticmethod(programs.compile)

    def __init__(self, device: Device) -> None:
        self._device = device
        with _reporting(f"cannot open {device}", ". Run `accel-ros doctor`."):
            self.context = cl.Context([device.handle])
            self._mapping_queue = cl.CommandQueue(self.context)
        self.external = external.External(self.context, device)
        # Mali copies a buffer in the caller's pages at each mapping, so its driver must allocate them.
        self.zero_copy = device.shares_host_memory and not device.name.startswith("Mali")
        self.alignment = device.handle.mem_base_addr_align // 8

    def load(self, name: str, binary: Binary) -> tuple[Any, tuple[Entry, ...]]:
        return programs.load(self.context, self._device, name, binary)

    def function(self, code: Any, entry: Entry) -> Function:
        with _creating, _reporting(f"{self._device} cannot load {entry.name}"):
            function = Function(cl.Kernel(code, entry.name), self._device, self._mapping_queue)
        if any(argument.resolved in HANDLES for argument in entry.arguments):
            function.images = Images(self.context)
        return function

    def queue(self, profile: bool) -> Queue:
        with _reporting(f"cannot open {self._device}"):
            return Queue(self.context, self._device, profile)

    def allocate(self, nbytes: int) -> cl.Buffer:
        where = _FLAGS.ALLOC_HOST_PTR if self._device.shares_host_memory else 0
        with _reporting(str(self._device)):
            return cl.Buffer(self.context, _FLAGS.READ_WRITE | where, nbytes)

    def allocate_host(self, nbytes: int) -> tuple[cl.Buffer, np.ndarray]:
        if self.zero_copy:
            return self.wrap(_pages(nbytes))
        with _reporting(str(self._device)):
            buffer = cl.Buffer(self.context, _FLAGS.READ_WRITE | _FLAGS.ALLOC_HOST_PTR, nbytes)
            return buffer, _map(self._mapping_queue, buffer, cl.map_flags.READ | cl.map_flags.WRITE, nbytes)

    def wrap(self, host: np.ndarray, lock: bool = False) -> tuple[cl.Buffer, np.ndarray]:
        flags = _READ_WRITE_IN_PLACE if host.flags.writeable else _READ_IN_PLACE
        try:
            buffer = cl.Buffer(self.context, flags, 0, host)
            if lock and "ptx" in self._device.features:
                return buffer, np.asarray(_PageLock(self._mapping_queue, buffer, host))
        except cl.Error as error:
            raise DeviceError(
                f"{self._device} cannot use {host.nbytes} bytes of the host's: {error}"
            ) from None
        return buffer, host

    def region(self, buffer: cl.Buffer, start: int, nbytes: int) -> cl.Buffer:
        with _reporting(str(self._device)):
            return buffer.get_sub_region(start, nbytes)

    def done(self, event: cl.Event) -> bool:
        return bool(event.get_info(_STATUS) <= 0)

    def wait(self, event: cl.Event) -> None:
        try:
            event.wait()
        except cl.Error as error:
            raise DeviceError(f"{self._device} failed: {error}") from None

    def times(self, event: cl.Event) -> tuple[int, int, int] | None:
        with contextlib.suppress(cl.Error):  # a command that failed has none
            return event.profile.queued, event.profile.start, event.profile.end
        return None


class Function:
    """Arguments are state of the kernel object, which is safe because commands are queued under a lock."""

    def __init__(self, kernel: cl.Kernel, device: Device, queue: cl.CommandQueue) -> None:
        self.kernel = kernel
        self.images: Images | None = None
        self.max_group_size = kernel.get_work_group_info(
            cl.kernel_work_group_info.WORK_GROUP_SIZE, device.handle
        )
        self._device = device
        self._queue = queue

    def suggested_group_size(self, items: int) -> int | None:
        if "suggested_work_size" not in self._device.features:
            return None
        return suggested_local_size(self._queue, self.kernel, items)


class Queue(cl.CommandQueue):  # type: ignore[misc]
    def __init__(self, context: cl.Context, device: Device, profile: bool) -> None:
        super().__init__(context, None, cl.command_queue_properties.PROFILING_ENABLE if profile else 0)
        self._device = device
        self.after: Sequence[cl.Event] = ()  # what the command that is being queued must wait for
        self.last: cl.Event | None = None  # its event

    def submit(
        self, name: str, after: Sequence[cl.Event], command: Callable[..., None], arguments: Sequence[Any]
    ) -> cl.Event:
        interrupted = (self.after, self.last)  # the garbage collector may submit inside a submission
        self.after = after
        try:
            command(*arguments)
            self.flush()
            return self.last
        except cl.Error as error:
            if self.last is not None:  # no block will remember the commands that were queued before it
                with contextlib.suppress(cl.Error):
                    self.finish()
            raise _blamed(error)(f"{name} failed on {self._device}: {error}") from None
        finally:
            self.after, self.last = interrupted

    def write(self, target: cl.Buffer, source: np.ndarray) -> None:
        self.last = cl._cl._enqueue_write_buffer(self, target, source, 0, self.after, False)

    def read(self, target: np.ndarray, source: cl.Buffer) -> None:
        self.last = cl._cl._enqueue_read_buffer(self, source, target, 0, self.after, False)

    def copy(self, target: cl.Buffer, to: int, source: cl.Buffer, start: int, nbytes: int) -> None:
        self.last = cl._cl._enqueue_copy_buffer(self, source, target, nbytes, start, to, self.after)

    def fill(self, target: cl.Buffer, nbytes: int) -> None:
        whole = -(-nbytes // 16) * 16
        if whole <= target.size:  # a wide pattern is several times quicker
            self.last = cl._cl._enqueue_fill_buffer(self, target, _ZEROS, 0, whole, self.after)
        else:
            self.last = cl._cl._enqueue_fill_buffer(self, target, _ZEROS[:1], 0, nbytes, self.after)

    def publish(self, source: cl.Buffer, nbytes: int) -> None:
        self.last = _map(self, source, cl.map_flags.READ, nbytes, self.after).base.release(self)

    def launch(
        self,
        function: Function,
        values: Sequence[Any],
        size: Sizes,
        local: Sizes | None,
        offset: Sizes | None,
    ) -> None:
        if function.images is None:
            self._launch(function.kernel, size, local, offset, values)
        else:
            function.images.around(self, values, partial(self._launch, function.kernel, size, local, offset))

    def _launch(
        self, kernel: cl.Kernel, size: Sizes, local: Sizes | None, offset: Sizes | None, values: Sequence[Any]
    ) -> None:
        for position, value in enumerate(values):
            if type(value) is bytes:  # set_arg finds out what bytes are by raising inside, which takes 10 us
                kernel._set_arg_buf(position, value)
            elif type(value) is int:
                kernel.set_arg(position, cl.LocalMemory(value))
            else:
                kernel.set_arg(position, value)
        self.last = cl.enqueue_nd_range_kernel(self, kernel, size, local, offset, self.after)
        self.after = ()  # a driver takes microseconds over each event

    def replayable(self, command: Callable[[Sequence[Any]], None]) -> Callable[[Sequence[Any]], None]:
        return command


class _PageLock:
    """NVIDIA locks pages while they back a mapped buffer. This is the base of an array in them."""

    def __init__(self, queue: cl.CommandQueue, buffer: cl.Buffer, pages: np.ndarray) -> None:
        # Any other flag would copy the device's bytes over a frame.
        mapping = _map(queue, buffer, cl.map_flags.WRITE_INVALIDATE_REGION, pages.size)
        self.__array_interface__ = pages.__array_interface__
        # Unmapping reads the pages, so they must outlive it.
        weakref.finalize(self, lambda *kept: mapping.base.release(queue).wait(), buffer, pages)


def _map(queue: cl.CommandQueue, buffer: cl.Buffer, flags: int, nbytes: int, after: Any = None) -> Any:
    return cl.enqueue_map_buffer(queue, buffer, flags, 0, nbytes, np.uint8, wait_for=after)[0]


def _pages(nbytes: int) -> np.ndarray:
    if nbytes < 1 << 16:  # a process may have only so many mappings
        padded = np.empty(nbytes + 4096, np.uint8)
        start = -padded.ctypes.data % 4096
        return padded[start : start + nbytes]
    pages = mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE)  # unlike the heap, it goes back to the system when freed
    with contextlib.suppress(OSError):
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, np.uint8)


def _blamed(error: cl.Error) -> type[AccelError]:
    """The codes from INVALID_VALUE down blame the call, and those above it the device."""
    if error.code in (cl.status_code.INVALID_WORK_GROUP_SIZE, cl.status_code.INVALID_WORK_ITEM_SIZE):
        return GroupSizeError
    return DeviceError if error.code > cl.status_code.INVALID_VALUE else InputError


@contextlib.contextmanager
def _reporting(context: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        raise DeviceError(f"{context}: {error}{advice}") from None
