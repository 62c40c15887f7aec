"""Opens the device for a node, or for all the nodes of a container."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from accel_ros.errors import DeviceError
from accel_ros.runtime import DeviceArray, Runtime
from accel_ros.runtime.interop.sharing import Sharing
from accel_ros.runtime.trace import Trace


class Engine:
    """A runtime with its shareable memory and its trace. Unless `strict`, a missing device gives way."""

    def __init__(self, device: str, strict: bool, deadline: float, trace: str) -> None:
        self.fallback = ""
        self.last_timer: FrameTimer | None = None  # of the frame that was queued last
        selectors = [device] if strict else [device, "auto", "cpu"]
        for attempt, selector in enumerate(selectors, 1):
            try:
                self.runtime = Runtime(selector, strict=strict, deadline=deadline, profile=bool(trace))
                break
            except DeviceError as error:
                if attempt == len(selectors):
                    raise
                self.fallback = self.fallback or str(error)
        self.sharing = Sharing(self.runtime)
        self.trace = Trace(Path(trace)) if trace else None
        if self.trace is not None:
            self.trace.watch(self.runtime)

    def close(self) -> None:
        if self.trace is not None:
            self.trace.close()


class FrameTimer:
    """One frame's time on the device. Kernels run in order, so it starts when the frame before it ends."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._before = engine.last_timer
        self._began = self._queued = time.perf_counter()
        self._ended: float | None = None
        self._events: set[Any] = set()

    def queued(self, values: Iterable[Any]) -> None:
        """Notes that the commands on the device arrays among `values` are all in the queue."""
        self._queued = time.perf_counter()
        for value in values:
            if isinstance(value, DeviceArray) and value.block.event is not None:
                self._events.add(value.block.event)
        if self._events:
            self._engine.last_timer = self

    def wait(self) -> tuple[float, float]:
        """Returns the start and end of the time that this frame took, without other nodes' kernels."""
        before = self._before
        self._before = None
        while self._events:
            self._engine.runtime.queues.wait(self._events.pop())
        self._ended = time.perf_counter()
        if before is None:
            return self._began, self._ended
        if before._ended is None:  # the two ended together, so only the time on the host was this frame's
            return self._began, self._queued
        return min(max(self._began, before._ended), self._ended), self._ended
