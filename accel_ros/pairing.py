"""Finds the frames of several streams that belong together, and each camera's calibration.

There are no clocks or threads here: a result depends only on the frames and their order, so a node and a
run on a bag pair alike.
"""

import math
from bisect import bisect_left, insort
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from operator import attrgetter
from typing import Generic, Protocol, TypeVar

LOOKAHEAD = 8  # frames of a stream may be this many places out of order
JUMP = 500_000_000  # nanoseconds; a smaller step back is a frame out of order, and no loop of a bag
FIRST_TOLERANCE = 15_000_000  # nanoseconds, while neither a period nor a slop is known
MAX_CAMERAS = 16  # on one topic


class Stamped(Protocol):
    @property
    def stamp(self) -> int: ...  # nanoseconds
    @property
    def frame_id(self) -> str: ...


Frame = TypeVar("Frame", bound=Stamped)


class History:
    """The latest stamps of one stream, from which its period and its cameras are known."""

    def __init__(self) -> None:
        self.recent: deque[tuple[int, str]] = deque(maxlen=4 * LOOKAHEAD)

    def add(self, frame: Stamped) -> None:
        self.recent.append((frame.stamp, frame.frame_id))

    def period(self) -> float:
        """The lower quartile of the gaps, which missing frames leave alone. Infinite if there is no gap."""
        stamps = defaultdict(set)
        for stamp, camera in self.recent:
            stamps[camera].add(stamp)
        gaps = sorted(b - a for own in stamps.values() for a, b in pairwise(sorted(own)))
        return gaps[len(gaps) // 4] if gaps else math.inf

    def has_camera(self, frame_id: str, since: int = 0) -> bool:
        return any(camera == frame_id and stamp >= since for stamp, camera in self.recent)

    def jumps_back(self, frame: Stamped) -> bool:
        """Whether `frame` is too far before the latest one to be merely out of order."""
        if not self.recent:
            return False
        step_back = self.recent[-1][0] - frame.stamp
        if step_back <= JUMP:
            return False
        period = self.period()
        return period == math.inf or step_back > 2.5 * period


@dataclass(eq=False)
class _Waiting(Generic[Frame]):
    frame: Frame
    stamp: int
    number: int  # in the order of arrival, over all streams
    overtaken: int = 0  # by how many frames of its stream that came later and have been paired


_stamp = attrgetter("stamp")
_number = attrgetter("number")


class Pairer(Generic[Frame]):
    """Makes groups of one frame from each stream. Each frame ends in one group, or in `on_unpaired`.

    Equal stamps pair at once. Other frames pair with their nearest, if that is within half the shorter
    period of the two streams and within `slop` seconds, once LOOKAHEAD more frames have brought no better
    partner. At most `capacity` frames of a stream wait, which is how late another stream may be.
    """

    def __init__(
        self,
        streams: int,
        capacity: int,
        on_unpaired: Callable[[int, Frame], None],
        slop: float = math.inf,
    ) -> None:
        self.undecided = False  # whether `settle` would make a group
        self.histories = [History() for _ in range(streams)]
        self._capacity = capacity
        self._on_unpaired = on_unpaired
        self._slop = slop * 1e9
        self._waiting: list[list[_Waiting[Frame]]] = [[] for _ in range(streams)]  # each sorted by stamp
        self._paired = History()
        self._numbers = count()

    def add(self, stream: int, frame: Frame) -> list[list[Frame]]:
        """Returns the groups that are now complete."""
        self.histories[stream].add(frame)
        if len(self._waiting) == 1:
            return [[frame]]
        waiting = self._waiting[stream]
        number = next(self._numbers)
        insort(waiting, _Waiting(frame, frame.stamp, number), key=_stamp)
        if len(waiting) <= self._capacity:
            return self._pair(decided_up_to=number - LOOKAHEAD * len(self._waiting))
        groups = self.settle()
        if len(waiting) > self._capacity:
            self._give_up(stream, [min(waiting, key=_number)])
        return groups

    def settle(self) -> list[list[Frame]]:
        """Returns the groups that only wait in case a better partner comes."""
        return self._pair(decided_up_to=math.inf)

    def give_up(self, overtaken_only: bool = False) -> None:
        """Hands the waiting frames to `on_unpaired`: all, or those that a later frame has overtaken."""
        for stream, waiting in enumerate(self._waiting):
            self._give_up(stream, [entry for entry in waiting if entry.overtaken or not overtaken_only])
        self.undecided &= overtaken_only

    def room(self, stream: int) -> int:
        """How many frames `stream` can add without pushing out one whose partner is still to come."""
        if free := self._capacity - len(self._waiting[stream]):
            return free
        latest = self.histories[stream].recent[-1][0]
        is_ahead = any(not history.recent or history.recent[-1][0] < latest for history in self.histories)
        return 0 if is_ahead else 1

    def _pair(self, decided_up_to: float) -> list[list[Frame]]:
        groups: list[list[Frame]] = []
        self.undecided = False
        if not all(self._waiting):
            return groups
        tolerances = self._tolerances()
        for anchor in list(self._waiting[0]):
            group = self._group_of(anchor, tolerances)
            if group is None:
                continue
            is_exact = all(entry.stamp == anchor.stamp for entry in group)
            if not is_exact and max(map(_number, group)) > decided_up_to:
                self.undecided = True
                break  # later groups wait too, to stay in order
            self._remove(group)
            groups.append([entry.frame for entry in group])
        return groups

    def _tolerances(self) -> list[float]:
        """How far each stream's frame may be from the first stream's."""
        if not self._slop:
            return [0] * len(self.histories)
        periods = [history.period() for history in self.histories]
        tolerances = [min(periods[0] / 2, period / 2, self._slop) for period in periods]
        return [FIRST_TOLERANCE if tolerance == math.inf else tolerance for tolerance in tolerances]

    def _group_of(self, anchor: _Waiting[Frame], tolerances: list[float]) -> list[_Waiting[Frame]] | None:
        group = [anchor]
        for stream in range(1, len(self._waiting)):
            partner = self._nearest(stream, anchor, 0, tolerances[stream])
            if partner is None or self._nearest(0, partner, stream, tolerances[stream]) is not anchor:
                return None
            group.append(partner)
        spread = max(map(_stamp, group)) - min(map(_stamp, group))
        return group if spread <= self._slop else None

    def _nearest(
        self, stream: int, entry: _Waiting[Frame], own_stream: int, tolerance: float
    ) -> _Waiting[Frame] | None:
        """The partner in `stream` for an entry of `own_stream`. A camera on both pairs only with itself."""
        waiting = self._waiting[stream]
        first = bisect_left(waiting, entry.stamp - math.floor(tolerance), key=_stamp)
        end = bisect_left(waiting, entry.stamp + math.floor(tolerance) + 1, key=_stamp)
        camera = entry.frame.frame_id
        candidates = [
            other
            for other in waiting[first:end]
            if other.frame.frame_id == camera
            or not (
                self.histories[stream].has_camera(camera)
                or self.histories[own_stream].has_camera(other.frame.frame_id)
            )
        ]
        return min(candidates, key=lambda other: abs(other.stamp - entry.stamp), default=None)

    def _remove(self, group: list[_Waiting[Frame]]) -> None:
        """Takes a group out, and gives up the frames that it leaves too far behind."""
        jumped = self._paired.jumps_back(group[0].frame)
        self._paired.add(group[0].frame)
        for stream, paired in enumerate(group):
            self._waiting[stream].remove(paired)
            earlier = [entry for entry in self._waiting[stream] if entry.number < paired.number]
            for entry in earlier:
                entry.overtaken += 1
            stale = [entry for entry in earlier if jumped or entry.overtaken > 2 * LOOKAHEAD]
            self._give_up(stream, stale)

    def _give_up(self, stream: int, entries: list[_Waiting[Frame]]) -> None:
        for entry in entries:
            self._waiting[stream].remove(entry)
            self._on_unpaired(stream, entry.frame)


class Calibrations(Generic[Frame]):
    """The CameraInfo messages of one topic: the latest `capacity` of each camera."""

    def __init__(self, capacity: float = math.inf) -> None:
        self._capacity = capacity
        self._cameras: dict[str, dict[int, Frame]] = {}  # by frame_id and then by stamp, the newest last

    def add(self, info: Frame) -> None:
        infos = self._cameras.pop(info.frame_id, {})
        self._cameras[info.frame_id] = infos
        infos.pop(info.stamp, None)
        infos[info.stamp] = info
        if len(infos) > self._capacity:
            del infos[next(iter(infos))]
        if len(self._cameras) > MAX_CAMERAS:
            del self._cameras[next(iter(self._cameras))]

    def find(self, frames: Sequence[Stamped]) -> Frame | None:
        """The CameraInfo for a group: its camera's with its stamp, or else its camera's newest.

        Many drivers leave a CameraInfo's frame_id empty or wrong. So if none has the frame_id of one of
        the frames, the camera that was heard last stands in.
        """
        if not self._cameras:
            return None
        own = [self._cameras[frame.frame_id] for frame in frames if frame.frame_id in self._cameras]
        infos = own[0] if own else next(reversed(self._cameras.values()))
        for frame in frames:
            if frame.stamp in infos:
                return infos[frame.stamp]
        return next(reversed(infos.values()))
