"""A process that runs trials, and what Oclgrind said while it did."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from multiprocessing import Pipe
from pathlib import Path

from accel_ros.checks.trial import Outcome, Trial
from accel_ros.runtime.devices import matching

_SERVE = """import sys, multiprocessing.connection as c, accel_ros.checks.trial as t
t.serve(c.Connection(int(sys.argv[1])))"""
_OCLGRIND = {
    "OCLGRIND_DATA_RACES": "1",
    # An optimiser hides faults and blurs lines. It, and `restrict`, also bring in calls that Oclgrind lacks.
    "OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable -fgnu89-inline -Drestrict= -D__restrict= -D__restrict__=",
}
_REPORT = re.compile(r"^(\S.*)\n((?:\t.*\n)+)", re.MULTILINE)
_LINE = re.compile(r"^\tAt line (\d+) (?:\(column \d+\) )?of (.*):$", re.MULTILINE)
_KINDS = {"Invalid": "out-of-bounds", "data race": "race", "divergence": "race"}


@dataclass(frozen=True)
class Finding:
    kind: str  # "out-of-bounds", "race", "difference" or "error"
    place: str  # "file:line"
    message: str


def has_oclgrind() -> bool:
    return bool(shutil.which("oclgrind") or matching("oclgrind"))


class Worker:
    """Starts on first use, and again after any trouble: Oclgrind goes quiet after a thousand reports."""

    def __init__(self, simulated: bool, timeout: float) -> None:
        self._simulated, self._timeout = simulated, timeout
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, trial: Trial) -> tuple[Outcome, list[Finding]]:
        process = self._process or self._start()
        try:
            self._link.send(trial)
            outcome = self._link.recv() if self._link.poll(self._timeout) else None
        except (EOFError, OSError):
            status = process.wait()
            end = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            outcome = Outcome(error=f"the process ended ({end})")
        said = self._log.read()
        findings = _findings(said, trial) if self._simulated else []
        if outcome is None:
            outcome = Outcome(error=f"it did not finish within {self._timeout:g} s")
        elif outcome.error.startswith("the process ended") and not findings:
            outcome = replace(outcome, error=f"{outcome.error}\n{said[-2000:]}".strip())
        if findings or outcome.error:
            self.close()
        return outcome, findings

    def close(self) -> None:
        if self._process is not None:
            self._link.close()
            self._process.kill()
            self._process.wait()
            self._log.close()
            self._folder.cleanup()
            self._process = None

    def _start(self) -> subprocess.Popen[bytes]:
        self._link, far = Pipe()
        self._folder = tempfile.TemporaryDirectory(prefix="accel_ros-check-")
        command, environment = [sys.executable, "-c", _SERVE, str(far.fileno())], dict(os.environ)
        if self._simulated:
            command = ["oclgrind", *command] if shutil.which("oclgrind") else command
            # A cache of its own, since no binary from a run without these settings may stand in.
            environment |= {**_OCLGRIND, "ACCEL_ROS_CACHE": self._folder.name}
        path = Path(self._folder.name, "log")
        with far, path.open("ab") as log:
            self._process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[far.fileno()],
            )
        self._log = path.open(errors="replace")
        return self._process


def _findings(log: str, trial: Trial) -> list[Finding]:
    """One for each kind of fault and line, however many work-items met it."""
    root = trial.version.kernel.root if trial.version.kernel else trial.check.root
    found: dict[tuple[str, ...], Finding] = {}
    for title, body in _REPORT.findall(log):
        if "\tKernel:" not in body and "\tEntity:" not in body:
            continue
        places = [_place(root, file, line, trial) for line, file in _LINE.findall(body)]
        place, *others = dict.fromkeys(places or [trial.check.place(trial.version)])
        kind = next((kind for word, kind in _KINDS.items() if word in title), "error")
        what = re.sub(r" at (\w+) memory address 0x\w+", r" in \1 memory", title)
        item = re.search(r"Global(\(.*?\))", body)
        details = [
            what,
            *(f"against {other}" for other in others),
            *([f"first by work-item {item[1]}"] if item else []),
        ]
        found.setdefault((what, *sorted({place, *others})), Finding(kind, place, ", ".join(details)))
    fatal = re.findall(r"^OCLGRIND FATAL ERROR.*\n(.*)", log, re.MULTILINE)
    place = trial.check.place(trial.version)
    return [
        *found.values(),
        *(Finding("error", place, f"Oclgrind cannot run it: {why}") for why in fatal[:1]),
    ]


def _place(root: Path, file: str, line: str, trial: Trial) -> str:
    if (root / file).is_file():
        return f"{root / file}:{line}"
    return f"{trial.check.case.place} (line {line} of the generated code)"
