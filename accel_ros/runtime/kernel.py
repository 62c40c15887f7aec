"""Calls a kernel: checks the arguments against its signature, then queues it."""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from accel_ros.declarations.signature import Entry
from accel_ros.errors import InputError, SignatureError, suggest
from accel_ros.runtime import dtypes
from accel_ros.runtime.arguments import LocalMemory, Value, converter
from accel_ros.runtime.array import DeviceArray, as_sizes
from accel_ros.runtime.driver import Binary, Function
from accel_ros.runtime.image_arguments import Texture, texels
from accel_ros.runtime.open_device import OpenDevice
from accel_ros.runtime.pool import Lease

Size = int | Sequence[int]


@dataclass(frozen=True)
class Program:
    """Device code, loaded and ready."""

    name: str
    handle: Any
    entries: tuple[Entry, ...]
    origin: str  # "artefact" or "source"
    caller: type[Kernel] | None = None  # for code that is not launched as a driver's kernel
    binary: Binary | None = field(default=None, repr=False)  # what was loaded, for a plan's file

    @classmethod
    def load(cls, runtime: OpenDevice, name: str, binary: Binary, origin: str) -> Program:
        """The caller has verified `binary`: drivers crash on a damaged one."""
        return cls(name, *runtime.driver.load(name, binary), origin, binary=binary)

    def entry(self, name: str | None) -> Entry:
        """The entry point called `name`, or the only one."""
        found = [entry for entry in self.entries if name in (None, entry.name)]
        if len(found) != 1:
            names = [entry.name for entry in self.entries]
            raise InputError(f'{self.name} has no entry point "{name or ""}"{suggest(name, names)}')
        return found[0]


class Kernel:
    """One entry point of a program. Any number of threads may call it at once."""

    def __init__(self, runtime: OpenDevice, program: Program, entry: str | None = None) -> None:
        self.runtime = runtime
        self.program = program
        self.entry = program.entry(entry)
        self.name = program.name
        self.origin = program.origin
        self._converters = [converter(argument, runtime) for argument in self.entry.arguments]

    @cached_property
    def function(self) -> Function:
        return self.runtime.driver.function(self.program.handle, self.entry)

    @property
    def max_group_size(self) -> int:
        """The most work-items that a group of this kernel may have, which can be fewer than the device's."""
        return self.function.max_group_size

    def dtype(self, argument: str) -> np.dtype:
        """The NumPy layout of the argument with that name, or of its elements if it is a pointer."""
        return dtypes.of_argument(self.entry, argument)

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
    ) -> Callable[[], object]:
        """A call that is checked once and can be made many times."""
        values, leases = self.unpacked(arguments)
        size, local, offset = self.geometry(global_size, local_size, global_offset)
        if 0 in size:
            return lambda: None
        queue = self.runtime.queues.compute
        launch = (queue.launch, self.function, values, size, local, offset)
        return partial(self.runtime.queues.submit, self.entry.name, queue, leases, *launch)

    def repeat(self, *arguments: Any, times: int, global_size: Size, local_size: Size | None = None) -> None:
        """Queues `times` launches as one command. The kernel's last argument, an int, counts them from 0."""
        values, leases = self.unpacked((*arguments, 0))
        size, local, _ = self.geometry(global_size, local_size, None)
        queue = self.runtime.queues.compute
        function = self.function

        def launches() -> None:
            for number in range(times):
                values[-1] = struct.pack("i", number)
                queue.launch(function, values, size, local, None)

        if times > 0 and 0 not in size:
            self.runtime.queues.submit(self.entry.name, queue, leases, launches)

    def group_size(self, wanted: int, groups: int) -> int:
        """For a kernel that works with any: the driver's suggestion if it has one, within the limit."""
        if wanted > 1:
            wanted = self.function.suggested_group_size(wanted * groups) or wanted
        return min(wanted, self.max_group_size)

    def checked(self, arguments: Sequence[Any]) -> list[Value]:
        declared = self.entry.arguments
        if len(arguments) != len(declared):
            signature = ", ".join(f"{argument.type} {argument.name}" for argument in declared)
            raise SignatureError(
                f"{self.name} takes {len(declared)} arguments ({signature}), not {len(arguments)}"
            )
        values: list[Value] = []
        try:
            for convert, value in zip(self._converters, arguments, strict=True):
                values.append(convert(value))
        except (TypeError, ValueError, OverflowError) as error:
            wrong = declared[len(values)]
            place = f"argument {len(values) + 1} ({wrong.type} {wrong.name})"
            kind = SignatureError if isinstance(error, TypeError) else InputError
            raise kind(f"{self.name}: {place} {error}") from None
        return values

    def unpacked(self, arguments: Sequence[Any]) -> tuple[list[Any], list[Lease]]:
        """The checked values as a queue's `launch` takes them, and the leases of the arrays among them."""
        values: list[Any] = self.checked(arguments)
        leases = []
        for position, value in enumerate(values):
            if type(value) is bytes:
                continue
            if isinstance(value, DeviceArray):
                values[position] = value.block.buffer
                leases.append(value.lease)
            elif isinstance(value, LocalMemory):
                values[position] = int(value.nbytes)
            elif isinstance(value, Texture):
                values[position] = texels(value, self.entry.arguments[position])
                leases.append(value.array.lease)
        return values, leases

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
        if offset is not None:
            offset = self._sizes("global_offset", offset, len(size))
        return size, local, offset

    def _sizes(self, what: str, given: Any, count: int | None = None) -> tuple[int, ...]:
        try:
            sizes = as_sizes(given)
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
