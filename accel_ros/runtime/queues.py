"""Orders commands by the memory that they touch, and waits for them without burning a core."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence

from accel_ros.errors import DeviceError, InputError
from accel_ros.runtime.devices import Device
from accel_ros.runtime.driver import cl
from accel_ros.runtime.pool import Block

SPIN_SECONDS = 0.001  # a sleep overshoots by some 0.06 ms, which is longer than most GPU kernels run
_yield = ctypes.CDLL(None).sched_yield  # unlike os.sched_yield before Python 3.12, it lets go of the GIL
Command = Callable[[cl.CommandQueue, list[cl.Event]], cl.Event]


class Queues:
    """Upload, compute and download queues. They are one queue where the device shares the host's memory."""

    def __init__(self, context: cl.Context, device: Device, deadline: float | None, profile: bool) -> None:
        properties = cl.command_queue_properties.PROFILING_ENABLE if profile else 0
        self.compute = self.upload = self.download = cl.CommandQueue(context, properties=properties)
        if not (device.shares_host_memory or device.simulated):
            self.upload = cl.CommandQueue(context, properties=properties)
            self.download = cl.CommandQueue(context, properties=properties)
        self.observer: Callable[[str, cl.CommandQueue, cl.Event], None] | None = None
        self._device, self._spins = device, "ptx" in device.features
        self._lock = threading.RLock()  # forgetting a command can free an array, whose owner may wait
        self._pending: deque[tuple[cl.Event, object]] = deque()
        self._waiting: dict[int, float] = {}  # since when, by thread
        # Host memory must outlive the commands that use it, even if the runtime does not.
        weakref.finalize(self, _drain, self._pending)
        if deadline:
            threading.Thread(target=_watch, args=(weakref.ref(self), deadline), daemon=True).start()

    def submit(
        self,
        name: str,
        queue: cl.CommandQueue,
        blocks: Sequence[Block],
        command: Command,
        keep: object = None,
    ) -> cl.Event:
        """Queues `command` after the last one on each block. The blocks and `keep` live until it is done."""
        with self._lock:
            try:
                # A queue keeps its own order, and a driver takes microseconds over each event.
                event = command(
                    queue, [b.event for b in blocks if b.queue is not queue and b.event is not None]
                )
                queue.flush()
            except cl.Error as error:
                # The codes from INVALID_VALUE down blame the call, and those above it the device.
                kind = DeviceError if error.code > cl.status_code.INVALID_VALUE else InputError
                raise kind(f"{name} failed on {self._device}: {error}") from None
            for block in blocks:
                block.event, block.queue = event, queue
            if len(self._pending) > 8:
                self._forget_finished()
            self._pending.append((event, (blocks, keep)))
        if self.observer is not None:
            self.observer(name, queue, event)
        return event

    def wait(self, event: cl.Event | None) -> None:
        if event is None:
            return
        thread = threading.get_ident()
        self._waiting[thread] = start = time.perf_counter()
        try:
            shared = threading.active_count() > 2  # more than the caller and the deadline's watch
            # NVIDIA's own wait spins for as long as the work takes.
            while self._spins and event.command_execution_status > 0:
                if (waited := time.perf_counter() - start) > SPIN_SECONDS:
                    time.sleep(min(waited / 16, 0.01))
                elif shared:
                    _yield()
            event.wait()
        except cl.Error as error:
            raise DeviceError(f"{self._device} failed: {error}") from None
        finally:
            self._waiting.pop(thread, None)  # a finaliser may have waited meanwhile, on this thread
        with self._lock:
            self._forget_finished(event)

    @property
    def next_upload(self) -> cl.CommandQueue:
        """An idle device has nothing for an upload to overlap, and a hop between queues takes time."""
        return self.upload if self._pending else self.compute

    def finish(self) -> None:
        with self._lock:
            events = [event for event, _ in self._pending]
        for event in reversed(events):
            self.wait(event)

    def _forget_finished(self, known: cl.Event | None = None) -> None:
        pending = self._pending
        while pending and (pending[0][0] is known or pending[0][0].command_execution_status <= 0):
            pending.popleft()


def _drain(pending: deque[tuple[cl.Event, object]]) -> None:
    """Gives unfinished work a moment: a driver that is torn down under it crashes."""
    give_up = time.monotonic() + 5
    while any(event.command_execution_status > 0 for event, _ in pending) and time.monotonic() < give_up:
        time.sleep(0.001)


def _watch(reference: weakref.ref[Queues], deadline: float) -> None:
    """OpenCL cannot cancel a kernel, so the only way out of one that never returns is to end the process."""
    while (queues := reference()) is not None:
        if any(time.perf_counter() - since > deadline for since in list(queues._waiting.values())):
            message = f"a kernel on {queues._device} did not finish within {deadline:g} s; exiting"
            print(f"error: {message}", file=sys.stderr, flush=True)
            os._exit(1)
        del queues
        time.sleep(min(0.5, deadline / 4))
