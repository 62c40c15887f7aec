"""Commands of a plan that are bound once, and then submitted together for each frame."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from accel_ros.runtime.driver import cl
from accel_ros.runtime.kernel import Kernel
from accel_ros.runtime.plan import Command, Fill, Local
from accel_ros.runtime.pool import Lease

if TYPE_CHECKING:
    from accel_ros.runtime.runtime import Runtime

_ZEROS = np.zeros(16, np.uint8)


class Batch:
    """Each command comes with its kernel, or with None if it is a fill. Threads may share a batch."""

    def __init__(self, runtime: Runtime, commands: Sequence[tuple[Command, Kernel | None]]) -> None:
        self._queues, self._commands = runtime.queues, commands
        self._used = sorted({buffer for command, _ in commands for buffer in command.buffers})

    def submit(self, leases: Sequence[Any]) -> None:
        """`leases` has a lease for each buffer that the commands name, at that buffer's number."""
        queues = self._queues
        held: list[Lease] = [leases[number] for number in self._used]
        lent = [lease for lease in held if not lease.block.pooled]

        def enqueue(queue: cl.CommandQueue, after: list[cl.Event]) -> cl.Event:
            for command, kernel in self._commands:
                if isinstance(command, Fill):
                    buffer = leases[command.buffer].block.buffer
                    event = cl.enqueue_fill_buffer(
                        queue, buffer, _ZEROS, 0, -(-command.nbytes // 16) * 16, after
                    )
                else:
                    assert kernel is not None
                    handle = kernel._handle()
                    for position, value in enumerate(command.arguments):
                        if type(value) is int:
                            handle.set_arg(position, leases[value].block.buffer)
                        elif isinstance(value, Local):
                            handle.set_arg(position, cl.LocalMemory(value.nbytes))
                        else:
                            handle._set_arg_buf(position, value)
                    size, local = command.global_size, command.local_size
                    event = cl.enqueue_nd_range_kernel(queue, handle, size, local, None, after)
                    kernel._idle.append(handle)
                after = []
            return event

        name = self._commands[-1][0].name
        queues.submit(name, queues.compute, [lease.block for lease in held], enqueue, keep=(self, lent))
