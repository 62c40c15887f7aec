"""Imports memory and semaphores that come as file descriptors."""

import ctypes
import os
from ctypes import byref, c_int, c_size_t, c_uint, c_ulonglong, c_void_p

from accel_ros.runtime.cuda import library
from accel_ros.runtime.cuda.buffer import Buffer
from accel_ros.runtime.cuda.library import Context, Owned
from accel_ros.runtime.cuda.stream import Stream

_OPAQUE_FD = 1
_ON_DEVICE = 1
_READ_WRITE = 3
_NO_FLAGS = c_ulonglong(0)
_COMMANDS = {"wait": "cuWaitExternalSemaphoresAsync", "signal": "cuSignalExternalSemaphoresAsync"}


class _Handle(ctypes.Structure):  # CUDA_EXTERNAL_MEMORY_HANDLE_DESC; that of a semaphore starts alike
    _fields_ = (("type", c_int), ("fd", c_ulonglong * 2), ("size", c_ulonglong), ("zeros", c_uint * 17))


class _Range(ctypes.Structure):  # CUDA_EXTERNAL_MEMORY_BUFFER_DESC
    _fields_ = (("offset", c_ulonglong), ("size", c_ulonglong), ("zeros", c_uint * 17))


class External:
    def __init__(self, context: Context) -> None:
        self._context = context

    def import_memory(self, fd: int, nbytes: int, kind: str) -> Buffer:
        context = self._context
        with context:
            handle = library.created("cuImportExternalMemory", byref(_Handle(_OPAQUE_FD, (fd,), nbytes)))
            memory = Owned(context, handle, "cuDestroyExternalMemory")
            pointer = library.created("cuExternalMemoryGetMappedBuffer", memory, byref(_Range(0, nbytes)))
        return Buffer(pointer.value, memory, context.disposal("cuMemFree_v2", pointer))

    def import_shared(self, fd: int, nbytes: int) -> Buffer:
        context = self._context
        size = c_size_t(nbytes)
        with context:
            handle = library.created("cuMemImportFromShareableHandle", c_void_p(fd), _OPAQUE_FD)
            memory = Owned(context, handle, "cuMemRelease")
            pointer = library.created("cuMemAddressReserve", size, c_size_t(0), None, _NO_FLAGS)
            unmap = context.disposal("cuMemUnmap", pointer, size)
            free_addresses = context.disposal("cuMemAddressFree", pointer, size)

            def free() -> None:
                unmap()
                free_addresses()

            buffer = Buffer(pointer.value, memory, free)
            library.call("cuMemMap", pointer, size, c_size_t(0), memory, _NO_FLAGS)
            access = (c_int * 3)(_ON_DEVICE, context.device, _READ_WRITE)
            library.call("cuMemSetAccess", pointer, size, access, c_size_t(1))
        os.close(fd)
        return buffer

    def import_semaphore(self, fd: int) -> Owned:
        with self._context:
            handle = library.created("cuImportExternalSemaphore", byref(_Handle(_OPAQUE_FD, (fd,))))
        return Owned(self._context, handle, "cuDestroyExternalSemaphore")

    def enqueue(self, queue: Stream, action: str, target: Owned) -> None:
        if action in _COMMANDS:  # CUDA needs no acquiring or releasing
            no_payload = ctypes.create_string_buffer(144)
            library.call(_COMMANDS[action], byref(target._as_parameter_), no_payload, 1, queue.handle)
