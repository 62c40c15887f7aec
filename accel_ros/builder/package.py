"""Builds one package."""

from __future__ import annotations

import logging
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from accel_ros.backends import Job, Target, UnavailableError
from accel_ros.builder import implements, install, jobs, linking, listing, toolchain
from accel_ros.declarations.firmware import Firmware
from accel_ros.declarations.record import SUFFIX, Artefact, DamagedError
from accel_ros.errors import AccelError
from accel_ros.workspace import index
from accel_ros.workspace.package import Package

Toolchains = dict[Firmware, list[Target]]
log = logging.getLogger(__name__)


def toolchains(firmware: Sequence[Firmware]) -> Toolchains:
    """What each firmware can build here. Raises `UnavailableError` if any can build nothing."""
    found = {}
    faults = []
    for one, answer in zip(firmware, toolchain.probe(firmware).values(), strict=True):
        if isinstance(answer, AccelError):
            faults.append(f"the firmware {one.name} cannot be built here: {answer}")
        else:
            found[one] = answer
    if faults:
        raise UnavailableError("\n".join(faults))
    return found


def build(
    package: Package, prefix: Path, wanted: Toolchains, *, force: bool = False, only: Sequence[str] = ()
) -> list[Artefact]:
    """Brings the package's artefacts in `prefix` up to date. Unless all compiles, nothing there changes."""
    folder = index.artefact_folder(prefix, package.name)
    names = [name for name in {**package.kernels, **package.pipelines} if not only or name in only]
    if any(target.holds_one_binary for targets in wanted.values() for target in targets):
        names = list(dict.fromkeys([*package.kernels, *names]))  # no kernel can be linked by itself
    needed = [
        job for one, targets in wanted.items() for job in jobs.for_firmware(package, one, targets, names)
    ]
    needed = linking.grouped(needed)
    old = {artefact.record_path: artefact for artefact in index.artefacts(f"{package.name}/*", [prefix])}
    kept = []
    pending = []
    for job in needed:
        artefact = old.pop(folder / f"{jobs.stem(job)}{SUFFIX}", None)
        if artefact and not force and _is_current(artefact, job):
            implements.check(job, artefact.record.entries, package)  # the original may have changed
            kept.append(artefact)
        else:
            pending.append(job)
    with tempfile.TemporaryDirectory(prefix="accel_ros-") as scratch:
        results = toolchain.compile_all(pending, Path(scratch))
        for job, built in results:
            implements.check(job, built.entries, package)
        kept += [install.artefact(job, built, folder) for job, built in results]
    redone = {(name, one.name) for name in names for one in wanted}
    for artefact in old.values():
        record = artefact.record
        if (record.name, record.firmware) not in redone and package.is_source_of(record):
            kept.append(artefact)
        else:
            log.info("%s: removed the outdated %s artefact", record.name, record.firmware)
    install.remove_all_but(kept, folder)
    install.aliases(kept, prefix, package.name)
    install.register(prefix, package.name)
    listing.write(package, prefix)
    log.info("%s: %d built, %d up to date", package.name, len(pending), len(needed) - len(pending))
    return kept


def report_progress() -> None:
    """Progress goes to standard output, and warnings to standard error, which colcon shows."""
    progress = logging.StreamHandler(sys.stdout)
    warnings = logging.StreamHandler()
    progress.addFilter(lambda record: record.levelno < logging.WARNING)
    warnings.setLevel(logging.WARNING)
    warnings.setFormatter(logging.Formatter("warning: %(message)s"))
    logging.basicConfig(handlers=[progress, warnings], format="%(message)s", force=True)
    logging.getLogger(__package__).setLevel(logging.INFO)


def _is_current(artefact: Artefact, job: Job) -> bool:
    try:
        artefact.read()
    except DamagedError as error:
        log.warning("%s; building it again", error)
        return False
    return artefact.record.inputs == jobs.input_digest(job)
