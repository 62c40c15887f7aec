"""Records what a stage of hand-written kernels does for one frame, as a plan's commands."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from accel_ros.geometry.encoding import Format
from accel_ros.pipeline.language.variable import Variable
from accel_ros.runtime import DeviceArray, LocalMemory, Runtime
from accel_ros.runtime.plan import Buffer, Command, Fill, HostCall, Launch, Local, Port


class Buffers:
    """Numbers the variables of a plan. Each has a buffer of its own, until the planner lets them share."""

    def __init__(self) -> None:
        self.all: list[Buffer] = []
        self._numbers: dict[tuple[Variable, str | None], int] = {}

    def number(self, variable: Variable, device: str | None) -> int:
        owner = variable.memory
        if (owner, device) not in self._numbers:
            self._numbers[owner, device] = len(self.all)
            self.all.append(Buffer(owner.format.nbytes, owner.table, device))
        return self._numbers[owner, device]

    def port(self, variable: Variable, device: str | None, kind: str | None = None) -> Port:
        count = None if variable.count is None else self.number(variable.count, device)
        return Port(
            kind=kind or variable.kind,
            format=variable.format,
            buffer=self.number(variable, device),
            count=count,
            camera=variable.camera,
            frame=variable.frame,
            details=variable.details,
        )


class Work:
    """The commands of the stage called `stage`, for the device that `selector` names."""

    def __init__(self, runtime: Runtime, buffers: Buffers, stage: str, selector: str | None = None) -> None:
        self.runtime = runtime
        self.device = runtime.device
        self.limits = runtime.device.limits
        self.recorded: list[Command | HostCall] = []
        self.details: list[str] = []  # lines for `explain`
        # Set if the kernels need inputs aligned only to an element. A borrowed array then needs no copy.
        self.reads_unaligned = False
        self._buffers = buffers
        self.stage = stage
        self._selector = selector

    def scratch(self, shape: int | Sequence[int], dtype: Any) -> Variable:
        """Memory that starts with any contents, and lasts from its first command to its last."""
        return Variable(Format(tuple(np.atleast_1d(shape).tolist()), np.dtype(dtype)))

    def table(self, values: np.ndarray) -> Variable:
        """Constants, which are uploaded once."""
        return Variable(Format(values.shape, values.dtype), table=np.ascontiguousarray(values))

    def count(self, variable: Variable) -> Variable:
        """An int32 on the device: how many elements of `variable` are filled."""
        return variable.count or self.table(np.array([math.prod(variable.format.shape)], np.int32))

    def zero(self, variable: Variable) -> None:
        self.recorded.append(Fill(f"{self.stage}: zero", self.buffer(variable), variable.format.nbytes))

    def group_size(self, kernel: str, entry: str | None, wanted: int) -> int:
        """The largest power of two up to `wanted` that this kernel's work-groups may have."""
        limit = min(wanted, self.runtime.kernel(kernel, entry).max_group_size)
        return 1 << limit.bit_length() - 1

    def launch(
        self,
        kernel: str,
        entry: str | None,
        *arguments: Any,
        global_size: int | Sequence[int],
        local_size: int | Sequence[int] | None = None,
    ) -> None:
        """A launch of the declared kernel `package/name`. It takes variables where a call takes arrays."""
        loaded = self.runtime.kernel(kernel, entry)
        given = [_StandIn(self, value) if isinstance(value, Variable) else value for value in arguments]
        packed = tuple(map(_planned, loaded.checked(given)))
        size, local, _ = loaded.geometry(global_size, local_size, None)
        if 0 not in size:
            name = loaded.entry.name
            self.recorded.append(Launch(f"{self.stage}: {name}", kernel, name, packed, size, local))

    def call(
        self, function: Callable[..., None], inputs: Sequence[Variable], outputs: Sequence[Variable]
    ) -> None:
        """For each frame, `function` gets the inputs and then the outputs as device arrays."""
        reads = tuple(self._buffers.port(variable, self._selector) for variable in inputs)
        writes = tuple(self._buffers.port(variable, self._selector) for variable in outputs)
        self.recorded.append(HostCall(function, reads, writes))

    def buffer(self, variable: Variable) -> int:
        return self._buffers.number(variable, self._selector)


class _StandIn(DeviceArray):
    """Takes a variable through a kernel's argument checks, as the array that it will be."""

    def __init__(self, work: Work, variable: Variable) -> None:
        if variable.kind == "cloud":
            variable = variable.view(np.uint8)
        self.runtime = work.runtime
        self.shape = variable.format.shape
        self.dtype = variable.dtype
        self.number = work.buffer(variable)


def _planned(value: Any) -> int | bytes | Local:
    if isinstance(value, _StandIn):
        return value.number
    if isinstance(value, LocalMemory):
        return Local(value.nbytes)
    if value is None:  # a null pointer
        return bytes(8)
    return value
