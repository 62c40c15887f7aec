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
from accel_ros.runtime.runtime import Runtime, Shape, layout

__all__ = ["Semaphore", "import_memory"]

_MEMORY_HANDLES = {"opaque_fd": 0x2060, "dma_buf": 0x2067}
_SEMAPHORE_TYPE, _BINARY, _SEMAPHORE_OPAQUE_FD = 0x203D, 1, 0x2055
_CREATE_BUFFER_WITH_PROPERTIES = 146  # its position in cl_icd_dispatch
_ACQUIRE, _RELEASE = "clEnqueueAcquireExternalMemObjectsKHR", "clEnqueueReleaseExternalMemObjectsKHR"


def import_memory(
    runtime: Runtime, fd: int, shape: Shape, dtype: Any, kind: str = "opaque_fd", size: int | None = None
) -> DeviceArray:
    """The start of the memory behind `fd`, with no copy. The caller keeps `fd`, and may close it.

    `kind` is "opaque_fd" or "dma_buf". `size` is that of the whole allocation, if it is larger than the array.
    """
    if kind not in _MEMORY_HANDLES:
        raise InputError(f'unknown kind of memory "{kind}"{suggest(kind, _MEMORY_HANDLES)}')
    _require(runtime, f"external_memory_{kind}")
    shape, dtype, nbytes = layout(shape, dtype)
    size = nbytes if size is None else size
    if not 0 < nbytes <= size:
        raise InputError(f"an array of {nbytes} bytes cannot be imported from an allocation of {size}")
    arguments = (c_void_p, c_void_p, c_uint64, c_size_t, c_void_p, c_void_p)
    create = native.dispatched(runtime.context, _CREATE_BUFFER_WITH_PROPERTIES, c_void_p, *arguments)
    context, flags = runtime.context.int_ptr, cl.mem_flags.READ_WRITE

    def call(properties: Any, status: Any) -> int:
        return create(context, properties, flags, size, None, status)

    handle = _imported(runtime, call, [_MEMORY_HANDLES[kind]], fd, consumed=kind == "opaque_fd")
    block = Block(cl.Buffer.from_int_ptr(handle, retain=False), size)
    _enqueue(runtime, _ACQUIRE, [block], block.buffer.int_ptr)
    return DeviceArray(runtime, Lease(block), shape, dtype)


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
        """Holds later work on the imported `arrays` back until the other side has signalled. Returns at once."""
        blocks = self._blocks(arrays)
        _enqueue(self._runtime, "clEnqueueWaitSemaphoresKHR", blocks, self._handle, semaphore=self)
        for block in blocks:
            _enqueue(self._runtime, _ACQUIRE, [block], block.buffer.int_ptr)

    def signal(self, *arrays: DeviceArray) -> None:
        """Hands the imported `arrays` back, and signals, once the work queued on them is done."""
        blocks = self._blocks(arrays)
        for block in blocks:
            _enqueue(self._runtime, _RELEASE, [block], block.buffer.int_ptr)
        _enqueue(self._runtime, "clEnqueueSignalSemaphoresKHR", blocks, self._handle, semaphore=self)

    def _blocks(self, arrays: Sequence[DeviceArray]) -> list[Block]:
        for array in arrays:
            if not isinstance(array, DeviceArray) or array.runtime is not self._runtime or array.block.pooled:
                raise InputError(f"a semaphore guards arrays that its runtime imported, not {array!r}")
        return [array.block for array in arrays]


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


def _enqueue(
    runtime: Runtime, name: str, blocks: Sequence[Block], handle: int, semaphore: Semaphore | None = None
) -> None:
    """The four commands have one form, but that those for semaphores also take a list of payloads."""
    payloads = [] if semaphore is None else [None]
    arguments = (c_void_p, c_uint, c_void_p, *[c_void_p] * len(payloads), c_uint, c_void_p, c_void_p)
    function = _function(runtime, name, c_int, *arguments)

    def command(queue: cl.CommandQueue, after: list[cl.Event]) -> cl.Event:
        events = (c_void_p * len(after))(*(event.int_ptr for event in after)) if after else None
        done = c_void_p()
        status = function(
            queue.int_ptr, 1, byref(c_void_p(handle)), *payloads, len(after), events, byref(done)
        )
        if status:
            raise DeviceError(f"{name} failed on {runtime.device}: {_name(status)}")
        return cl.Event.from_int_ptr(done.value, retain=False)

    runtime.queues.submit(name, runtime.queues.compute, blocks, command, keep=semaphore)


def _name(status: int) -> str:
    return str(cl.status_code.to_string(status, "error %d"))
