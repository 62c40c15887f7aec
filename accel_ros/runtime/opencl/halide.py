"""Calls a built Halide pipeline like a kernel, on our buffers and queue. See backends/halide_glue.c."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pyopencl as cl

from accel_ros.declarations.signature import Entry
from accel_ros.errors import CompileError, DeviceError, InputError, StrictError
from accel_ros.runtime.array import DeviceArray
from accel_ros.runtime.kernel import Kernel, Program, Size
from accel_ros.runtime.open_device import OpenDevice

MAX_DIMENSIONS = 8


class _Call(ctypes.Structure):
    _fields_ = (
        ("opencl", ctypes.c_void_p),
        ("context", ctypes.c_void_p),
        ("queue", ctypes.c_void_p),
        ("error", ctypes.c_char * 2048),
    )


class _Argument(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dimensions", ctypes.c_int32),
        ("shape", ctypes.c_int32 * MAX_DIMENSIONS),
    )


def load(runtime: OpenDevice, name: str, path: Path, entries: tuple[Entry, ...]) -> Program:
    """The caller has verified the library at `path`."""
    if runtime.strict:
        raise StrictError(
            f"{name} is Halide, which compiles for the device as it loads; `strict` forbids that"
        )
    if runtime.device.missing_tools():
        raise DeviceError(f"{name} is Halide, so PoCL needs a linker. Install binutils and libc6-dev.")
    return Program(name, _Library(runtime, name, path), entries, "artefact", HalideKernel)


class _Library:
    def __init__(self, runtime: OpenDevice, name: str, path: Path) -> None:
        try:
            self._library = ctypes.CDLL(str(path))
        except OSError as error:
            raise CompileError(f"{name}: cannot load {error}") from None
        queue: Any = runtime.queues.compute
        # pyopencl may have an OpenCL loader of its own, and its module leads to that one.
        self._handles = (ctypes.CDLL(cl._cl.__file__)._handle, runtime.context.int_ptr, queue.int_ptr)
        # Halide would release its programs at exit, after the driver has gone.
        weakref.finalize(self, _release, self._library, _Call(*self._handles), queue)
        complaint = self.run(None) or ""
        if complaint.startswith("CL:"):  # any other is the pipeline's, about the empty arrays
            raise CompileError(f"{name} does not build for {runtime.device}: {complaint}")

    def run(self, arguments: Any) -> str | None:
        """Queues the pipeline, or returns Halide's complaint."""
        call = _Call(*self._handles)
        status = self._library.accel_run(ctypes.byref(call), arguments)
        return (call.error.decode(errors="replace").strip() or f"error {status}") if status else None


def _release(library: ctypes.CDLL, call: _Call, queue_to_keep: cl.CommandQueue) -> None:
    library.accel_release(ctypes.byref(call))


class HalideKernel(Kernel):
    """Takes the generator's inputs and then its outputs, whose shapes say how much to compute."""

    def __call__(self, *arguments: Any, **geometry: Any) -> None:
        self.bound(*arguments, **geometry)()

    def bound(
        self,
        *arguments: Any,
        global_size: Size | None = None,
        local_size: Size | None = None,
        global_offset: Size | None = None,
    ) -> Callable[[], object]:
        """Halide picks the sizes. They are accepted so that a generator can stand in for an OpenCL kernel."""
        values, leases = self.unpacked(arguments)
        if global_offset is not None:
            raise InputError(f"{self.name} is Halide, which picks its own range: it takes no global_offset")
        arrays = [argument for argument in arguments if isinstance(argument, DeviceArray)]
        if any(len(array.shape) > MAX_DIMENSIONS or array.size >= 1 << 31 for array in arrays):
            raise InputError(f"{self.name}: Halide takes up to {MAX_DIMENSIONS} dimensions and 2^31 elements")
        packed = (_Argument * len(values))(*map(_packed, arguments, values))

        queue: Any = self.runtime.queues.compute

        def launch(what_packed_points_to: object) -> None:
            if queue.after:
                cl.enqueue_barrier(queue, queue.after)
            if error := self.program.handle.run(packed):
                raise (DeviceError if error.startswith("CL:") else InputError)(f"{self.name}: {error}")
            queue.last = cl.enqueue_marker(queue)

        return partial(self.runtime.queues.submit, self.entry.name, queue, leases, launch, values)


def _packed(argument: Any, value: Any) -> _Argument:
    if isinstance(argument, DeviceArray):
        return _Argument(value.int_ptr, len(argument.shape), argument.shape)
    return _Argument(ctypes.cast(value, ctypes.c_void_p))
