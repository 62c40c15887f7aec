"""Holds the frames that wait for a flow: pairs them by stamp, and sheds them under overload."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from accel_ros.ros.transport.poller import Waiter

BURST_SECONDS = 0.5  # a backlog that clears sooner is a burst, and is worked off in order
NEARER_SECONDS = 0.05  # the longest wait for a partner with a nearer stamp
SETTING_SECONDS = 0.2  # the longest wait for a frame's own CameraInfo


@dataclass(eq=False)
class Frame:
    stamp: int  # nanoseconds
    header: Any
    value: Any
    converted: bool = False  # whether `value` is on the device, or still a message
    arrived: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class Job:
    frames: list[Frame]  # one an input
    epoch: int  # how many times the stamps have jumped back


class Inbox:
    """Inputs are streams, whose frames are each used once, or settings such as CameraInfo.

    A job has one frame of each stream, their stamps within `slop` seconds of the latest one's. Of a
    setting it has the frame with the job's stamp if there is one, and otherwise the newest.
    """

    def __init__(
        self, is_setting: Sequence[bool], size: int, slop: float, drop: Callable[[int, str], None]
    ) -> None:
        self.waiter = Waiter()
        self.paired_at = time.monotonic()
        self._size, self._slop, self._drop = size, slop, drop
        self._is_setting = is_setting
        self._queues = [deque[Frame](maxlen=4 * size if setting else None) for setting in is_setting]
        self._streams = [
            queue for queue, setting in zip(self._queues, is_setting, strict=True) if not setting
        ]
        self._last_stamps: dict[int, int] = {}
        self._in_step: dict[int, bool] = {}  # whether a setting's last frame had its job's stamp
        self._ready: deque[Job] = deque()
        self._epoch = 0
        self._caught_up = time.monotonic()
        self._overloaded = self._closed = False
        self._lock = threading.Lock()
        self._taker = 0

    @property
    def empty(self) -> bool:
        return not self._ready

    def put(self, position: int, frame: Frame) -> None:
        with self._lock:
            queue = self._queues[position]
            if not self._is_setting[position]:
                self._watch_time(position, frame.stamp)
                if len(queue) == self._size:
                    self._discard(queue, 1)
            queue.append(frame)
            self._pair()
        if threading.get_ident() != self._taker:
            self.waiter.wake()

    def take(self) -> Job | None:
        """Waits for the next job. None means that the inbox is closed."""
        self._taker = threading.get_ident()
        timeout: float | None = 0
        while not self._closed:
            self.waiter.wait(timeout)
            with self._lock:
                if timeout != 0:
                    self._caught_up = time.monotonic()
                self._overloaded |= time.monotonic() - self._caught_up > BURST_SECONDS
                timeout = self._pair()
                if not self._ready:
                    self._overloaded = False
                elif (timeout := self._settings_due()) == 0:
                    return self._completed(self._ready.popleft())
        return None

    def clear(self) -> None:
        """Forgets the streams' frames. Settings stay, since they may never be sent again."""
        with self._lock:
            self._ready.clear()
            for queue in self._streams:
                queue.clear()

    def close(self) -> None:
        self._closed = True
        self.clear()
        self.waiter.wake()

    def _watch_time(self, position: int, stamp: int) -> None:
        last, self._last_stamps[position] = self._last_stamps.get(position, stamp), stamp
        if stamp < last:
            self._epoch += 1
            for queue in self._streams:  # another stream may have jumped already
                self._discard(queue, sum(frame.stamp > (last + stamp) // 2 for frame in queue))

    def _pair(self) -> float | None:
        """Makes every job that can be made. Returns how soon to try again, if time alone may make one."""
        timeout = None
        while timeout is None and all(self._streams):
            timeout = self._pair_oldest()
        self._overloaded |= len(self._ready) > self._size
        while self._overloaded and len(self._ready) > 1:
            self._ready.popleft()
            waiting = not all(q for q, setting in zip(self._queues, self._is_setting, strict=True) if setting)
            self._drop(
                1, "they wait for a CameraInfo" if waiting else "they come faster than they are processed"
            )
        return timeout

    def _pair_oldest(self) -> float | None:
        if len(self._streams) == 1:
            self._make_job([self._streams[0].popleft()])
            return None
        own = max(self._streams, key=lambda queue: queue[0].stamp)
        pivot = own[0]  # nothing older than this can be in a job's latest place
        nearest = [min(queue, key=lambda frame: abs(frame.stamp - pivot.stamp)) for queue in self._streams]
        for queue, frame in zip(self._streams, nearest, strict=True):
            may_improve = queue[-1].stamp < pivot.stamp
            if abs(frame.stamp - pivot.stamp) > self._slop * 1e9:
                self._discard(*((queue, len(queue)) if may_improve else (own, 1)))
                return None
            patience = pivot.arrived + min(self._slop, NEARER_SECONDS) - time.monotonic()
            if may_improve and patience > 0:
                return patience
        for queue, frame in zip(self._streams, nearest, strict=True):
            self._discard(queue, queue.index(frame))
            queue.popleft()
        self._make_job(nearest)
        return None

    def _make_job(self, frames: list[Frame]) -> None:
        self._ready.append(Job(frames, self._epoch))
        self.paired_at = time.monotonic()

    def _discard(self, queue: deque[Frame], count: int) -> None:
        for _ in range(count):
            queue.popleft()
        self._drop(count, "they have no partner on another input")

    def _settings_due(self) -> float | None:
        """How long the next job should wait for its settings: 0 for not at all, None until one comes."""
        lead, wait = self._ready[0].frames[0], 0.0
        for position, queue in enumerate(self._queues):
            if self._is_setting[position] and not queue:
                return None
            if self._in_step.get(position) and all(frame.stamp != lead.stamp for frame in queue):
                wait = max(wait, lead.arrived + SETTING_SECONDS - time.monotonic())
        return wait

    def _completed(self, job: Job) -> Job:
        stamp = job.frames[0].stamp
        for position, queue in enumerate(self._queues):
            if self._is_setting[position]:
                frame = next((frame for frame in reversed(queue) if frame.stamp == stamp), queue[-1])
                self._in_step[position] = frame.stamp == stamp
                job.frames.insert(position, frame)
        return job
