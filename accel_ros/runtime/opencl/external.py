"""Imports memory and semaphores through the cl_khr_external extensions, which pyopencl does not wrap."""

import weakref
from collections.abc import Callable
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import pyopencl as cl

from accel_ros.errors import DeviceError
from accel_ros.runtime.device import Device
from accel_ros.runtime.opencl import native

MEMORY_HANDLES = {"opaque_fd": 0x2060, "dma_buf": 0x2067}
_BINARY_SEMAPHORE_FROM_FD = [0x203D, 1, 0x2055]
_COMMANDS = {
    "acquire": "clEnqueueAcquireExternalMemObjectsKHR",
    "release": "clEnqueueReleaseExternalMemObjectsKHR",
    "wait": "clEnqueueWaitSemaphoresKHR",
    "signal": "clEnqueueSignalSemaphoresKHR",
}


class _Semaphore:
    def __init__(self, handle: int, release: Callable[[int], int]) -> None:
        self.int_ptr = handle
        weakref.finalize(self, release, handle)


class External:
    def __init__(self, context: cl.Context, device: Device) -> None:
        self._context = context
        self._device = device

    def import_memory(self, fd: int, nbytes: int, kind: str = "opaque_fd") -> cl.Buffer:
        types = (c_void_p, c_void_p, c_uint64, c_size_t, c_void_p, c_void_p)
        create = native.dispatched(self._context, native.CREATE_BUFFER_WITH_PROPERTIES, c_void_p, *types)
        handle = self._create(create, [MEMORY_HANDLES[kind], fd], cl.mem_flags.READ_WRITE, nbytes, None)
        return cl.Buffer.from_int_ptr(handle, retain=False)

    def import_shared(self, fd: int, nbytes: int) -> cl.Buffer:
        return self.import_memory(fd, nbytes)

    def import_semaphore(self, fd: int) -> _Semaphore:
        create = self._function("clCreateSemaphoreWithPropertiesKHR", c_void_p, *[c_void_p] * 3)
        release = self._function("clReleaseSemaphoreKHR", c_int, c_void_p)
        return _Semaphore(self._create(create, [*_BINARY_SEMAPHORE_FROM_FD, fd]), release)

    def enqueue(self, queue: Any, action: str, target: Any) -> None:
        """All four have one form, except that those for semaphores also take a list of payloads."""
        name = _COMMANDS[action]
        payloads = [None] if isinstance(target, _Semaphore) else []
        types = (c_void_p, c_uint, c_void_p, *[c_void_p] * len(payloads), c_uint, c_void_p, c_void_p)
        function = self._function(name, c_int, *types)
        after = [event.int_ptr for event in queue.after]
        events = (c_void_p * len(after))(*after) if after else None
        targets = byref(c_void_p(target.int_ptr))
        done = c_void_p()
        if status := function(queue.int_ptr, 1, targets, *payloads, len(after), events, byref(done)):
            raise DeviceError(f"{name} failed on {self._device}: {_name(status)}")
        queue.last = cl.Event.from_int_ptr(done.value, retain=False)

    def _create(self, create: Callable[..., int], properties: list[int], *arguments: Any) -> int:
        terminated = (c_uint64 * (len(properties) + 1))(*properties)
        status = c_int()
        handle = create(self._context.int_ptr, terminated, *arguments, byref(status))
        if status.value:
            raise DeviceError(_name(status.value))
        return handle

    def _function(self, name: str, result: Any, *arguments: Any) -> Any:
        function = native.extension(self._device.handle.platform, name, result, *arguments)
        if function is None:
            raise DeviceError(f"the driver of {self._device} has no {name}")
        return function


def _name(status: int) -> str:
    return str(cl.status_code.to_string(status, "error %d"))
