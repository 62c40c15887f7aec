"""Turns a traced pipeline into a plan: fuses its steps, generates their kernels, and numbers their memory."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby

import numpy as np

from accel_ros.errors import AccelError, InputError
from accel_ros.pipeline.codegen import interpreter
from accel_ros.pipeline.codegen.group import Generated, Group, Tile
from accel_ros.pipeline.fusion import planner, tuning
from accel_ros.pipeline.fusion.sharing import share_buffers
from accel_ros.pipeline.language.trace import Trace
from accel_ros.pipeline.language.variable import Variable
from accel_ros.pipeline.language.work import Buffers, Work
from accel_ros.runtime import DeviceArray, Runtime
from accel_ros.runtime.plan import HostCall, Launch, Notes, Plan, Step

Runtimes = Mapping[str | None, Runtime]  # by the `device` that a stage names; None is the pipeline's own


def lower(traced: Trace, runtimes: Runtimes, fuse: bool = True) -> Plan:
    """Inputs and outputs are on the pipeline's own device."""
    limits = {selector: runtime.device.limits for selector, runtime in runtimes.items()}
    lowering = Lowering(runtimes)
    for group in _side_by_side(planner.plan(traced, limits, fuse), lowering):
        lowering.add(group)
    return replace(lowering.finish(traced.inputs, traced.outputs, traced.kinds), edges=traced.edges)


class Lowering:
    """A plan in the making."""

    def __init__(self, runtimes: Runtimes) -> None:
        self._runtimes = runtimes
        self._buffers = Buffers()
        self._steps: list[Step] = []
        self._copies: dict[Variable, list[str | None]] = {}  # the devices that hold each, its maker first

    def device_of(self, group: Group) -> str | None:
        """The first selector of the group's runtime, since several may name one device."""
        runtime = self._runtimes[group.nodes[0].device]
        return next(selector for selector, each in self._runtimes.items() if each is runtime)

    def add(self, group: Group, tile: Tile | None = None) -> None:
        """Appends the steps of `group`. By default its tile is the one that `tune` stored."""
        device = self.device_of(group)
        for variable in group.reads:
            self._bring(variable, device)
        work = Work(self._runtimes[device], self._buffers, group.name, device)
        try:
            if group.opaque:
                group.opaque.record(work)
                self._steps += _recorded_steps(group, work, device)
            else:
                self._steps.append(_fused_step(group, work, device, tile))
        except AccelError as error:
            raise type(error)(str(group.nodes[0].origin.error(str(error)))) from None
        self._copies |= {variable: [device] for variable in group.results}

    def finish(
        self, inputs: Mapping[str, Variable], outputs: Mapping[str, Variable], kinds: Mapping[str, str] = {}
    ) -> Plan:
        for variable in outputs.values():
            for part in filter(None, (variable.memory, variable.count)):
                self._bring(part, None)
        sources = {name: self._buffers.port(variable, None) for name, variable in inputs.items()}
        results = {name: self._buffers.port(each, None, kinds.get(name)) for name, each in outputs.items()}
        return share_buffers(Plan(tuple(self._buffers.all), sources, results, tuple(self._steps)))

    def _bring(self, variable: Variable, device: str | None) -> None:
        """Copies `variable` to `device`, through the host. A table is uploaded wherever it is read."""
        holders = self._copies.setdefault(variable, [None])
        if device in holders or variable.table is not None:
            return
        raw = variable.view(np.uint8)
        call = HostCall(_copy, (self._buffers.port(raw, holders[0]),), (self._buffers.port(raw, device),))
        nbytes = variable.format.nbytes
        notes = Notes("host", str(self._runtimes[device].device), bytes_read=nbytes, bytes_written=nbytes)
        self._steps.append(Step(("a copy between devices",), notes, host=call, device=device))
        holders.append(device)


def _copy(source: DeviceArray, target: DeviceArray) -> None:
    filled = (min(source.nbytes, source.block.nbytes),)  # the memory of an input cloud ends at its count
    target.runtime.memory.write(target.view(filled), source.runtime.memory.read(source.view(filled)))


def _side_by_side(groups: list[Group], lowering: Lowering) -> list[Group]:
    """A copy between devices waits for its source, so all that needs no such copy is queued first."""
    makers = {variable: group for group in groups for variable in group.results}
    copies: dict[Group, int] = {}
    for group in groups:
        copies[group] = 0
        for maker in filter(None, map(makers.get, group.reads)):
            crosses = lowering.device_of(maker) != lowering.device_of(group)
            copies[group] = max(copies[group], copies[maker] + crosses)
    # At equal depth the pipeline's own device goes last: reading an input waits for its work on that input.
    return sorted(groups, key=lambda group: (copies[group], lowering.device_of(group) is None))


def _fused_step(group: Group, work: Work, device: str | None, tile: Tile | None) -> Step:
    tile = tile or tuning.stored(work.device, group)
    code = planner.generate(group, work.limits, tile, work.device.compute_units)
    if code is None:
        notes = _notes(group, work, "generic", ["too large to compile"])
        return Step(group.stages, notes, generic=interpreter.launches(group, work), device=device)
    try:
        generic = interpreter.launches(group, work)
    except InputError:  # it holds more values than the generic kernel can, so it waits for the compiler
        generic = ()
    notes = _notes(group, work, work.limits.schedule, [code.summary])
    return Step(group.stages, notes, (_fused_launch(group, work, code),), code.source, generic, device=device)


def _fused_launch(group: Group, work: Work, code: Generated) -> Launch:
    sizes = np.array(code.sizes, np.int32)
    arguments = [sizes.tobytes() if code.sizes_by_value else work.buffer(work.table(sizes))]
    arguments += [work.buffer(plane) for plane in (*group.reads, *group.writes)]
    if code.scratch_bytes:
        arguments.append(work.buffer(work.scratch(code.scratch_bytes, np.uint8)))
    across, down = code.groups
    return Launch(
        group.name, None, "fused", tuple(arguments), (across * code.threads, down), (code.threads, 1)
    )


def _recorded_steps(group: Group, work: Work, device: str | None) -> list[Step]:
    """A stage's commands form one step, unless it calls the host between them."""
    steps: list[Step] = []
    for on_host, run in groupby(work.recorded, lambda recorded: isinstance(recorded, HostCall)):
        recorded = list(run)
        notes = _notes(group, work, "host" if on_host else "opaque", [] if steps else work.details)
        calls = [each for each in recorded if isinstance(each, HostCall)]
        commands = tuple(each for each in recorded if not isinstance(each, HostCall))
        steps += [Step(group.stages, notes, host=call, device=device) for call in calls]
        if commands:
            step = Step(group.stages, notes, commands, device=device, reads_unaligned=work.reads_unaligned)
            steps.append(step)
    return steps


def _notes(group: Group, work: Work, schedule: str, details: list[str]) -> Notes:
    results = [str(variable.format) for variable in group.writes]
    if not group.opaque and group.writes[0].partial:
        results = ["a partial result"]
    return Notes(
        schedule=schedule,
        device=str(work.device),
        details=tuple(details),
        cut=group.cut,
        results=tuple(results),
        bytes_read=sum(variable.format.nbytes for variable in group.reads),
        bytes_written=sum(variable.format.nbytes for variable in group.results),
    )
