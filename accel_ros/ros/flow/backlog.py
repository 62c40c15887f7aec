"""Holds the frames that wait for a flow: pairs them, finds their CameraInfo, and sheds an overload."""

import time
from collections import deque
from collections.abc import Callable, Sequence

from accel_ros.pairing import Calibrations, History, Pairer
from accel_ros.ros.flow.input import Frame

BURST_SECONDS = 0.5  # a backlog that clears sooner is a burst, and is worked off in order
NEARER_SECONDS = 0.05  # the longest wait for a partner with a nearer stamp
CAMERA_INFO_SECONDS = 0.2  # the longest wait for a frame's own CameraInfo
KEPT_CAMERA_INFOS = 512  # they are read at once, so they run ahead of the frames in every queue
Drop = Callable[[Sequence[int], str], None]  # takes the positions of the inputs that lose a frame, and why


class Backlog:
    """An input is a stream, whose frames are each used once, or is latched, as CameraInfo is.

    If it `waits`, it sheds nothing, and leaves frames with the transport while it has no room for them.
    """

    def __init__(self, is_latched: Sequence[bool], size: int, slop: float, waits: bool, drop: Drop) -> None:
        self.streams = [position for position, latched in enumerate(is_latched) if not latched]
        self.ready: deque[list[Frame]] = deque()  # the streams' frames
        self.paired_at = time.monotonic()
        self.timeout: float | None = None  # how soon time alone may let `take` give a group
        self.jumped = False  # whether the last group's stamps lie far before those of the one before it
        self._size = size
        self._waits = waits
        self._drop = drop
        self._patience = min(slop, NEARER_SECONDS)
        self._pairer = Pairer[Frame](len(self.streams), size, self._unpaired, slop)
        self._undecided_since: float | None = None
        self._latched = {
            position: Calibrations[Frame](KEPT_CAMERA_INFOS)
            for position, latched in enumerate(is_latched)
            if latched
        }
        self._misnamed: set[int] = set()  # the latched inputs whose frame_id is none of the frames'
        self._in_step: set[int] = set()  # those whose last message had its group's stamp
        self._taken = History()
        self._caught_up = time.monotonic()
        self._overloaded = False

    def room(self, position: int) -> int:
        """How many frames the input may add now."""
        if position in self._latched:
            return KEPT_CAMERA_INFOS
        if not self._waits:
            return 4 * self._size  # all that a transport holds, but not a flood that would starve `process`
        return min(max(0, self._size - len(self.ready)), self._pairer.room(self.streams.index(position)))

    def add(self, position: int, frame: Frame) -> None:
        if position in self._latched:
            self._latched[position].add(frame)
        elif groups := self._pairer.add(self.streams.index(position), frame):
            self.ready += groups
            self.paired_at = frame.arrived
            if len(self.ready) > self._size:
                self.shed(keep=1)

    def shed(self, keep: int) -> None:
        """Drops all but the newest groups, and goes on doing so until the flow has caught up."""
        if self._waits:
            return
        self._overloaded = True
        while len(self.ready) > keep:
            frames = self.ready.popleft()
            if all(infos.find(frames) for infos in self._latched.values()):
                self._drop(self.streams, "they come faster than they are processed")
            else:
                self._drop(self.streams, "they wait for a CameraInfo")

    def take(self) -> list[Frame] | None:
        """The next group, with a frame for each input, if one is complete."""
        now = time.monotonic()
        self.timeout = None
        if self._pairer.undecided or self._undecided_since:
            self._settle(now)
        if len(self.ready) > 1 and (self._overloaded or now - self._caught_up > BURST_SECONDS):
            self.shed(keep=1)
        while self.ready and (not self._latched or self._is_due(self.ready[0], now)):
            frames = self.ready.popleft()
            first = frames[0]
            if not self._latched or self._add_camera_infos(frames):
                if self.ready:
                    self.timeout = 0
                else:
                    self._caught_up = now
                self.jumped = self._taken.jumps_back(first)
                self._taken.add(first)
                return frames
        return None

    def note_idle(self) -> None:
        """The flow has slept, so whatever comes next is no backlog."""
        self._caught_up = time.monotonic()
        self._overloaded = False

    def give_up_overtaken(self) -> None:
        """For when the streams have gone quiet, so that no later frame will push these out."""
        self._pairer.give_up(overtaken_only=True)

    def clear(self) -> None:
        """Drops the streams' frames. Latched messages stay, since they may never be sent again."""
        self._pairer.give_up()
        while self.ready:
            self.ready.popleft()
            self._drop(self.streams, "")

    def _unpaired(self, stream: int, _frame: Frame) -> None:
        self._drop([self.streams[stream]], "they have no partner on another input")

    def _settle(self, now: float) -> None:
        if not self._pairer.undecided:
            self._undecided_since = None
            return
        self._undecided_since = self._undecided_since or now
        remaining = self._undecided_since + self._patience - now
        if remaining > 0:
            self.timeout = remaining
        else:
            self.ready += self._pairer.settle()
            self.paired_at = now
            self._undecided_since = None

    def _is_due(self, frames: list[Frame], now: float) -> bool:
        """Whether the frames have their own CameraInfo, or have waited long enough for it."""
        for position, infos in self._latched.items():
            info = infos.find(frames)
            if info is None:
                return False
            is_late = position in self._in_step and info.stamp < min(frame.stamp for frame in frames)
            is_foreign = position not in self._misnamed and _is_misnamed(info, frames)
            remaining = frames[0].arrived + CAMERA_INFO_SECONDS - now
            if (is_late or is_foreign) and remaining > 0:
                self.timeout = min(remaining, self.timeout or remaining)
                return False
        return True

    def _add_camera_infos(self, group: list[Frame]) -> bool:
        """Drops the group instead, if the only CameraInfo is another camera's."""
        frames = list(group)
        for position, infos in self._latched.items():
            info = infos.find(frames)
            assert info is not None
            if not _is_misnamed(info, frames):
                self._misnamed.discard(position)
            elif any(seen.has_camera(info.frame_id, frames[0].stamp) for seen in self._pairer.histories):
                self._drop(self.streams, f'the camera "{frames[0].frame_id}" has no CameraInfo of its own')
                return False
            else:
                self._misnamed.add(position)
            if any(frame.stamp == info.stamp for frame in frames):
                self._in_step.add(position)
            elif info.stamp < frames[0].stamp:
                self._in_step.discard(position)
            group.insert(position, info)
        return True


def _is_misnamed(info: Frame, frames: list[Frame]) -> bool:
    return bool(info.frame_id) and all(frame.frame_id != info.frame_id for frame in frames)
