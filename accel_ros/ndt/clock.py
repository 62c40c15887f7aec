"""Turns the stamps of scans, which are not always right, into steps of time."""

import statistics
from collections import deque
from itertools import pairwise
from typing import NamedTuple

LOOP = 1.0  # s; a stamp this much earlier than the last is a bag that has started again
_USUAL_PERIOD = 0.1  # s; assumed until the stamps show another
_SHORTEST_PERIOD = 0.015  # s; no lidar is faster, so closer stamps are a burst after a stall
_MOST_DOUBT = 0.5  # s; the latest that a stamp is taken to be


class TimeStep(NamedTuple):
    seconds: float
    doubt: float = 0.0  # how far `seconds` may be off
    regular: bool = False  # whether it is the sensor's usual period, and so fit to measure a speed by
    gap: bool = False  # whether several scans are missing
    looped: bool = False
    retracts: bool = False  # whether the stamp is on time again, so that the odd ones before it were wrong


class Clock:
    """A sensor scans at a steady rate, so an odd interval is more likely a wrong stamp than a wrong scan."""

    def __init__(self) -> None:
        self._last: float | None = None
        self._intervals: deque[float] = deque(maxlen=10)
        self._last_on_time = 0.0
        self._odd_stamps = 0  # since then

    def step(self, stamp: float) -> TimeStep:
        """From the scan before to the one with this stamp."""
        last = self._last
        self._last = stamp
        if last is None:
            self._last_on_time = stamp
            return TimeStep(0.0)
        interval = stamp - last
        if interval > _SHORTEST_PERIOD:
            self._intervals.append(interval)
        period = self._period()
        step = _step_of(interval, period)
        error = abs(stamp - self._last_on_time - (self._odd_stamps + 1) * period)
        if self._odd_stamps and not step.regular and error < period / 2:
            step = TimeStep(period, doubt=error, retracts=True)
        if step.regular or step.retracts:
            self._last_on_time = stamp
            self._odd_stamps = 0
        else:
            self._odd_stamps += 1
        return step

    def _period(self) -> float:
        """A late stamp lengthens one interval and shortens the next, so intervals are averaged in twos.

        Gaps leave the lower quartile of those means alone.
        """
        if len(self._intervals) < 2:
            return statistics.mean([_USUAL_PERIOD, *self._intervals])
        means = sorted((first + second) / 2 for first, second in pairwise(self._intervals))
        return means[len(means) // 4]


def _step_of(interval: float, period: float) -> TimeStep:
    if interval < -max(LOOP, 2.5 * period):
        return TimeStep(0.0, looped=True)
    error = abs(interval - period)
    if interval < period / 2:
        return TimeStep(period, doubt=error)
    return TimeStep(
        interval, min(error, _MOST_DOUBT), regular=error < period / 4, gap=interval > 2.5 * period
    )
