"""Writes a timeline of host and device in the JSON format that Perfetto opens."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import threading
import time
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

from accel_ros.errors import InputError
from accel_ros.runtime.driver import Driver, Event, Queue
from accel_ros.runtime.runtime import Runtime

MAX_BYTES = 256 << 20
BATCH = 64  # commands, between which the device's clock is set against the host's
log = logging.getLogger(__name__)


class _Command(NamedTuple):
    name: str
    track: str
    seen: int  # nanoseconds on the host's clock
    event: Event
    driver: Driver


class Trace:
    """The commands of the runtimes that it watches, and the caller's own spans. Threads may share it.

    Times are those of `time.perf_counter`, which on Linux is one clock for all processes.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        try:
            self._file = Path(path).open("w")  # noqa: SIM115 (open until `close`)
        except OSError as error:
            raise InputError(f"{path}: cannot write the trace: {error.strerror}") from None
        self._tracks: dict[str, int] = {}
        self._commands: list[deque[_Command]] = []  # one for each runtime, since each has its own clock
        self._lock = threading.Lock()
        self._written = 0

    def watch(self, runtime: Runtime) -> None:
        """Gives each queue of `runtime` a track. It must have been made with `profile=True`."""
        queues = runtime.queues
        driver = runtime.driver
        if not queues.profile:
            raise InputError("a trace needs a runtime that was made with profile=True")
        device = f"device {len(self._commands)} ({runtime.device.name})"
        names = {"upload": queues.upload, "download": queues.download, "compute": queues.compute}
        tracks = {id(queue): f"{device}: {name}" for name, queue in names.items()}
        commands: deque[_Command] = deque()
        self._commands.append(commands)
        earlier = queues.observer

        def observe(name: str, queue: Queue, event: Event) -> None:
            command = _Command(name, tracks[id(queue)], time.perf_counter_ns(), event, driver)
            with self._lock:
                commands.append(command)
                if len(commands) >= BATCH:
                    self._write_finished(commands)
            if earlier is not None:
                earlier(name, queue, event)

        queues.observer = observe

    def span(self, name: str, track: str, start: float, end: float) -> None:
        """Something that the host did, with its times in seconds."""
        with self._lock:
            self._slice(name, track, start * 1e9, end * 1e9)

    def close(self) -> None:
        """Writes the commands that have finished. Perfetto also opens a file that was never closed."""
        with self._lock:
            for commands in self._commands:
                self._write_finished(commands)
            self._finish()

    def __enter__(self) -> Trace:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _write_finished(self, commands: deque[_Command]) -> None:
        timed = []
        while commands and commands[0].driver.done(commands[0].event):
            command = commands.popleft()
            if times := command.driver.times(command.event):
                queued, start, end = times
                timed.append((command, command.seen - queued, start, end))
        # We see a command only after it was queued, so the least difference is the nearest to the truth.
        offset = min((difference for _, difference, _, _ in timed), default=0)
        for command, _, start, end in timed:
            self._slice(command.name, command.track, start + offset, end + offset)

    def _slice(self, name: str, track: str, start_ns: float, end_ns: float) -> None:
        if track not in self._tracks:
            self._tracks[track] = len(self._tracks) + 1
            self._write(ph="M", name="thread_name", tid=self._tracks[track], args={"name": track})
        self._write(
            ph="X", name=name, tid=self._tracks[track], ts=start_ns / 1e3, dur=(end_ns - start_ns) / 1e3
        )

    def _write(self, **record: Any) -> None:
        if self._file.closed:
            return
        text = json.dumps({"pid": os.getpid(), **record})
        try:
            self._written += self._file.write(f"{',' if self._written else '['}\n{text}")
            reason = f"it reached the limit of {MAX_BYTES >> 20} MiB" if self._written > MAX_BYTES else None
        except OSError as error:
            reason = error.strerror
        if reason:
            log.warning("%s: the trace ends here: %s", self._file.name, reason)
            self._finish()

    def _finish(self) -> None:
        if not self._file.closed:
            with contextlib.suppress(OSError), self._file:  # a full disk was reported by `_write`
                self._file.write("\n]\n" if self._written else "[]\n")
