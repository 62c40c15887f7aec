"""Finds and runs a toolchain's programs."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from accel_ros.errors import AccelError, CompileError


class UnavailableError(AccelError):
    """A toolchain or device is not on this machine. The message says what to install."""


def library(patterns: Sequence[str], package: str) -> Path:
    """The first file that one of the absolute glob patterns finds."""
    for pattern in patterns:
        for path in sorted(Path("/").glob(pattern.lstrip("/"))):
            return path
    raise UnavailableError(f"{patterns[0]} is missing. Install {package}.")


def tool(names: Sequence[str], install: str) -> str:
    """The first of the programs that is on PATH."""
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    raise UnavailableError(f"{names[0]} is not on PATH. Install {install}.")


def run(*command: object, cwd: Path | None = None) -> str:
    """Runs a tool, without a shell, and returns what it printed."""
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if done.returncode:
        end = f"was killed by signal {-done.returncode}" if done.returncode < 0 else "failed"
        raise CompileError(f"{Path(str(command[0])).name} {end}:\n{done.stdout.strip()}")
    return done.stdout
