"""Memory and semaphores that another API made, such as Vulkan, CUDA or a camera driver."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

from accel_ros.errors import DeviceError, InputError, suggest
from accel_ros.runtime import native
from accel_ros.runtime.array import DeviceArray
from accel_ros.runtime.driver import cl
from accel_ros.runtime.pool import Block, Lease
from accel_ros.runtime.queues import Command
from accel_ros.runtime.runtime import Runtime, Shape, layout

__all__ = ["Semaphore", "import_memory"]

_MEMORY_HANDLES = {"opaque_fd": 0x2060, "dma_buf": 0x2067}
_SEMAPHORE_TYPE, _BINARY, _SEMAPHORE_OPAQUE_FD = 0x203D, 1, 0x2055
_CREATE_BUFFER_WITH_PROPERTIES = 146  # its position in cl_icd_dispatch
_ACQUIRE, _RELEASE = "clEnqueueAcquireExternalMemObjectsKHR", "clEnqueueReleaseExternalMemObjectsKHR"


class _Foreign(Block):
    """Its maker and our device take turns. NVIDIA leaks, and hangs at exit, unless our last turn ends."""

    _last_turn: weakref.finalize | None = None

    def acquire(self, runtime: Runtime) -> None:
        _enqueue(runtime, _ACQUIRE, [self], self.buffer.int_ptr)
        release = _command(runtime, _RELEASE, self.buffer.int_ptr)
        self._last_turn = weakref.finalize(self, _end_turn, release, runtime.queues.compute, self.buffer)

    def release(self, runtime: Runtime) -> None:
        if self._last_turn is not None and self._last_turn.detach():
            _enqueue(runtime, _RELEASE, [self], self.buffer.int_ptr)


def _end_turn(release: Command, queue: cl.CommandQueue, buffer_to_keep: cl.Buffer) -> None:
    """The garbage collector may call this inside `Queues.submit`, so it goes to the queue directly."""
    release(queue, [])
    queue.flush()


def import_memory(
    runtime: Runtime, fd: int, shape: Shape, dtype: Any, kind: str = "opaque_fd", size: int | None = None
) -> DeviceArray:
    """The start of the memory behind `fd`, with no copy. The caller keeps `fd`, and may close it.

    `kind` is "opaque_fd" or "dma_buf". `size` is that of the whole allocation, if the array is smaller.
    """
    shape, dtype, nbytes = layout(shape, dtype)
    size = nbytes if size is None else size
    if not 0 < nbytes <= size:
        raise InputError(f"an array of {nbytes} bytes cannot be imported from an allocation of {size}")
    block = _Foreign(import_buffer(runtime, fd, size, kind), size)
    block.acquire(runtime)
    return DeviceArray(runtime, Lease(block), shape, dtype)


def import_buffer(runtime: Runtime, fd: int, size: int, kind: str = "opaque_fd") -> cl.Buffer:
    if kind not in _MEMORY_HANDLES:
        raise InputError(f'unknown kind of memory "{kind}"{suggest(kind, _MEMORY_HANDLES)}')
    _require(runtime, f"external_memory_{kind}")
    arguments = (c_void_p, c_void_p, c_uint64, c_size_t, c_void_p, c_void_p)
    create = native.dispatched(runtime.context, _CREATE_BUFFER_WITH_PROPERTIES, c_void_p, *arguments)
    context, flags = runtime.context.int_ptr, cl.mem_flags.READ_WRITE
    handle = _imported(
        runtime,
        lambda properties, status: create(context, properties, flags, size, None, status),
        [_MEMORY_HANDLES[kind]],
        fd,
        consumed=kind == "opaque_fd",
    )
    return cl.Buffer.from_int_ptr(handle, retain=False)


class Semaphore:
    """A binary semaphore that was exported as an opaque fd. The caller keeps `fd`, and may close it."""

    def __init__(self, runtime: Runtime, fd: int) -> None:
        _require(runtime, "external_semaphore_opaque_fd")
        self._runtime = runtime
        create = _function(runtime, "clCreateSemaphoreWithPropertiesKHR", c_void_p, *[c_void_p] * 3)
        self._handle = _imported(
            runtime,
            lambda properties, status: create(runtime.context.int_ptr, properties, status),
            [_SEMAPHORE_TYPE, _BINARY, _SEMAPHORE_OPAQUE_FD],
            fd,
        )
        weakref.finalize(self, _function(runtime, "clReleaseSemaphoreKHR", c_int, c_void_p), self._handle)

    def wait(self, *arrays: DeviceArray) -> None:
        """Holds later work on the imported `arrays` back until the other side signals. Returns at once."""
        blocks = self._handed_back(arrays)
        _enqueue(self._runtime, "clEnqueueWaitSemaphoresKHR", blocks, self._handle, keep=self)
        for block in blocks:
            block.acquire(self._runtime)

    def signal(self, *arrays: DeviceArray) -> None:
        """Hands the imported `arrays` back, and signals, once the work queued on them is done."""
        blocks = self._handed_back(arrays)
        _enqueue(self._runtime, "clEnqueueSignalSemaphoresKHR", blocks, self._handle, keep=self)

    def _handed_back(self, arrays: Sequence[DeviceArray]) -> list[_Foreign]:
        blocks = []
        for array in arrays:
            if not (
                isinstance(block := getattr(array, "block", None), _Foreign)
                and array.runtime is self._runtime
            ):
                raise InputError(f"a semaphore guards arrays that its runtime imported, not {array!r}")
            blocks.append(block)
        for block in blocks:
            block.release(self._runtime)
        return blocks


def _require(runtime: Runtime, feature: str) -> None:
    if feature not in runtime.device.features:
        raise DeviceError(
            f"{runtime.device} lacks cl_khr_{feature}. `accel-ros devices` lists the features of each device."
        )


def _function(runtime: Runtime, name: str, result: Any, *arguments: Any) -> Any:
    function = native.extension(runtime.device.handle.platform, name, result, *arguments)
    if function is None:
        raise DeviceError(f"the driver of {runtime.device} has no {name}")
    return function


def _imported(
    runtime: Runtime, create: Callable[[Any, Any], int], keys: list[int], fd: int, consumed: bool = True
) -> int:
    """A driver takes over an opaque fd when the import succeeds, so it gets a duplicate."""
    try:
        duplicate = os.dup(fd)
    except OSError as error:
        raise InputError(f"cannot use file descriptor {fd}: {error.strerror}") from None
    status = c_int()
    handle = create((c_uint64 * (len(keys) + 2))(*keys, duplicate, 0), byref(status))
    if status.value or not consumed:
        os.close(duplicate)
    if status.value:
        raise DeviceError(
            f"{runtime.device} cannot import file descriptor {fd}: {_name(status.value)}. "
            "It must have been exported from the same device, and as this kind of handle."
        )
    return handle


def _enqueue(runtime: Runtime, name: str, blocks: Sequence[Block], handle: int, keep: object = None) -> None:
    runtime.queues.submit(name, runtime.queues.compute, blocks, _command(runtime, name, handle), keep)


def _command(runtime: Runtime, name: str, handle: int) -> Command:
    """All four have one form, except that those for semaphores also take a list of payloads."""
    payloads = [None] if "Semaphores" in name else []
    arguments = (c_void_p, c_uint, c_void_p, *[c_void_p] * len(payloads), c_uint, c_void_p, c_void_p)
    function, device = _function(runtime, name, c_int, *arguments), runtime.device

    def command(queue: cl.CommandQueue, after: list[cl.Event]) -> cl.Event:
        events = (c_void_p * len(after))(*(event.int_ptr for event in after)) if after else None
        objects, done = byref(c_void_p(handle)), c_void_p()
        if status := function(queue.int_ptr, 1, objects, *payloads, len(after), events, byref(done)):
            raise DeviceError(f"{name} failed on {device}: {_name(status)}")
        return cl.Event.from_int_ptr(done.value, retain=False)

    return command


def _name(status: int) -> str:
    return str(cl.status_code.to_string(status, "error %d"))
