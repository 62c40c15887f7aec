"""Lets the values of a plan share a buffer where their lives do not overlap."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from accel_ros.runtime.plan import Buffer, Command, Fill, HostCall, Launch, Plan, Port, Step


def share_buffers(plan: Plan) -> Plan:
    """Each value takes the first buffer that is large enough, and free for all of its life.

    Outputs choose first, so that none keeps more memory alive than it needs. Then the largest values do.
    Last come those that only the generic kernel needs, so that a compiled plan does not pay for them.
    """
    lives = _lives(plan)
    inputs = {buffer for port in plan.inputs.values() for buffer in port.buffers}
    outputs = {buffer for port in plan.outputs.values() for buffer in port.buffers}
    compiled = plan.compiled_buffers

    def priority(number: int) -> tuple[bool, bool, int, int]:
        # Working back from the outputs lets a chain alternate between an output's buffer and one more.
        return number not in outputs, number not in compiled, -plan.buffers[number].nbytes, -number

    shared: list[Buffer] = []
    busy: dict[int, set[int]] = {}  # the times at which each buffer that may be shared is in use
    places: dict[int, int] = {}
    for number in sorted(inputs | lives.keys(), key=priority):
        buffer = plan.buffers[number]
        place = len(shared)
        if number not in inputs and buffer.table is None:
            free = (each for each, times in busy.items() if times.isdisjoint(lives[number]))
            place = next((each for each in free if _holds(shared[each], buffer)), place)
            busy.setdefault(place, set()).update(lives[number])
        if place == len(shared):
            shared.append(buffer)
        places[number] = place
    return replace(
        plan,
        buffers=tuple(shared),
        inputs={name: _port(port, places) for name, port in plan.inputs.items()},
        outputs={name: _port(port, places) for name, port in plan.outputs.items()},
        steps=tuple(_step(step, places) for step in plan.steps),
    )


def _holds(room: Buffer, value: Buffer) -> bool:
    return room.device == value.device and room.nbytes >= value.nbytes


def _lives(plan: Plan) -> dict[int, range]:
    """The times from each buffer's first use to its last. A time is a command's place in the plan."""
    uses: list[tuple[int, ...]] = []
    for step in plan.steps:
        compiled = [work.buffers for work in step.work]
        uses += compiled
        if step.generic:  # a fused kernel's buffers must last through all the launches that stand in for it
            uses += [launch.buffers for launch in step.generic]
            uses += compiled
    uses.append(tuple(buffer for port in plan.outputs.values() for buffer in port.buffers))
    lives: dict[int, range] = {}
    for time, buffers in enumerate(uses):
        for buffer in buffers:
            start = lives[buffer].start if buffer in lives else time
            lives[buffer] = range(start, time + 1)
    for step in plan.steps:
        if step.host:  # its function may keep an array, so no later command may write there
            lives |= {buffer: range(lives[buffer].start, len(uses)) for buffer in step.host.buffers}
    return lives


def _step(step: Step, places: Mapping[int, int]) -> Step:
    return replace(
        step,
        commands=tuple(_command(command, places) for command in step.commands),
        generic=tuple(_launch(launch, places) for launch in step.generic),
        host=step.host and _host_call(step.host, places),
    )


def _command(command: Command, places: Mapping[int, int]) -> Command:
    if isinstance(command, Fill):
        return replace(command, buffer=places[command.buffer])
    return _launch(command, places)


def _launch(launch: Launch, places: Mapping[int, int]) -> Launch:
    arguments = tuple(places[value] if isinstance(value, int) else value for value in launch.arguments)
    return replace(launch, arguments=arguments)


def _host_call(call: HostCall, places: Mapping[int, int]) -> HostCall:
    inputs = tuple(_port(port, places) for port in call.inputs)
    outputs = tuple(_port(port, places) for port in call.outputs)
    return HostCall(call.function, inputs, outputs)


def _port(port: Port, places: Mapping[int, int]) -> Port:
    count = None if port.count is None else places[port.count]
    return replace(port, buffer=places[port.buffer], count=count)
