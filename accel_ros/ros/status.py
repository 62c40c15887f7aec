"""What a node says about itself, in its log and on /diagnostics."""

import logging
import re
import statistics
import threading
import time
from collections import Counter, deque
from contextvars import ContextVar
from typing import Any, NamedTuple

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from rclpy.logging import get_logger

PHASES = ("upload", "compute", "download", "publish")
RECENT_FRAMES = 100  # that a phase's time is the median of
PROBLEM_SECONDS = 5.0  # how long a problem stays on /diagnostics after it was last seen
REPEAT_SECONDS = 30.0  # how often the log repeats a problem that goes on


class _Problem(NamedTuple):
    text: str
    until: float
    logged_at: float


class Status:
    """Any thread may use it. `values` holds a node's own keys for /diagnostics."""

    def __init__(self, logger: Any) -> None:
        self.values: dict[str, object] = {}
        self.trace: Any = None
        self.logger = logger
        self._lock = threading.Lock()
        self._counts = Counter(processed=0, dropped=0, rejected=0, lost=0)
        # With the frame's number, so that a phase which no longer runs stops showing its old time.
        self._seconds: dict[str, deque[tuple[int, float]]] = {p: deque(maxlen=RECENT_FRAMES) for p in PHASES}
        self._problems: dict[str, _Problem] = {}
        self._reported = (time.monotonic(), 0)

    def count(self, what: str, frames: int = 1) -> None:
        with self._lock:
            self._counts[what] += frames

    def reject(self, text: str) -> None:
        self.warn(text)
        self.count("rejected")

    def drop(self, frames: int, why: str) -> None:
        if frames > 0:
            self.warn(f"dropping frames: {why}")
            self.count("dropped", frames)

    def warn(self, text: str, seconds: float = PROBLEM_SECONDS) -> None:
        """Logs a problem and shows it for `seconds`. Texts that differ only in numbers are one problem."""
        kind = re.sub(r"(?<![\w/])[-\d.]*\d", "", text)
        now = time.monotonic()
        with self._lock:
            known = self._problems.get(kind)
            logged_at = known.logged_at if known and now - known.logged_at < REPEAT_SECONDS else now
            self._problems[kind] = _Problem(text, now + seconds, logged_at)
        if logged_at == now:
            self.logger.warning(text)

    def took(self, phase: str, start: float, end: float) -> None:
        """Notes a frame's time in a phase, by `time.perf_counter`."""
        self._seconds[phase].append((self._counts["processed"], end - start))
        if self.trace is not None:
            self.trace.span(phase, f"{self.logger.name} {phase}", start, end)

    def report(self, name: str, links: dict[str, str]) -> DiagnosticStatus:
        now = time.monotonic()
        with self._lock:
            self._problems = {kind: p for kind, p in self._problems.items() if p.until > now}
            problems = [problem.text for problem in self._problems.values()]
            counts = dict(self._counts)
            times = {f"{phase}_ms": f"{1e3 * self._median(phase):.3f}" for phase in PHASES}
        then, before = self._reported
        self._reported = (now, counts["processed"])
        if self.values.get("tuned") is False and counts["processed"] > before:
            problems.append("still on the generic kernel, which is slower than a compiled one")
        rate = {"rate_hz": f"{(counts['processed'] - before) / (now - then):.1f}"}
        values: dict[str, object] = {**counts, **rate, **times, **links, **self.values}
        return DiagnosticStatus(
            level=DiagnosticStatus.WARN if problems else DiagnosticStatus.OK,
            name=name,
            message="; ".join(problems) or "OK",
            hardware_id=str(values.get("device", "")),
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )

    def _median(self, phase: str) -> float:
        oldest = self._counts["processed"] - RECENT_FRAMES
        recent = [seconds for frame, seconds in self._seconds[phase].copy() if frame >= oldest]
        return statistics.median(recent or [0])


# That of the node whose work this thread is doing.
current_status: ContextVar[Status | None] = ContextVar("current_status", default=None)


class _ToRos(logging.Handler):
    """Gives the library's log to the node that is running, so that its warnings reach /diagnostics too."""

    def emit(self, record: logging.LogRecord) -> None:
        status = current_status.get()
        logger = status.logger if status else get_logger("accel_ros")
        if record.levelno < logging.WARNING:
            logger.info(record.getMessage())
        elif status:
            status.warn(record.getMessage())
        else:
            logger.warning(record.getMessage())


def forward_library_log() -> None:
    library = logging.getLogger("accel_ros")
    if not any(isinstance(handler, _ToRos) for handler in library.handlers):
        library.addHandler(_ToRos())
        library.setLevel(library.level or logging.INFO)
