"""Finds the best installed form of a kernel for a device."""

from __future__ import annotations

from typing import TYPE_CHECKING

from accel_ros.errors import InputError
from accel_ros.runtime.kernel import Program

if TYPE_CHECKING:
    from accel_ros.runtime.runtime import Runtime


def load(runtime: Runtime, name: str) -> tuple[Program, str]:
    """The program of the declared kernel `package/name`, and its declared entry point."""
    raise InputError(f'no kernel "{name}" is installed')


def prebuilt(runtime: Runtime, source: str) -> Program | None:
    """An artefact for this device that a declared pipeline built from exactly this generated source."""
    return None
