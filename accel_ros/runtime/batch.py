"""Commands of a plan that are bound once, and then submitted together for each frame."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from accel_ros.runtime.driver import Buffer, Queue
from accel_ros.runtime.kernel import Kernel
from accel_ros.runtime.open_device import OpenDevice
from accel_ros.runtime.plan import Command, Fill, Local

# Queues work, given the buffers that the batch uses, in the order of their numbers.
Bound = Callable[[Sequence[Buffer]], None]


class Batch:
    """Each command comes with its kernel, or with None if it is a fill. Threads may share a batch."""

    def __init__(self, runtime: OpenDevice, commands: Sequence[tuple[Command, Kernel | None]]) -> None:
        self._queues = runtime.queues
        self._queue = runtime.queues.compute
        self._used = sorted({buffer for command, _ in commands for buffer in command.buffers})
        self._each = [
            (command.name, _bind(self._queue, command, kernel, self._used))
            for command, kernel in commands
            if not _is_empty(command)
        ]
        self._name = "+".join(dict.fromkeys(name for name, _ in self._each))
        in_turn = [bound for _, bound in self._each]
        self._all = self._queue.replayable(in_turn[0] if len(in_turn) == 1 else partial(_in_turn, in_turn))

    def submit(self, leases: Sequence[Any]) -> None:
        """`leases` has a lease for each buffer that the commands name, at that buffer's number."""
        held = []
        buffers = []
        for number in self._used:  # between a camera's frames, each further builtin is cold code to fetch
            lease = leases[number]
            held.append(lease)
            buffers.append(lease.block.buffer)
        if self._each and self._queues.observer is None:
            self._queues.submit(self._name, self._queue, held, self._all, buffers)
            return
        for name, bound in self._each:  # an observer wants an event for each command
            self._queues.submit(name, self._queue, held, bound, buffers)


def _is_empty(command: Command) -> bool:
    return command.nbytes == 0 if isinstance(command, Fill) else 0 in command.global_size


def _bind(queue: Queue, command: Command, kernel: Kernel | None, used: list[int]) -> Bound:
    if isinstance(command, Fill):
        target = used.index(command.buffer)
        return lambda buffers: queue.fill(buffers[target], command.nbytes)

    assert kernel is not None
    function = kernel.function
    constants = [value.nbytes if isinstance(value, Local) else value for value in command.arguments]
    slots = [(at, used.index(value)) for at, value in enumerate(command.arguments) if isinstance(value, int)]

    def launch(buffers: Sequence[Buffer]) -> None:
        values = constants.copy()
        for position, slot in slots:
            values[position] = buffers[slot]
        queue.launch(function, values, command.global_size, command.local_size, None)

    return launch


def _in_turn(commands: Sequence[Bound], buffers: Sequence[Buffer]) -> None:
    for command in commands:
        command(buffers)
