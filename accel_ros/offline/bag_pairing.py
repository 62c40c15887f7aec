"""Finds the messages of a bag that belong together, by the rules of live nodes but with hindsight."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

from accel_ros.errors import InputError
from accel_ros.formats import bags
from accel_ros.formats.results import INFO
from accel_ros.pairing import Calibrations, History, Pairer

log = logging.getLogger(__name__)

_CAPACITY = 256  # frames. They come in the order of their stamps, so no stream is late.


@dataclass(frozen=True)
class BagEntry:
    """One message of a bag."""

    topic: str
    number: int  # on its topic, from 1
    time: int  # of recording, in nanoseconds
    stamp: int = 0
    frame_id: str = ""
    message: Any = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{self.topic} at {self.time / 1e9:.3f} s (message {self.number})"

    def holding(self, message: Any) -> "BagEntry":
        header = getattr(message, "header", None)
        if header is None:
            return BagEntry(self.topic, self.number, self.time, self.time, "", message)
        stamp = header.stamp.sec * 1_000_000_000 + header.stamp.nanosec
        return BagEntry(self.topic, self.number, self.time, stamp, header.frame_id, message)


class Groups:
    """The stamps are paired in a first pass over the bag, so a topic may be recorded any time late."""

    def __init__(self, source: bags.BagReader, topics: Sequence[str]) -> None:
        self.unpaired: list[BagEntry] = []
        self._is_alone = len(topics) == 1
        self._group_of: dict[BagEntry, list[BagEntry]] = {}
        self._arrived: dict[BagEntry, BagEntry] = {}
        if not self._is_alone:
            streams: dict[str, list[BagEntry]] = {topic: [] for topic in topics}
            for entry in _entries(source, topics):
                streams[entry.topic].append(replace(entry, message=None))
            for take in _takes(list(streams.values())):
                self._pair(take)

    def add(self, entry: BagEntry) -> list[BagEntry]:
        """The group that this message completes, if any."""
        if self._is_alone:
            return [entry]
        if entry not in self._group_of:
            return []
        self._arrived[entry] = entry
        group = self._group_of[entry]
        if not all(member in self._arrived for member in group):
            return []
        return [self._arrived.pop(member) for member in group]

    def _pair(self, streams: Sequence[list[BagEntry]]) -> None:
        pairer: Pairer[BagEntry] = Pairer(
            len(streams), _CAPACITY, lambda _, entry: self.unpaired.append(entry)
        )
        arrivals = [(stream, entry) for stream, entries in enumerate(streams) for entry in entries]
        groups = []
        for stream, entry in sorted(arrivals, key=lambda arrival: (arrival[1].stamp, arrival[1].time)):
            groups += pairer.add(stream, entry)
        groups += pairer.settle()
        pairer.give_up()
        self._group_of |= {entry: group for group in groups for entry in group}


class RecordedInfos:
    """The CameraInfo messages of one topic. A damaged one is passed over."""

    def __init__(self, source: bags.BagReader, topic: str) -> None:
        infos = []
        if source.types.get(topic) == INFO:
            infos = list(_entries(source, [topic]))
            if damaged := source.counts[topic] - len(infos):
                log.warning(f"{topic} holds {damaged} damaged {INFO}, passed over")
        self.is_empty = not infos
        self._to_come = sorted(infos, key=attrgetter("time"), reverse=True)
        self._so_far: Calibrations[BagEntry] = Calibrations()
        self._earliest: Calibrations[BagEntry] = Calibrations()
        for info in self._to_come:
            self._earliest.add(info)

    def find(self, frame: BagEntry) -> Any:
        """That of the frame's camera with its stamp, or else the latest before the frame, or the first."""
        while self._to_come and self._to_come[-1].time <= frame.time:
            self._so_far.add(self._to_come.pop())
        found = [info for infos in (self._so_far, self._earliest) if (info := infos.find([frame]))]
        if not found:
            return None
        best = max(found, key=lambda info: (info.frame_id == frame.frame_id, info.stamp == frame.stamp))
        return best.message


def _entries(source: bags.BagReader, topics: Sequence[str]) -> Iterator[BagEntry]:
    numbers: Counter[str] = Counter()
    for topic, time, data in source.messages(topics):
        numbers[topic] += 1
        try:
            yield BagEntry(topic, numbers[topic], time).holding(bags.deserialise(data, source.types[topic]))
        except InputError:
            continue


def _takes(streams: list[list[BagEntry]]) -> list[Sequence[list[BagEntry]]]:
    """Where every stream's time jumps back, as when a simulation restarts, stamps are used again."""
    parts = [_between_jumps(entries) for entries in streams]
    if len(set(map(len, parts))) > 1:
        return [streams]
    return list(zip(*parts, strict=True))


def _between_jumps(entries: list[BagEntry]) -> list[list[BagEntry]]:
    history = History()
    parts: list[list[BagEntry]] = [[]]
    for entry in entries:
        if history.jumps_back(entry):
            parts.append([])
        history.add(entry)
        parts[-1].append(entry)
    return parts
