"""The runtime: what a program holds to use one device."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from accel_ros.declarations.fields import Pairs
from accel_ros.errors import InputError
from accel_ros.runtime import loader, program_cache
from accel_ros.runtime.array import DeviceArray, Shape, layout
from accel_ros.runtime.devices import Device, select
from accel_ros.runtime.driver import Request
from accel_ros.runtime.interop import dlpack
from accel_ros.runtime.kernel import Kernel, Program
from accel_ros.runtime.open_device import OpenDevice

Array = TypeVar("Array", bound=DeviceArray)
KEPT_KERNELS = 64  # generated ones, for pipelines that are compiled again with other arguments
ALIGNMENT = 128  # bytes: OpenCL's widest type


class Runtime(OpenDevice):
    """One device, with its queues, buffer pool and kernels. Threads may share it.

    `strict` forbids compiling: every kernel must come from an artefact. `pool_cap` is in bytes. With a
    `deadline`, a wait of more seconds than that ends the process with status 1, since no driver can
    cancel a kernel.
    """

    def __init__(
        self,
        device: str | Device | None = None,
        *,
        strict: bool = False,
        pool_cap: int | None = None,
        deadline: float | None = None,
        profile: bool = False,
    ) -> None:
        if deadline is not None and deadline < 0:
            raise InputError(f"the deadline is a number of seconds, not {deadline}")
        chosen = device if isinstance(device, Device) else select(device)
        super().__init__(chosen, strict, pool_cap, deadline, profile)
        self.cache: dict[object, Any] = {}  # what other layers keep for as long as the runtime lives
        self._kernels: dict[tuple[object, ...], Kernel] = {}
        self._generated: dict[str, Kernel] = {}
        self._programs: dict[tuple[str, Pairs], tuple[Program, str]] = {}

    def kernel(
        self, name: str, entry: str | None = None, *, defines: Mapping[str, Any] | None = None
    ) -> Kernel:
        """The declared kernel `package/name`, or another entry point of its file.

        `defines` are macros that join or replace the declared ones. Such a variant is compiled and cached.
        """
        variant = loader.as_defines(defines) if defines else ()
        key = (name, entry, *variant)
        if key not in self._kernels:
            if (name, variant) not in self._programs:
                self._programs[name, variant] = loader.load(self, name, variant)
            program, declared_entry = self._programs[name, variant]
            self._kernels[key] = (program.caller or Kernel)(self, program, entry or declared_entry)
        return self._kernels[key]

    def compile(
        self, name: str, source: str, options: Sequence[str] = (), language: str = "opencl"
    ) -> Program:
        """Source that is not declared anywhere, built through the cache."""
        return program_cache.program(self, Request(name, source, tuple(options), language))

    def generated(self, source: str) -> Kernel | None:
        """The kernel of this generated source, if it can be had without a compiler."""
        if kernel := self._generated.get(source):
            return kernel
        program = loader.prebuilt(self, source)
        return self._remembered(source, program) if program else None

    def generate(self, name: str, source: str) -> Kernel:
        """Compiles generated source, whose arguments are right by construction."""
        return self._remembered(source, program_cache.program(self, Request(name, source, layouts=False)))

    def _remembered(self, source: str, program: Program) -> Kernel:
        kernel = Kernel(self, program)
        self._generated = dict([*self._generated.items(), (source, kernel)][-KEPT_KERNELS:])
        return kernel

    def empty(self, shape: Shape, dtype: Any) -> DeviceArray:
        shape, dtype, nbytes = layout(shape, dtype)
        return DeviceArray(self, self.lease(nbytes), shape, dtype)

    def zeros(self, shape: Shape, dtype: Any) -> DeviceArray:
        array = self.empty(shape, dtype)
        queue = self.queues.compute
        self.queues.submit("zeros", queue, [array.lease], queue.fill, array.block.buffer, array.nbytes or 1)
        return array

    def upload(self, array: Any) -> DeviceArray:
        """A copy of `array` on the device."""
        array = np.asarray(array)
        shape, dtype, nbytes = layout(array.shape, array.dtype)
        target = DeviceArray(self, self.lease_for_kernels(nbytes), shape, dtype)
        self.memory.write(target, array)
        return target

    def from_dlpack(self, source: Any) -> DeviceArray:
        """Another library's array, in the same memory if the device can work there, and else as a copy.

        Our work on it waits for what that library has queued so far.
        """
        adopted = dlpack.adopt(self, source)
        return self.upload(adopted) if isinstance(adopted, np.ndarray) else DeviceArray(self, *adopted)

    def borrow(self, array: np.ndarray) -> DeviceArray:
        """`array` as a read-only input, with no copy on a CPU. Leave it unchanged until the work is done.

        It may be aligned only to its elements, so kernels must read vectors from it with `vloadn`.
        """
        if array.dtype.isnative and (lease := self.memory.lend(array)) is not None:
            return DeviceArray(self, lease, array.shape, array.dtype)
        target = self.empty(array.shape, array.dtype)
        self.memory.write(target, array, wait=False)
        return target

    def aligned(self, array: Array) -> Array:
        """`array`, or a copy if it is borrowed and too loosely aligned for a kernel's vector pointers."""
        block = array.block
        if block.pooled or block.host is None or block.host.ctypes.data % ALIGNMENT == 0:
            return array
        moved = copy.copy(array)
        moved.lease = self.upload(self.memory.read(array)).lease
        moved.block = moved.lease.block
        return moved

    def host_empty(self, shape: Shape, dtype: Any) -> np.ndarray:
        """An ndarray in page-locked memory, which a GPU reads several times faster than ordinary memory."""
        return self.memory.host_empty(*layout(shape, dtype))
