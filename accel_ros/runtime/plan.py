"""A plan: all that a device does for one frame, as plain data.

Images, tensors and clouds all come down to numbered buffers, and to commands that name them. Whatever
runs a plan, explains it or measures its memory reads these classes and nothing else.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format


@dataclass(frozen=True, eq=False)
class Buffer:
    """Memory for one frame, or a constant table. Values whose lives do not overlap may share a buffer."""

    nbytes: int
    table: np.ndarray | None = field(default=None, repr=False)  # its bytes, uploaded once
    device: str | None = None  # a selector, or None for the pipeline's own device


@dataclass(frozen=True)
class Port:
    """An input or output: the buffer that holds it, and what its bytes mean."""

    kind: str  # "image", "cloud", "tensor", or a small result such as "scan"
    format: Format  # with a count, the last axis is the capacity
    buffer: int
    count: int | None = None  # the buffer of an int32 that says how much of the last axis is filled
    camera: Calibration | None = None
    frame: str | None = None  # the coordinate frame, unless it is the first input's
    details: Mapping[str, Any] = field(default_factory=dict)  # for its message, such as a scan's angles

    @property
    def buffers(self) -> tuple[int, ...]:
        return (self.buffer,) if self.count is None else (self.buffer, self.count)


@dataclass(frozen=True)
class Local:
    """The argument for a `local` pointer."""

    nbytes: int


@dataclass(frozen=True)
class Launch:
    name: str  # the stages that it serves, for traces and errors
    kernel: str | None  # a declared `package/name`, or None for the step's generated source
    entry: str
    arguments: tuple[int | bytes | Local, ...]  # an int is a buffer, and bytes are a packed value
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None

    @property
    def buffers(self) -> tuple[int, ...]:
        return tuple(argument for argument in self.arguments if isinstance(argument, int))


@dataclass(frozen=True)
class Fill:
    """Sets the first `nbytes` of a buffer to zero."""

    name: str
    buffer: int
    nbytes: int

    @property
    def buffers(self) -> tuple[int, ...]:
        return (self.buffer,)


Command = Launch | Fill


@dataclass(frozen=True, eq=False)
class HostCall:
    """Work that needs Python. `function` takes the inputs and then the outputs, and fills the outputs."""

    function: Callable[..., None]
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]

    @property
    def buffers(self) -> tuple[int, ...]:
        return tuple(buffer for port in (*self.inputs, *self.outputs) for buffer in port.buffers)


@dataclass(frozen=True)
class Notes:
    """What `explain` says of a step."""

    schedule: str  # "cpu", "gpu", "generic", "opaque" or "host"
    device: str
    details: tuple[str, ...] = ()
    cut: str = ""  # why the step is not part of the one before it
    results: tuple[str, ...] = ()
    bytes_read: int = 0
    bytes_written: int = 0


@dataclass(frozen=True)
class Step:
    """Fused stages, one stage of hand-written kernels, or a call on the host.

    Fused stages have one launch of their generated `source`. That kernel works with any work-group size,
    so an executor may change the size if it keeps the number of groups. Until the source is compiled, or
    if there is none, the launches in `generic` give the same result.
    """

    stages: tuple[str, ...]
    notes: Notes
    commands: tuple[Command, ...] = ()
    source: str | None = None
    generic: tuple[Launch, ...] = ()
    host: HostCall | None = None
    device: str | None = None  # as for a buffer
    reads_unaligned: bool = False  # whether its declared kernels take inputs that are aligned to an element

    @property
    def name(self) -> str:
        return "+".join(self.stages)

    @property
    def work(self) -> tuple[Command | HostCall, ...]:
        """What the step does once its kernel is compiled, in order."""
        if self.host is not None:
            return (self.host,)
        return self.commands or self.generic

    @property
    def buffers(self) -> set[int]:
        return {buffer for work in self.work for buffer in work.buffers}


@dataclass(frozen=True)
class Plan:
    buffers: tuple[Buffer, ...]
    inputs: Mapping[str, Port]
    outputs: Mapping[str, Port]
    steps: tuple[Step, ...]
    edges: tuple[tuple[str, str, str], ...] = ()  # for drawing: a stage or input, its reader, and a format

    @property
    def compiled_buffers(self) -> set[int]:
        """The buffers that a frame needs once its kernels are compiled."""
        inputs = {buffer for port in self.inputs.values() for buffer in port.buffers}
        return inputs.union(*(step.buffers for step in self.steps))

    @property
    def peak_bytes(self) -> int:
        """The device memory that a frame holds then, inputs and tables included."""
        return sum(self.buffers[buffer].nbytes for buffer in self.compiled_buffers)

    @property
    def table_bytes(self) -> int:
        return sum(buffer.nbytes for buffer in self.buffers if buffer.table is not None)
