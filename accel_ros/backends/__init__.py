"""Toolchains. Each is a module that the entry point group `accel_ros.backends` names; see `Backend`.

A backend runs in a process of its own, in its firmware's environment, so it may load drivers and crash.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from typing import Protocol

from accel_ros.compilers.tools import UnavailableError, run, tool
from accel_ros.declarations.firmware import Firmware
from accel_ros.declarations.manifest import KernelDeclaration
from accel_ros.declarations.record import Target
from accel_ros.declarations.signature import Entry
from accel_ros.errors import suggest

__all__ = ["Backend", "Built", "Job", "Target", "UnavailableError", "clang", "run", "tool"]


@dataclass(frozen=True)
class Job:
    name: str  # "package/name"
    source: str  # needs no other file and no define
    options: tuple[str, ...]  # the firmware's, then the kernel's
    firmware: Firmware
    target: Target
    kernel: KernelDeclaration | None  # with the firmware's overrides; None for a pipeline's generated code
    pipeline: str | None = None  # for such code, as in its record
    linked: tuple[Job, ...] = ()  # all the jobs that share its binary, where the target holds only one

    @property
    def settings(self) -> dict[str, str]:
        return dict(self.firmware.settings + (self.kernel.settings if self.kernel else ()))

    @property
    def language(self) -> str:
        return self.kernel.language if self.kernel else "opencl"

    def write_source(self, folder: Path) -> Path:
        path = folder / "kernel.cl"
        path.write_text(self.source, encoding="utf-8")
        return path


@dataclass(frozen=True)
class Built:
    file: Path  # its suffix is kept
    entries: tuple[Entry, ...]  # empty if only the device's driver can tell
    extras: tuple[Path, ...] = ()  # further files under the job's folder that a board needs
    aliases: dict[str, Path] = field(default_factory=dict)  # links to those files, to make in lib/PACKAGE


class Backend(Protocol):
    def targets(self, firmware: Firmware) -> Sequence[Target]:
        """What can be built here. Raises `UnavailableError` rather than return nothing."""

    def build(self, job: Job, folder: Path) -> Built:
        """Compiles in the empty `folder`, and validates the result. Raises `CompileError`."""


def find(name: str) -> Backend:
    points = entry_points(group="accel_ros.backends")
    if name not in points.names:
        raise UnavailableError(
            f'no backend "{name}" is installed{suggest(name, points.names)}. If a package of this workspace '
            "provides it, build that package first and source install/setup.bash."
        )
    try:
        return points[name].load()
    except ImportError as error:
        raise UnavailableError(f'the backend "{name}" cannot be loaded: {error}') from None
