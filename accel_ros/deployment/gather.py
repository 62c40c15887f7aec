"""Collects what a robot needs of one firmware from the sourced workspace, as a prefix of its own."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

from accel_ros.builder import install, listing
from accel_ros.declarations.firmware import DEPLOYED, Firmware
from accel_ros.declarations.record import Artefact
from accel_ros.errors import AccelError
from accel_ros.workspace import index
from accel_ros.workspace.package import Package

log = logging.getLogger(__name__)


def choose(name: str | None) -> Firmware:
    """The firmware named, else the selected one, else the only one built, else `local`."""
    known = index.firmware()
    built = {artefact.record.firmware for artefact in index.artefacts("*/*")}
    name = name or index.selected_firmware() or (min(built) if len(built) == 1 else "local")
    firmware = index.firmware_named(name, known)
    if name not in built:
        others = f", or pass --firmware with one that is built: {', '.join(sorted(built))}" if built else ""
        raise AccelError(
            f'nothing is built for the firmware "{name}". '
            f"Run `colcon build --accel-firmware {name}` and source install/setup.bash{others}."
        )
    return firmware


def gather(firmware: Firmware, names: Sequence[str], prefix: Path) -> Path:
    """Fills `prefix` from the packages named, or from all. Returns where the description is in it."""
    needed = set()
    for package in [*map(index.package, names)] or index.packages():
        if artefacts := _current(package, firmware):
            needed.add(package.name)
            needed |= {k.implements.partition("/")[0] for k in package.kernels.values() if k.implements}
        elif names:
            raise AccelError(f'{package.name} has no artefacts for the firmware "{firmware.name}"')
        _warn_of_gaps(package, firmware, artefacts)
        for artefact in artefacts:
            folder = index.artefact_folder(prefix, package.name) / firmware.name
            for file in artefact.files:
                _copy(file, folder / file.relative_to(artefact.record_path.parent))
        install.register(prefix, package.name)
        listing.write(package, prefix)
    for name in needed - {"accel_ros"}:  # our own sources come with our code
        install.sources(index.package(name), prefix)
    for vendor in index.packages():
        if vendor.name != "accel_ros" and firmware.path in vendor.firmware_paths:
            install.sources(vendor, prefix)
            return Path("share", vendor.name, firmware.path.relative_to(vendor.root))
    for file in firmware.contents():
        _copy(file, prefix / DEPLOYED / firmware.name / file.relative_to(firmware.path.parent))
    return DEPLOYED / firmware.name / firmware.path.name


def _current(package: Package, firmware: Firmware) -> list[Artefact]:
    """Verified, and built from the installed source. An overlay's hides an underlay's."""
    found: dict[str, Artefact] = {}
    stale = set()
    for artefact in index.artefacts(f"{package.name}/*"):
        record = artefact.record
        if record.firmware != firmware.name or not package.declares(record):
            continue
        if not package.is_source_of(record):
            stale.add(record.name)
        elif found.setdefault(artefact.record_path.name, artefact) is artefact:
            artefact.read()
    if stale := stale - {artefact.record.name for artefact in found.values()}:
        raise AccelError(f"{', '.join(sorted(stale))}: the source has changed since the build. Build again.")
    return list(found.values())


def _warn_of_gaps(package: Package, firmware: Firmware, artefacts: Sequence[Artefact]) -> None:
    kernels = [
        k.name for k in package.kernels.values() if not k.for_firmware(firmware.name, firmware.backend).skip
    ]
    if missing := {*kernels, *package.pipelines} - {artefact.record.name for artefact in artefacts}:
        what = ", ".join(sorted(missing)) if artefacts else package.name
        fix = f"accel-ros build {package.name} --firmware {firmware.name}"
        log.warning(
            "the bundle has no artefacts for %s, which the robot must then compile. See `%s`.", what, fix
        )


def _copy(file: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, path)
