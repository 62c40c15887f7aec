"""The compilers' and drivers' versions. Starting the drivers costs more than a build with nothing to do,
so their answer is kept for as long as the boot, the environment and the drivers' files are the same.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from accel_ros.builder import stamp
from accel_ros.declarations.firmware import Firmware
from accel_ros.declarations.source import digest
from accel_ros.errors import AccelError

_BOOT = Path("/proc/sys/kernel/random/boot_id")
_VENDORS = ("OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH")
_VOLATILE = ("COLCON_", "_", "OLDPWD", "SHLVL")  # variables that differ between two runs in one shell


def describe(firmware: Sequence[Firmware], memo: Path) -> str | None:
    """Changes when a toolchain does. None if one is missing. `memo` is a file for the drivers' answer."""
    drivers = [one for one in firmware if one.backend == "driver"]
    others = [one for one in firmware if one not in drivers]
    try:
        return digest(drivers and _drivers(drivers, memo), others and _others(others))
    except (AccelError, OSError):
        return None


def _others(firmware: Sequence[Firmware]) -> str:
    from accel_ros.builder.package import toolchains

    return repr(toolchains(firmware))


def _drivers(firmware: Sequence[Firmware], memo: Path) -> str:
    variables = sorted(item for item in os.environ.items() if not item[0].startswith(_VOLATILE))
    key = digest(firmware, variables, sys.executable, os.getgroups(), _BOOT.read_text())
    if (answer := stamp.recall(memo, key)) is None:
        from accel_ros.builder import toolchain

        files = stamp.states(path for one in firmware for path in _registrations(one))
        answers = [toolchain.probe_with_libraries(one) for one in firmware]
        libraries = [library for _, loaded in answers for library in loaded]
        files = stamp.states([*libraries, *(library.parent for library in libraries)]) | files
        answer = repr([targets for targets, _ in answers])
        with suppress(OSError):
            stamp.write(memo, key, files, answer)
    return answer


def _registrations(firmware: Firmware) -> Iterator[Path]:
    """Where a new driver or device would show."""
    variables = firmware.environ(os.environ)
    yield from map(Path, ("/dev", "/dev/dri", "/etc/ld.so.cache", f"{sys.prefix}/lib"))
    yield from map(Path, filter(None, variables.get("LD_LIBRARY_PATH", "").split(":")))
    named = filter(None, map(variables.get, _VENDORS))
    for folder in map(Path, ("/etc/OpenCL/vendors", f"{sys.prefix}/etc/OpenCL/vendors", *named)):
        yield from (folder, *folder.glob("*.icd"))
