"""The device interface: all that an API such as OpenCL or CUDA must do for the runtime.

A driver only carries calls out. Pooling, the order of commands, waiting, argument checks and the cache
of programs lie above it, and serve every device. Buffers, events and loaded code are the API's own
objects, which the runtime stores and hands back. Each frees what it stands for when it is collected.
A driver raises the errors of `accel_ros.errors`, and none of its API's.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from accel_ros.declarations.signature import Entry
from accel_ros.errors import DeviceError, InputError
from accel_ros.runtime.device import Device

Buffer = Any
Event = Any
Sizes = tuple[int, ...]


class GroupSizeError(DeviceError, InputError):
    """A work-group is too large for this kernel on this device. Another size or device may serve."""


class Request(NamedTuple):
    """Source to compile."""

    name: str  # for messages
    source: str
    options: tuple[str, ...] = ()
    language: str = "opencl"
    layouts: bool = True  # whether to find out the arguments' own types, which takes a second compile


class Binary(NamedTuple):
    """Device code that is not loaded yet."""

    code: bytes
    entries: tuple[Entry, ...]  # empty if the driver must be asked
    kind: str = "native"  # as in an artefact's target


class Function(Protocol):
    """One entry point of loaded code."""

    max_group_size: int

    def suggested_group_size(self, items: int) -> int | None: ...


class Queue(Protocol):
    """Commands that run in order. The methods below `submit` are called only from within a `command`."""

    def submit(
        self, name: str, after: Sequence[Event], command: Callable[..., None], arguments: Sequence[Any]
    ) -> Event:
        """Starts what `command(*arguments)` queues, once the events of other queues are done."""

    def write(self, target: Buffer, source: np.ndarray) -> None: ...

    def read(self, target: np.ndarray, source: Buffer) -> None: ...

    def copy(self, target: Buffer, to: int, source: Buffer, start: int, nbytes: int) -> None: ...

    def fill(self, target: Buffer, nbytes: int) -> None:
        """With zeros."""

    def publish(self, source: Buffer, nbytes: int) -> None:
        """Makes what kernels wrote to a wrapped buffer visible in its host memory."""

    def launch(
        self, function: Any, values: Sequence[Any], size: Sizes, local: Sizes | None, offset: Sizes | None
    ) -> None:
        """A value is a buffer, None for a null pointer, packed bytes, or an int for so much local memory.

        A kernel that takes images also gets the `Texels` and `Sampler` of `sampling`.
        """

    def replayable(self, command: Callable[[Sequence[Buffer]], None]) -> Callable[[Sequence[Buffer]], None]:
        """The same command, or a recording that is quicker when it is given the same buffers again."""


class External(Protocol):
    """Memory and semaphores that are passed as file descriptors. An import takes `fd` over if it succeeds."""

    def import_memory(self, fd: int, nbytes: int, kind: str) -> Buffer: ...

    def import_semaphore(self, fd: int) -> Any: ...

    def import_shared(self, fd: int, nbytes: int) -> Buffer:
        """An NVIDIA GPU's memory, which `cuda.exportable` allocated in this process or another."""

    def enqueue(self, queue: Any, action: str, target: Any) -> None:
        """Queues "acquire" or "release" of imported memory, or "wait" or "signal" of a semaphore."""


class Driver(Protocol):
    """One open device."""

    kind: ClassVar[str]  # of its artefacts. A kind that no driver claims is OpenCL's.
    languages: ClassVar[tuple[str, ...]]  # that `compile` takes
    context: Any
    external: External
    zero_copy: bool  # whether kernels work in the memory of `allocate_host` as fast as in any
    alignment: int  # bytes: a region of a buffer starts at a multiple of this

    def __init__(self, device: Device) -> None: ...

    @staticmethod
    def devices() -> list[Device]:
        """Empty, at little cost, on a machine without the API."""

    @staticmethod
    def compile(device: Device, request: Request) -> Binary:
        """The runtime calls this in a child process."""

    def load(self, name: str, binary: Binary) -> tuple[Any, tuple[Entry, ...]]:
        """The loaded code and its entry points. The caller has verified it: drivers crash on damage."""

    def function(self, code: Any, entry: Entry) -> Function: ...

    def queue(self, profile: bool) -> Queue: ...

    def allocate(self, nbytes: int) -> Buffer: ...

    def allocate_host(self, nbytes: int) -> tuple[Buffer, np.ndarray]:
        """Host memory that the device reaches at full speed, and its bytes."""

    def wrap(self, host: np.ndarray, lock: bool = False) -> tuple[Buffer, np.ndarray]:
        """The caller's memory as a buffer, and its bytes. `lock` asks a GPU to lock the pages."""

    def region(self, buffer: Buffer, start: int, nbytes: int) -> Buffer: ...

    def done(self, event: Event) -> bool:
        """Whether the command has ended, well or not."""

    def wait(self, event: Event) -> None:
        """Blocks until it has, and raises if it failed."""

    def times(self, event: Event) -> tuple[int, int, int] | None:
        """When a command of a profiling queue was queued, began and ended, in nanoseconds."""
