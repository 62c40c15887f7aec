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
from typing import Any

from accel_ros.runtime.device import Device
from accel_ros.runtime.driver import Driver, Event, Queue
from accel_ros.runtime.pool import Lease, Window

# A sleeping thread takes some 0.06 ms to wake, longer than a small kernel runs, so a wait polls first.
BRIEF_SECONDS = 0.0001  # then a driver's own wait takes over, unless that spins
LONG_SECONDS = 0.001  # then we sleep between polls
_yield = ctypes.CDLL(None).sched_yield  # unlike os.sched_yield before Python 3.12, it lets go of the GIL


class Queues:
    """Upload, compute and download queues. They are one queue where the device shares the host's memory."""

    def __init__(self, driver: Driver, device: Device, deadline: float | None, profile: bool) -> None:
        self.profile = profile
        self.compute = self.upload = self.download = driver.queue(profile)
        if not (device.shares_host_memory or device.simulated):
            self.upload = driver.queue(profile)
            self.download = driver.queue(profile)
        self.observer: Callable[[str, Queue, Event], None] | None = None
        self._driver = driver
        self._done = driver.done
        self._device = device
        self._driver_spins = "ptx" in device.features  # NVIDIA's own wait does, for as long as the work takes
        self._lock = threading.RLock()  # forgetting a command can free an array, whose owner may wait
        self._pending: deque[tuple[Any, ...]] = deque()  # each command's event, and what it keeps alive
        self._waiting: dict[int, float] = {}  # since when, by thread
        # Host memory must outlive the commands that use it, even if the runtime does not.
        weakref.finalize(self, _drain, driver, self._pending)
        if deadline:
            threading.Thread(target=_watch, args=(weakref.ref(self), deadline), daemon=True).start()

    def submit(
        self, name: str, queue: Queue, leases: Sequence[Lease], command: Callable[..., None], *arguments: Any
    ) -> Event:
        """Queues `command(*arguments)` after the last command on each of the leased blocks.

        The blocks and the arguments live until it is done. Pooled memory may be leased again at once, for
        its next use waits. Any other lease is kept.
        """
        with self._lock:
            blocks = []
            lent = []
            after = []
            for lease in leases:
                block = lease.block
                blocks.append(block)
                if block.queue is not queue and block.event is not None:  # a queue keeps its own order
                    after.append(block.event)
                if block.pooled:
                    continue
                lent.append(lease)
                if type(block) is Window and block.shadow is not None:
                    blocks.append(block.shadow.block)
                    arguments = (queue, block, command, arguments)
                    command = _through_shadow
            event = queue.submit(name, after, command, arguments)
            for block in blocks:
                block.event = event
                block.queue = queue
            if len(self._pending) > 8:
                self._forget_finished()
            self._pending.append((event, blocks, lent, command, arguments))
        if self.observer is not None:
            self.observer(name, queue, event)
        return event

    def wait(self, event: Event) -> None:
        if event is None:
            return
        done = self._done
        thread = threading.get_ident()
        self._waiting[thread] = start = time.perf_counter()
        try:
            while not done(event):
                waited = time.perf_counter() - start
                if not self._driver_spins:
                    if waited > BRIEF_SECONDS:
                        break
                    _yield()  # a CPU device needs this core
                elif waited > LONG_SECONDS:
                    time.sleep(min(waited / 16, 0.01))
                elif waited > BRIEF_SECONDS:
                    _yield()
            self._driver.wait(event)
        finally:
            self._waiting.pop(thread, None)  # a finaliser may have waited meanwhile, on this thread
        with self._lock:
            self._forget_finished(event)

    @property
    def next_upload(self) -> Queue:
        """An idle device has nothing for an upload to overlap, and a hop between queues takes time."""
        return self.upload if self._pending else self.compute

    def finish(self) -> None:
        with self._lock:
            events = [command[0] for command in self._pending]
        for event in reversed(events):
            self.wait(event)

    def _forget_finished(self, known: Event = None) -> None:
        pending = self._pending
        while pending and (pending[0][0] is known or self._done(pending[0][0])):
            pending.popleft()


def _through_shadow(queue: Queue, window: Window, command: Callable[..., None], arguments: Any) -> None:
    whole = window.whole.block
    queue.copy(window.buffer, 0, whole.buffer, window.start, window.nbytes)
    command(*arguments)
    if whole.host is None or whole.host.flags.writeable:
        queue.copy(whole.buffer, window.start, window.buffer, 0, window.nbytes)


def _drain(driver: Driver, pending: deque[tuple[Any, ...]]) -> None:
    """Gives unfinished work a moment: a driver that is torn down under it crashes."""
    give_up = time.monotonic() + 5
    while not all(driver.done(command[0]) for command in list(pending)) and time.monotonic() < give_up:
        time.sleep(0.001)


def _watch(reference: weakref.ref[Queues], deadline: float) -> None:
    """No driver can cancel a kernel, so the only way out of one that never returns is to end the process."""
    while (queues := reference()) is not None:
        if any(time.perf_counter() - since > deadline for since in list(queues._waiting.values())):
            message = f"a kernel on {queues._device} did not finish within {deadline:g} s; exiting"
            print(f"error: {message}", file=sys.stderr, flush=True)
            os._exit(1)
        del queues
        time.sleep(min(0.5, deadline / 4))
