"""Runs a plan. All that can be settled is settled once, so a frame only takes memory and submits."""

from __future__ import annotations

import atexit
import logging
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from accel_ros.errors import CompileError, InputError, StrictError
from accel_ros.runtime import compiler
from accel_ros.runtime.array import DeviceArray, DeviceImage
from accel_ros.runtime.batch import Batch
from accel_ros.runtime.cloud import CountedArray, DeviceCloud
from accel_ros.runtime.kernel import Kernel
from accel_ros.runtime.plan import Command, Launch, Plan, Port, Step
from accel_ros.runtime.pool import Lease
from accel_ros.runtime.runtime import Runtime

Leases = list[Any]  # a lease at the number of each buffer in use, and None at the others
log = logging.getLogger(__name__)
_compiling = threading.Lock()  # one background compiler at a time leaves the cores to the stream
_INT32 = np.dtype(np.int32)


@dataclass(frozen=True)
class _Binding:
    """The plan with the kernels that are at hand."""

    tables: Leases
    allocations: list[tuple[int, Callable[[int], Lease], int]]  # a buffer, its allocator and its bytes
    segments: list[Callable[[Leases], None]]  # a batch, or a call on the host
    compiled: bool


class Executor:
    """`runtimes` has one for each device that the plan names, and for None. Threads may share it.

    With `background`, it never waits for the compiler: a step runs on the generic kernel meanwhile.
    """

    def __init__(self, plan: Plan, runtimes: Mapping[str | None, Runtime], background: bool = False) -> None:
        self.plan = plan
        self._runtimes = runtimes
        self._home = runtimes[None]
        self._generated: dict[int, Kernel] = {}  # by the number of the step
        self._tables: dict[int, Lease] = {}
        self._check_memory()
        strict_about_alignment = read_by_declared_kernels(plan)
        self._inputs = [
            (position, port, port.buffer in strict_about_alignment)
            for position, port in enumerate(plan.inputs.values())
        ]
        later = [number for number in range(len(plan.steps)) if self._load(number, background)]
        self._binding = self._bind()
        if later:
            threading.Thread(target=_compile_if_wanted, args=(weakref.ref(self), later), daemon=True).start()

    def __call__(self, inputs: Sequence[Any]) -> dict[str, DeviceArray]:
        """Queues one frame. Scratch returns to the pool at once, since its next user waits for this one."""
        binding = self._binding
        leases = binding.tables.copy()
        for position, port, align in self._inputs:
            array = inputs[position]
            if array.runtime is not self._home:
                array = self._fetched(array, port)
            leases[port.buffer] = self._home.aligned(array).lease if align else array.lease
            if port.count is not None:
                leases[port.count] = array.count.lease
        for number, take, nbytes in binding.allocations:
            leases[number] = take(nbytes)
        for segment in binding.segments:
            segment(leases)
        return {name: _array(self._home, port, leases) for name, port in self.plan.outputs.items()}

    @property
    def compiled(self) -> bool:
        """Whether no step runs on the generic kernel."""
        return self._binding.compiled

    def compile(self, number: int) -> None:
        """Compiles a step's generated source. A step with a generic form survives a failure."""
        step = self.plan.steps[number]
        assert step.source is not None
        try:
            self._generated[number] = self._runtimes[step.device].generate(step.name, step.source)
        except CompileError as error:
            if not step.generic:
                raise
            if threading.main_thread().is_alive():  # else the program's end has stopped the compiler
                log.warning("%s stays on the slower generic kernel: %s", step.name, error)

    def commands(self) -> list[tuple[Command, Kernel | None]]:
        """What a frame queues now, with each launch's kernel."""
        return [one for number, step in enumerate(self.plan.steps) for one in self._commands(number, step)]

    def rebind(self) -> None:
        self._binding = self._bind()

    def _load(self, number: int, background: bool) -> bool:
        """Finds or compiles a step's generated kernel. True if that is left for the background."""
        step = self.plan.steps[number]
        runtime = self._runtimes[step.device]
        if step.source is None:
            if step.generic:
                log.warning("%s is too large to compile, so it runs on the slower generic kernel", step.name)
        elif kernel := runtime.generated(step.source):
            self._generated[number] = kernel
        elif runtime.strict and not step.generic:
            raise StrictError(f"{step.name} has no artefact, and is too large for the generic kernel")
        elif runtime.strict:
            log.warning(
                "%s has no artefact, so under `strict` it runs on the slower generic kernel. "
                "Declare the pipeline in a manifest to have it built.",
                step.name,
            )
        elif background and step.generic:
            return True
        else:
            self.compile(number)
        return False

    def _bind(self) -> _Binding:
        segments: list[Callable[[Leases], None]] = []
        used: set[int] = set()
        steps = enumerate(self.plan.steps)
        for (device, host), run in groupby(steps, lambda numbered: (numbered[1].device, numbered[1].host)):
            if host is not None:
                ports = [(self._runtime_of(port), port) for port in (*host.inputs, *host.outputs)]
                segments.append(partial(_call_host, host.function, ports))
                used.update(host.buffers)
            else:
                commands = [command for number, step in run for command in self._commands(number, step)]
                segments.append(Batch(self._runtimes[device], commands).submit)
                used.update(buffer for command, _ in commands for buffer in command.buffers)
        used -= {buffer for port in self.plan.inputs.values() for buffer in port.buffers}
        results = {buffer for port in self.plan.outputs.values() for buffer in port.buffers}
        tables: Leases = [None] * len(self.plan.buffers)
        allocations: list[tuple[int, Callable[[int], Lease], int]] = []
        for number in sorted(used):
            buffer = self.plan.buffers[number]
            runtime = self._runtimes[buffer.device]
            if buffer.table is not None:
                tables[number] = self._table(number, runtime, buffer.table)
            else:
                take = runtime.lease if number in results else runtime.lease_for_kernels
                allocations.append((number, take, buffer.nbytes))
        compiled = all(
            number in self._generated for number, step in enumerate(self.plan.steps) if step.generic
        )
        return _Binding(tables, allocations, segments, compiled)

    def _commands(self, number: int, step: Step) -> list[tuple[Command, Kernel | None]]:
        if kernel := self._generated.get(number):
            (launch,) = step.commands
            assert isinstance(launch, Launch)
            return [(_fitted(launch, kernel), kernel)]
        runtime = self._runtimes[step.device]
        return [(command, _declared(runtime, command)) for command in step.generic or step.commands]

    def _table(self, number: int, runtime: Runtime, values: np.ndarray) -> Lease:
        if number not in self._tables:
            self._tables[number] = runtime.upload(values).lease
        return self._tables[number]

    def _runtime_of(self, port: Port) -> Runtime:
        return self._runtimes[self.plan.buffers[port.buffer].device]

    def _fetched(self, array: Any, port: Port) -> DeviceArray:
        """An input that is on another runtime."""
        if port.kind == "cloud":
            return DeviceCloud.upload(self._home, array.read())
        return self._home.upload(array.runtime.memory.read(array))

    def _check_memory(self) -> None:
        for step in self.plan.steps:
            device = self._runtimes[step.device].device
            sizes = [self.plan.buffers[number].nbytes for number in step.buffers]
            if sum(sizes) > device.memory or max(sizes, default=0) > device.max_allocation:
                needs = f"{sum(sizes) >> 20} MiB of memory, {max(sizes) >> 20} MiB of it in one piece"
                has = f"{device.memory >> 20} MiB, in pieces of up to {device.max_allocation >> 20} MiB"
                raise InputError(f"{step.name} needs {needs}; {device} has {has}")


