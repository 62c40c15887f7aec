"""Seeded streams with gaps, lateness and reordering, and the plain rule that says which frames pair."""

from typing import NamedTuple

MS = 1_000_000


class Frame(NamedTuple):
    stamp: int
    frame_id: str
    value: object


def recording(chance, streams=2, synchronised=True, reordered=True, frames=60):
    """(stream, frame) in the order of arrival, and the period in nanoseconds.

    A frame's value is its number. A stream is up to 45 frames late, which is half a second at 90 Hz.
    """
    period = 10**9 // chance.choice([10, 30, 90])
    timed = []
    for stream in range(streams):
        lateness = chance.choice([0, 0.3, 4, 45])
        offset = 0 if synchronised else chance.uniform(-0.15, 0.15)
        for number in range(frames):
            if chance.random() < 0.1:
                continue
            jitter = 0 if synchronised else chance.uniform(-0.03, 0.03)
            stamp = 1_700_000_000 * 10**9 + round((number + offset + jitter) * period)
            delay = chance.uniform(0, 2.5) if reordered else 0
            timed.append((number + lateness + delay, stream, Frame(stamp, f"camera{stream}", number)))
    return [(stream, frame) for _, stream, frame in sorted(timed)], period


def reference(arrivals, tolerance):
    """With every frame in hand: each of the first stream's, with its nearest ones if they are near enough."""
    streams = sorted({stream for stream, _ in arrivals})
    first, *others = ([frame for own, frame in arrivals if own == stream] for stream in streams)
    groups = []
    for anchor in sorted(first):
        distance = lambda frame: abs(frame.stamp - anchor.stamp)  # noqa: B023, E731
        partners = [min(frames, key=distance) for frames in others]
        if max(map(distance, partners)) <= tolerance:
            groups.append((anchor, *partners))
    return groups
