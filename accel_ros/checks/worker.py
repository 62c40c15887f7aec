"""The process that runs trials, seen from outside."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from multiprocessing import Pipe
from pathlib import Path

from accel_ros.checks import oclgrind
from accel_ros.checks.oclgrind import Finding
from accel_ros.checks.trial import Outcome, Trial
from accel_ros.errors import exit_cause

_SERVE = "import sys; from accel_ros.checks.trial import serve; serve(int(sys.argv[1]))"


class Worker:
    """Starts on first use, and again after any trouble: Oclgrind goes quiet after a thousand reports."""

    def __init__(self, simulated: bool, timeout: float) -> None:
        self._simulated = simulated
        self._timeout = timeout
        self._process: subprocess.Popen[bytes] | None = None
        self._resources = ExitStack()

    def run(self, trial: Trial) -> tuple[Outcome, list[Finding]]:
        process = self._process or self._start()
        try:
            self._link.send(trial)
            late = Outcome(error=f"it did not finish within {self._timeout:g} s", timed_out=True)
            outcome = self._link.recv() if self._link.poll(self._timeout) else late
        except (EOFError, OSError):
            outcome = None
        said = self._log.read()
        findings = oclgrind.findings(said, partial(_place, trial), trial.check.place(trial.version))
        if outcome is None:
            crash = f"the process ended ({exit_cause(process.wait())})\n{said[-2000:]}".strip()
            outcome = Outcome(error="" if findings else crash)
        if findings or outcome.error:
            self.close()
        return outcome, findings

    def close(self) -> None:
        self._resources.close()
        self._process = None

    def _start(self) -> subprocess.Popen[bytes]:
        keep = self._resources.enter_context
        folder = Path(keep(tempfile.TemporaryDirectory(prefix="accel_ros-check-")))
        self._link, far = Pipe()
        keep(self._link)
        header = keep(oclgrind.HEADER.open("rb"))
        with far, (folder / "log").open("ab") as log:
            command = [sys.executable, "-c", _SERVE, str(far.fileno())]
            environment = dict(os.environ)
            if self._simulated:  # with a cache of its own, for no binary built in another way may stand in
                command = [*oclgrind.wrapper(), *command]
                environment |= {**oclgrind.environment(header.fileno()), "ACCEL_ROS_CACHE": str(folder)}
            shared = [far.fileno()]
            process = subprocess.Popen(command, env=environment, stdout=log, stderr=log, pass_fds=shared)
        self._process = keep(process)
        self._resources.callback(process.kill)
        self._log = keep((folder / "log").open(errors="replace"))
        return process


def _place(trial: Trial, file: str, line: str) -> str:
    path = (trial.version.kernel.root if trial.version.kernel else trial.check.root) / file
    return f"{path}:{line}" if path.is_file() else f"{trial.check.case.place} (line {line} of generated code)"