def _array(runtime: Runtime, port: Port, leases: Leases) -> DeviceArray:
    """A port's memory in this frame, as the kind of array that the port describes."""
    format = port.format
    if format.encoding:
        return DeviceImage(runtime, leases[port.buffer], format)
    array = DeviceArray(runtime, leases[port.buffer], format.shape, format.dtype)
    count = None if port.count is None else DeviceArray(runtime, leases[port.count], (1,), _INT32)
    if port.kind == "cloud":
        return DeviceCloud(array, format.dtype, format.shape, count=count)
    return array if count is None else CountedArray(array, count)


def _call_host(function: Callable[..., None], ports: list[tuple[Runtime, Port]], leases: Leases) -> None:
    function(*(_array(runtime, port, leases) for runtime, port in ports))


def _declared(runtime: Runtime, command: Command) -> Kernel | None:
    if isinstance(command, Launch) and command.kernel is not None:
        return runtime.kernel(command.kernel, command.entry)
    return None


def _fitted(launch: Launch, kernel: Kernel) -> Launch:
    """A generated kernel's launch, with as many work-groups, of the size that its driver wants."""
    assert launch.local_size is not None
    wanted = launch.local_size[0]
    across = launch.global_size[0] // wanted
    down = launch.global_size[1]
    threads = kernel.group_size(wanted, across * down)
    return replace(launch, global_size=(across * threads, down), local_size=(threads, 1))


def read_by_declared_kernels(plan: Plan) -> set[int]:
    """A borrowed array may be aligned only to its elements, which few declared kernels allow for."""
    strict = (step for step in plan.steps if not (step.source or step.generic or step.reads_unaligned))
    return {buffer for step in strict for buffer in step.buffers}


def _compile_if_wanted(reference: weakref.ref[Executor], steps: list[int]) -> None:
    """A slider that is dragged leaves many pipelines behind, and only the last needs its kernels."""
    for number in steps:
        with _compiling:
            executor = reference()
            if executor is None or not threading.main_thread().is_alive():
                return
            executor.compile(number)
            executor.rebind()
            del executor


@atexit.register
def _stop_compiling() -> None:
    """The background thread must be out of the driver before the process ends, but need not finish."""
    compiler.stop()
    _compiling.acquire(timeout=5)
