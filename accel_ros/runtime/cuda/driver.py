"""The device interface, on the CUDA driver."""

from __future__ import annotations

import ctypes
import time
from ctypes import byref, c_float, c_size_t, c_void_p
from functools import cached_property
from typing import Any

import numpy as np

from accel_ros.declarations.signature import Entry
from accel_ros.errors import DeviceError
from accel_ros.runtime.cuda import external, gpus, library, programs
from accel_ros.runtime.cuda.buffer import Buffer
from accel_ros.runtime.cuda.library import NOT_READY, CudaError, Owned
from accel_ros.runtime.cuda.programs import Function
from accel_ros.runtime.cuda.stream import Event, Stream
from accel_ros.runtime.device import Device
from accel_ros.runtime.driver import Binary, Driver

_PORTABLE_AND_MAPPED = 3  # flags for locked pages


class Cuda(Driver):
    kind = "cuda"
    languages = ("opencl", "cuda")
    alignment = 128  # OpenCL's widest type, which compilers take for granted
    zero_copy = False  # an integrated GPU does not cache locked pages, so scratch is better in its own memory
    devices = staticmethod(gpus.devices)
    compile = staticmethod(programs.compile)

    def __init__(self, device: Device) -> None:
        self._device = device
        try:
            self.context = library.primary_context(device.handle)
        except CudaError as error:
            raise CudaError(f"cannot open {device}", error.status) from None
        self.external = external.External(self.context)
        self._query = library.quick().cuEventQuery
        self._origin: tuple[Event, int] | None = None

    def load(self, name: str, binary: Binary) -> tuple[Owned, tuple[Entry, ...]]:
        return programs.load(self.context, self._device, name, binary), binary.entries

    def function(self, code: Owned, entry: Entry) -> Function:
        return Function(self.context, code, entry)

    def queue(self, profile: bool) -> Stream:
        return Stream(self.context, self._device, profile)

    def allocate(self, nbytes: int) -> Buffer:
        with self.context:
            pointer = library.created("cuMemAlloc_v2", c_size_t(nbytes))
        return Buffer(pointer.value, free=self.context.disposal("cuMemFree_v2", pointer))

    def allocate_host(self, nbytes: int) -> tuple[Buffer, np.ndarray]:
        with self.context:
            pointer = library.created("cuMemHostAlloc", c_size_t(nbytes), _PORTABLE_AND_MAPPED)
            allocation = Owned(self.context, pointer, "cuMemFreeHost")
            buffer = Buffer(library.created("cuMemHostGetDevicePointer_v2", pointer, 0).value, allocation)
        pages: Any = (ctypes.c_char * nbytes).from_address(pointer.value or 0)
        pages.allocation = allocation
        return buffer, np.frombuffer(pages, np.uint8)

    def wrap(self, host: np.ndarray, lock: bool = False) -> tuple[Buffer, np.ndarray]:
        pointer = c_void_p(host.ctypes.data)
        with self.context:
            library.call("cuMemHostRegister_v2", pointer, c_size_t(host.nbytes), _PORTABLE_AND_MAPPED)
            mapped = library.created("cuMemHostGetDevicePointer_v2", pointer, 0)
        return Buffer(mapped.value, host, self.context.disposal("cuMemHostUnregister", pointer)), host

    def region(self, buffer: Buffer, start: int, nbytes: int) -> Buffer:
        return Buffer(buffer.address + start, buffer)

    def done(self, event: Event) -> bool:
        if event.status == NOT_READY:
            event.status = self._query(event.handle)  # the one call that needs no current context
        return event.status != NOT_READY

    def wait(self, event: Event) -> None:
        if event.status == NOT_READY:
            with self.context:
                event.status = library.unchecked("cuEventSynchronize", event.handle)
        if event.status:
            raise CudaError(f"{self._device} failed", event.status)

    def times(self, event: Event) -> tuple[int, int, int] | None:
        try:
            with self.context:
                return event.queued, self._host_time(event.start), self._host_time(event)
        except DeviceError:
            return None

    def _host_time(self, event: Event) -> int:
        """CUDA tells only the time between two events, as a float, so the origin must be recent."""
        if self._origin is None or time.perf_counter_ns() - self._origin[1] > 1e9:
            marker = self._clock.record()
            self.wait(marker)
            self._origin = (marker, time.perf_counter_ns())
        marker, when = self._origin
        milliseconds = c_float()
        library.call("cuEventElapsedTime", byref(milliseconds), marker.handle, event.handle)
        return when + round(milliseconds.value * 1e6)

    @cached_property
    def _clock(self) -> Stream:
        return self.queue(profile=True)
