"""The folder on a robot that bundles are installed into. One rename switches it from one to another.

PREFIX/releases/N/            an unpacked bundle, whose link `previous` leads to the one that it replaced
PREFIX/current                a link to one of them
PREFIX/share, acceleration    links through `current`, which make PREFIX an ament prefix
PREFIX/.accel_ros_bundles     an empty file, which says that all these are ours
"""

from __future__ import annotations

import fcntl
import logging
import os
import platform
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from accel_ros.declarations import firmware
from accel_ros.declarations.firmware import Firmware
from accel_ros.deployment import bundle
from accel_ros.errors import AccelError, InputError
from accel_ros.files import write_atomically
from accel_ros.workspace import index

_LINKS = ("share", "acceleration")
_SCRIPTS = ("setup.bash", "setup.sh")
_MARK = ".accel_ros_bundles"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Release:
    folder: Path

    @property
    def listing(self) -> bundle.Listing:
        path = self.folder / bundle.LISTING
        return bundle.Listing.parse(path.read_bytes(), path)

    @property
    def firmware(self) -> Firmware:
        return firmware.read(self.folder / self.listing.firmware)

    @property
    def previous(self) -> Release | None:
        return _behind(self.folder / "previous")

    def __str__(self) -> str:
        return f"bundle {self.listing.id} (firmware {self.firmware.name})"


def install(path: Path, prefix: Path, for_image: bool = False) -> Release:
    """With `for_image`, the prefix is for another machine: no check of the processor, and no programming."""
    prefix = prefix.resolve()
    _claim(prefix)
    with _changing(prefix) as old:
        number = 1 + max((int(folder.name) for folder in _releases(prefix)), default=0)
        new = Release(prefix / "releases" / str(number))
        new.folder.mkdir()
        listing = bundle.extract(path, new.folder)
        if not for_image:
            _require_processor(new, path)
        firmware.select(new.firmware, new.folder)
        # The same bundle again repairs it, and must not use up the way back.
        before = old
        if old and _holds(old, listing):
            before = old.previous
        if before:
            (new.folder / "previous").symlink_to(Path("..", before.folder.name))
        _make_prefix(prefix)
        _flush(*new.folder.rglob("*"), new.folder, new.folder.parent, *(prefix / name for name in _SCRIPTS))
        _switch(prefix, new, old, program=not for_image)
    return new


def rollback(prefix: Path) -> Release:
    prefix = prefix.resolve()
    if _behind(prefix / "current") is None or not (prefix / _MARK).is_file():
        raise InputError(f"no bundle is installed in {prefix}")
    with _changing(prefix) as old:
        earlier = old and old.previous
        if earlier is None:
            raise AccelError(f"{prefix} has no earlier bundle to return to")
        if faults := earlier.listing.faults(earlier.folder):
            raise AccelError(
                f"the earlier bundle is damaged: {earlier.folder / faults[0]}. Install it again."
            )
        _switch(prefix, earlier, old, program=True)
    return earlier


def _claim(prefix: Path) -> None:
    """Other tools keep numbered `releases` and a link `current` too, and `_prune` would delete theirs."""
    taken = [name for name in (*_LINKS, *_SCRIPTS, "current", "releases") if os.path.lexists(prefix / name)]
    if taken and not (prefix / _MARK).is_file():  # in this order, for another install may be claiming it
        raise InputError(
            f"{prefix} already holds {taken[0]}, and is not ours. Give bundles a folder of their own."
        )
    prefix.mkdir(parents=True, exist_ok=True)
    (prefix / _MARK).touch()
    (prefix / "releases").mkdir(exist_ok=True)


@contextmanager
def _changing(prefix: Path) -> Iterator[Release | None]:
    """Holds the prefix's lock, gives the current release, and clears away what no link leads to."""
    lock = os.open(prefix / "releases", os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _prune(prefix)  # what a killed install left may be filling the disk
        try:
            yield _behind(prefix / "current")
        except OSError as error:
            raise AccelError(f"cannot change {prefix}: {error.strerror}") from None
        finally:
            _prune(prefix)
    finally:
        os.close(lock)


def _prune(prefix: Path) -> None:
    current = _behind(prefix / "current")
    earlier = current and current.previous
    if earlier:  # before its target goes, for a later release may take that number
        (earlier.folder / "previous").unlink(missing_ok=True)
    for folder in _releases(prefix):
        if Release(folder.resolve()) not in (current, earlier):
            shutil.rmtree(folder, ignore_errors=True)


def _releases(prefix: Path) -> list[Path]:
    """A folder that someone else put there is left alone."""
    return [folder for folder in (prefix / "releases").iterdir() if folder.name.isdecimal()]


def _behind(link: Path) -> Release | None:
    return Release(link.resolve()) if link.is_symlink() and link.is_dir() else None


def _holds(release: Release, listing: bundle.Listing) -> bool:
    try:
        return release.listing == listing
    except (OSError, InputError):
        return False


def _require_processor(release: Release, path: Path) -> None:
    records = [artefact.record for artefact in index.artefacts("*/*", [release.folder])]
    if others := {record.target.machine or platform.machine() for record in records} - {platform.machine()}:
        raise InputError(f"{path} is for another processor: {min(others)}, and this is {platform.machine()}")
    if not any(record.target.fingerprint for record in records):
        return
    from accel_ros.runtime.devices import devices  # starts the drivers

    present = {None, *(device.fingerprint for device in devices())}
    served = {record.name for record in records if record.target.fingerprint in present}
    for record in records:
        if record.name not in served:
            raise InputError(
                f"{path} is for another processor or driver: {record.name} was built for "
                f"{record.target.name} by {record.target.compiler}. "
                f"Found here: {', '.join(map(str, devices())) or 'no OpenCL device'}."
            )


def _make_prefix(prefix: Path) -> None:
    for name in _LINKS:
        if not (prefix / name).is_symlink():
            (prefix / name).symlink_to(Path("current", name))
    script = (
        f'export AMENT_PREFIX_PATH={shlex.quote(str(prefix))}"${{AMENT_PREFIX_PATH:+:$AMENT_PREFIX_PATH}}"\n'
    )
    for name in _SCRIPTS:
        write_atomically(prefix / name, script.encode())


def _switch(prefix: Path, new: Release, old: Release | None, program: bool) -> None:
    """The board is programmed first, so that a bundle which it refuses never becomes current."""
    link = prefix / ".next"
    link.unlink(missing_ok=True)
    link.symlink_to(Path("releases", new.folder.name))
    try:
        if program:
            _program(new.firmware)
    except (AccelError, KeyboardInterrupt):
        link.unlink()
        try:
            if old is not None:
                _program(old.firmware)
        except (AccelError, OSError) as error:
            log.error("the board could not be put back either: %s", error)
        raise
    link.replace(prefix / "current")
    _flush(prefix)


def _program(board: Firmware) -> None:
    if not board.program:
        return
    what = f"`{shlex.join(board.program)}`, which programs the board,"
    try:
        status = subprocess.call(
            board.program,
            stdin=subprocess.DEVNULL,
            cwd=board.path.parent,
            env=board.environ(os.environ),
            timeout=board.timeout,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise AccelError(f"{what} did not run to its end: {error}. The bundle was not switched.") from None
    if status:
        raise AccelError(f"{what} failed with status {status}. The bundle was not switched.")


def _flush(*paths: Path) -> None:
    """A robot may lose power at any time, and the rename must not reach the disk before the files do."""
    for path in paths:
        if not path.is_symlink():
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
