"""The runtime: what a program holds to use one device."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from accel_ros.declarations.manifest import Pairs
from accel_ros.errors import InputError, StrictError
from accel_ros.geometry.encoding import Format
from accel_ros.runtime import loader, program_cache
from accel_ros.runtime.array import DeviceArray, DeviceImage, Shape, layout
from accel_ros.runtime.compiler import Request
from accel_ros.runtime.devices import DRIVERS, Device, select
from accel_ros.runtime.driver import Binary
from accel_ros.runtime.interop import dlpack
from accel_ros.runtime.kernel import Kernel, Program
from accel_ros.runtime.memory import Memory
from accel_ros.runtime.pool import Lease
from accel_ros.runtime.queues import Queues

Array = TypeVar("Array", bound=DeviceArray)
KEPT_KERNELS = 64  # generated ones, for pipelines that are compiled again with other arguments
ALIGNMENT = 128  # bytes: OpenCL's widest type


class Runtime:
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
        self.device = device if isinstance(device, Device) else select(device)
        self.strict = strict
        self.deadline = deadline
        self.driver = DRIVERS[self.device.api](self.device)
        self.context = self.driver.context
        self.queues = Queues(self.driver, self.device, deadline, profile)
        if pool_cap is None:
            pool_cap = min(self.device.memory // 4, 2 << 30)
        self.memory = Memory(self.driver, self.device, self.queues, pool_cap)
        self.cache: dict[object, Any] = {}  # what other layers keep for as long as the runtime lives
        self._kernels: dict[tuple[object, ...], Kernel] = {}
        self._generated: dict[str, Kernel] = {}
        self._programs: dict[tuple[str, Pairs], tuple[Program, str]] = {}
        self.only_binary: tuple[str, Program] | None = None  # what an FPGA holds, and its checksum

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
        if self.strict:
            raise StrictError(
                f"{name} has no artefact for {self.device}, and `strict` forbids compiling. "
                "Run `accel-ros build`."
            )
        return program_cache.program(self, Request(name, source, tuple(options), language))

    def load(self, name: str, binary: Binary, origin: str) -> Program:
        """The caller has verified `binary`: drivers crash on a damaged one."""
        return Program(name, *self.driver.load(name, binary), origin)

    def generated(self, source: str) -> Kernel | None:
        """The kernel of this generated source, if it can be had without a compiler."""
        if kernel := self._generated.get(source):
            return kernel
        program = loader.prebuilt(self, source)
        return self._remembered(source, program) if program else None

    def generate(self, name: str, source: str) -> Kernel:
        return self._remembered(source, self.compile(name, source))

    def _remembered(self, source: str, program: Program) -> Kernel:
        kernel = Kernel(self, program)
        self._generated = dict([*self._generated.items(), (source, kernel)][-KEPT_KERNELS:])
        return kernel

    def empty(self, shape: Shape, dtype: Any) -> DeviceArray:
        shape, dtype, nbytes = layout(shape, dtype)
        return DeviceArray(self, self.lease(nbytes), shape, dtype)

    def empty_image(self, format: Format, header: Any = None) -> DeviceImage:
        return DeviceImage(self, self.lease(format.nbytes), format, header)

    def zeros(self, shape: Shape, dtype: Any) -> DeviceArray:
        array = self.empty(shape, dtype)
        queue = self.queues.compute
        self.queues.submit("zeros", queue, [array.lease], queue.fill, array.block.buffer, array.nbytes or 1)
        return array

    def upload(self, array: Any) -> DeviceArray:
        """A copy of `array` on the device."""
        array = np.asarray(array)
        target = self._for_upload(array)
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

    def lease(self, nbytes: int) -> Lease:
        """The memory for a new array. Subclasses may give other memory."""
        return self.memory.take(nbytes)

    def host_empty(self, shape: Shape, dtype: Any) -> np.ndarray:
        """An ndarray in page-locked memory, which a GPU reads several times faster than ordinary memory."""
        return self.memory.host_empty(*layout(shape, dtype))

    def finish(self) -> None:
        """Waits for all queued work."""
        self.queues.finish()

    def _for_upload(self, array: np.ndarray) -> DeviceArray:
        """A copy is made anyway, so an integrated GPU gets it in the memory that it caches."""
        if self.device.works_in_host_memory and not self.driver.zero_copy:
            shape, dtype, nbytes = layout(array.shape, array.dtype)
            return DeviceArray(self, self.memory.pool.take(nbytes), shape, dtype)
        return self.empty(array.shape, array.dtype)
