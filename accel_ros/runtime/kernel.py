"""Calls a kernel: checks the arguments against its signature, then queues it."""

from __future__ import annotations

import operator
import struct
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from accel_ros.declarations.signature import Entry
from accel_ros.errors import InputError, suggest
from accel_ros.runtime.arguments import LocalMemory, Value, converter
from accel_ros.runtime.array import DeviceArray
from accel_ros.runtime.driver import cl
from accel_ros.runtime.native import suggested_local_size

if TYPE_CHECKING:
    from accel_ros.runtime.runtime import Runtime

Size = int | Sequence[int]
_creating = threading.Lock()  # pyopencl generates Python for each kernel object, and keeps it for ever


@dataclass(frozen=True)
class Program:
    """Device code, loaded and ready."""

    name: str
    handle: Any
    entries: tuple[Entry, ...]
    origin: str  # "artefact" or "source"
    caller: type[Kernel] | None = None  # for code that is not launched as an OpenCL kernel

    def entry(self, name: str | None) -> Entry:
        """The entry point called `name`, or the only one."""
        found = [entry for entry in self.entries if name in (None, entry.name)]
        if len(found) != 1:
            names = [entry.name for entry in self.entries]
            raise InputError(f'{self.name} has no entry point "{name or ""}"{suggest(name, names)}')
        return found[0]


class Kernel:
    """One entry point of a program. Any number of threads may call it at once."""

    def __init__(self, runtime: Runtime, program: Program, entry: str | None = None) -> None:
        self.runtime = runtime
        self.program = program
        self.entry = program.entry(entry)
        self.name = program.name
        self.origin = program.origin
        self._converters = [converter(argument, runtime) for argument in self.entry.arguments]
        self._idle: list[cl.Kernel] = []  # arguments are state of a kernel object, so each call needs its own

    def __call__(
        self,
        *arguments: Any,
        global_size: Size,
        local_size: Size | None = None,
        global_offset: Size | None = None,
    ) -> None:
        """Queues the kernel and returns. Reading an array waits for the kernels that were given it."""
        self.bound(*arguments, global_size=global_size, local_size=local_size, global_offset=global_offset)()

    def bound(
        self,
        *arguments: Any,
        global_size: Size,
        local_size: Size | None = None,
        global_offset: Size | None = None,
    ) -> Callable[[], None]:
        """A call that is checked once and can be made many times."""
        values = self.checked(arguments)
        size, local, offset = self.geometry(global_size, local_size, global_offset)
        return (lambda: None) if 0 in size else partial(self._submit, values, arguments, size, local, offset)

    def repeat(self, *arguments: Any, times: int, global_size: Size, local_size: Size | None = None) -> None:
        """Queues `times` launches as one command. The kernel's last argument, an int, counts them from 0."""
        values = self.checked((*arguments, 0))
        size, local, _ = self.geometry(global_size, local_size, None)
        if times > 0 and 0 not in size:
            self._submit(values, arguments, size, local, None, times)

    def enqueue(self, arguments: Sequence[DeviceArray | bytes], size: Size, local: Size) -> None:
        """A call with no checks, for generated kernels, whose arguments are right by construction."""
        values = [value.block.buffer if isinstance(value, DeviceArray) else value for value in arguments]
        self._submit(values, arguments, size, local, None)

    def group_size(self, wanted: int, groups: int) -> int:
        """For a kernel that works with any: the driver's suggestion if it has one, within the limit."""
        device, handle = self.runtime.device, self._handle()
        limit = handle.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device.handle)
        if wanted > 1 and "suggested_work_size" in device.features:
            wanted = suggested_local_size(self.runtime.queues.compute, handle, wanted * groups) or wanted
        self._idle.append(handle)
        return min(wanted, limit)

    def _handle(self) -> cl.Kernel:
        try:
            return self._idle.pop()
        except IndexError:
            with _creating:
                return cl.Kernel(self.program.handle, self.entry.name)

    def _submit(
        self, values: Sequence[Any], given: Sequence[Any], size: Any, local: Any, offset: Any, times: int = 1
    ) -> None:
        handle = self._handle()

        def launch(queue: cl.CommandQueue, after: list[cl.Event]) -> cl.Event:
            for position, value in enumerate(values):
                # set_arg finds out what bytes are by raising inside, which takes 10 us.
                (handle._set_arg_buf if type(value) is bytes else handle.set_arg)(position, value)
            event = cl.enqueue_nd_range_kernel(queue, handle, size, local, offset, after)
            for number in range(1, times):
                handle._set_arg_buf(len(values) - 1, struct.pack("i", number))
                event = cl.enqueue_nd_range_kernel(queue, handle, size, local, offset)
            return event

        blocks, lent = [], []
        for value in given:
            if isinstance(value, DeviceArray):
                blocks.append(value.block)
                # Pooled memory may be leased again at once, for its next use waits. Lent memory may not.
                if not value.block.pooled:
                    lent.append(value.lease)
        queues = self.runtime.queues
        try:
            queues.submit(self.entry.name, queues.compute, blocks, launch, keep=(handle, self.program, lent))
        finally:
            self._idle.append(handle)

    def checked(self, arguments: Sequence[Any]) -> list[Any]:
        declared = self.entry.arguments
        if len(arguments) != len(declared):
            signature = ", ".join(f"{argument.type} {argument.name}" for argument in declared)
            raise InputError(
                f"{self.name} takes {len(declared)} arguments ({signature}), not {len(arguments)}"
            )
        values: list[Any] = []
        try:
            for convert, value in zip(self._converters, arguments, strict=True):
                values.append(_for_driver(convert(value)))
        except (TypeError, ValueError, OverflowError) as error:
            wrong = declared[len(values)]
            place = f"argument {len(values) + 1} ({wrong.type} {wrong.name})"
            raise InputError(f"{self.name}: {place} {error}") from None
        return values

    def geometry(self, size: Size, local: Size | None, offset: Size | None) -> tuple[Any, Any, Any]:
        size = self._sizes("global_size", size)
        required = self.entry.work_group_size
        if local is None and required is not None:
            local = required[: len(size)]
        if local is not None:
            local = self._sizes("local_size", local, len(size))
            if required is not None and (*local, 1, 1)[:3] != required:
                raise InputError(f"{self.name} requires the local size {required}, not {local}")
            if 0 in local or any(map(operator.mod, size, local)):
                raise InputError(f"{self.name}: global_size {size} is not a multiple of local_size {local}")
        return size, local, None if offset is None else self._sizes("global_offset", offset, len(size))

    def _sizes(self, what: str, given: Any, count: int | None = None) -> tuple[int, ...]:
        try:
            sizes = (
                tuple(map(operator.index, given)) if hasattr(given, "__len__") else (operator.index(given),)
            )
        except TypeError:
            sizes = ()
        if (
            not 1 <= len(sizes) <= 3
            or not 0 <= min(sizes) <= max(sizes) < 2**63
            or count not in (None, len(sizes))
        ):
            wanted = count or "one to three"
            raise InputError(f"{self.name}: {what} must be {wanted} whole number(s), not {given!r}")
        return sizes


def _for_driver(value: Value) -> Any:
    if isinstance(value, DeviceArray):
        return value.block.buffer
    return cl.LocalMemory(value.nbytes) if isinstance(value, LocalMemory) else value
