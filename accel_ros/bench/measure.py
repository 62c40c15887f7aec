"""Times our work beside a peer's, in turns, so that a busy machine slows both alike."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from accel_ros.errors import AccelError
from accel_ros.runtime import Runtime

TURNS = 5


@dataclass(frozen=True)
class Timing:
    median_ms: float
    p99_ms: float
    samples: int

    @classmethod
    def of(cls, seconds: Sequence[float]) -> Timing:
        median, p99 = np.percentile(seconds, [50, 99]) * 1e3
        return cls(float(median), float(p99), len(seconds))

    def __str__(self) -> str:
        return f"{self.median_ms:.3f} ms (p99 {self.p99_ms:.3f})"


@dataclass(frozen=True)
class Result:
    workload: str
    ours: Timing
    peer_name: str = ""
    peer: Timing | None = None
    target: float | None = None  # the speed-up that we aim for; with no peer, the milliseconds
    note: str = ""

    @property
    def speedup(self) -> float | None:
        return self.peer.median_ms / self.ours.median_ms if self.peer else None

    @property
    def met(self) -> bool | None:
        if self.target is None:
            return None
        return self.ours.median_ms <= self.target if self.speedup is None else self.speedup >= self.target


@dataclass(frozen=True)
class Footprint:
    workload: str
    megabytes: float
    target: float  # the most that we aim for

    @property
    def met(self) -> bool:
        return self.megabytes <= self.target


@dataclass(frozen=True)
class Skipped:
    workload: str
    reason: str


@dataclass(frozen=True)
class Session:
    """What a suite gets: the device, and how long to time each side of a workload."""

    runtime: Runtime
    seconds: float = 1.0
    data: Path | None = None  # a folder of recorded clouds and images, for the suites that need them

    def time(self, *contenders: Callable[[], object]) -> list[Timing]:
        """Each contender must return only when its work is done."""
        samples: list[list[float]] = [[] for _ in contenders]
        for _ in range(TURNS):
            for work, seconds in zip(contenders, samples, strict=True):
                work()  # warms the caches that the other side has just used
                end = time.perf_counter() + self.seconds / TURNS
                while True:
                    start = time.perf_counter()
                    work()
                    seconds.append(time.perf_counter() - start)
                    if start > end:
                        break
        return [Timing.of(seconds) for seconds in samples]

    def compare(
        self,
        workload: str,
        ours: Callable[[], object],
        peer_name: str,
        peer: Callable[[], object],
        target: float | None = None,
        note: str = "",
    ) -> Result:
        our_time, peer_time = self.time(ours, peer)
        return Result(workload, our_time, peer_name, peer_time, target, note)


def check(workload: str, ours: np.ndarray, expected: np.ndarray, tolerance: float) -> None:
    """A fast wrong answer is no result."""
    if ours.shape != expected.shape:
        raise AccelError(f"{workload}: our output has shape {ours.shape}, and the peer's {expected.shape}")
    error = np.abs(ours.astype(np.float64) - expected).max()
    if not error <= tolerance:
        raise AccelError(
            f"{workload}: our output is {error:g} from the peer's; the tolerance is {tolerance:g}"
        )
