"""Writes a package's sources, artefacts and index entries into a prefix, each file atomically."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from accel_ros.backends import Built, Job
from accel_ros.builder import jobs
from accel_ros.declarations.record import SUFFIX, Artefact, Record
from accel_ros.errors import InputError
from accel_ros.files import write_atomically, write_if_changed
from accel_ros.workspace import index
from accel_ros.workspace.package import Package


def sources(package: Package, prefix: Path, symlink: bool = False) -> list[Path]:
    """Installs manifests, sources and firmware, and removes those of an earlier build. Returns the files."""
    share = prefix / "share" / package.name
    resource = prefix / index.DECLARED / package.name
    contents = package.contents()
    with suppress(OSError, InputError):
        for old in set(index.listed(resource, "file")) - set(contents):
            # A leftover header could hide the right one. But through a linked folder, it is the source.
            if (share / old).parent.resolve().is_relative_to(share.parent.resolve() / share.name):
                (share / old).unlink(missing_ok=True)
    for relative, original in contents.items():
        _place(original.resolve(), share / relative, symlink)
    if contents:
        write_if_changed(resource, index.marker(package))
    else:
        resource.unlink(missing_ok=True)
    return [resource, *(share / relative for relative in contents)]


def artefact(job: Job, built: Built, folder: Path) -> Artefact:
    stem = folder / jobs.stem(job)
    names = {built.file: stem.name + built.file.suffix}
    names |= {path: f"{stem.name}/{path.relative_to(built.file.parent)}" for path in built.extras}
    checksums = {}
    for path, name in names.items():
        data = path.read_bytes()
        write_atomically(stem.parent / name, data)
        shutil.copymode(path, stem.parent / name)
        checksums[name] = hashlib.sha256(data).hexdigest()
    record = Record(
        name=job.name,
        firmware=job.firmware.name,
        backend=job.firmware.backend,
        target=job.target,
        file=names[built.file],
        sha256=checksums.pop(names[built.file]),
        source=jobs.source_digest(job),
        inputs=jobs.input_digest(job),
        entries=built.entries,
        extras=checksums,
        pipeline=job.pipeline,
        aliases={alias: names[path] for alias, path in built.aliases.items()},
    )
    record_path = Path(f"{stem}{SUFFIX}")
    write_atomically(record_path, record.to_bytes())
    return Artefact(record_path, record)


def remove_all_but(kept: Collection[Artefact], folder: Path) -> None:
    wanted = {path for artefact in kept for path in artefact.files}
    for path in [*sorted(folder.rglob("*"), reverse=True), folder]:
        if path.is_dir():
            with suppress(OSError):  # it is not empty
                path.rmdir()
        elif path not in wanted and not path.name.startswith("."):  # another build may be writing those
            path.unlink(missing_ok=True)


def aliases(artefacts: Collection[Artefact], prefix: Path, package: str) -> None:
    """Links the names that the records ask for in lib/PACKAGE, and removes an earlier build's other links."""
    folder = prefix / "lib" / package
    wanted = {
        folder / alias: Path(os.path.relpath(artefact.record_path.parent / name, folder))
        for artefact in artefacts
        for alias, name in artefact.record.aliases.items()
    }
    ours = os.path.relpath(index.artefact_folder(prefix, package), folder)
    for path in folder.glob("*"):
        if path.is_symlink() and path.readlink().is_relative_to(ours) and path.readlink() != wanted.get(path):
            path.unlink()
    for path, target in wanted.items():
        if not os.path.lexists(path):  # a file of the package's own stays
            folder.mkdir(parents=True, exist_ok=True)
            path.symlink_to(target)


def register(prefix: Path, package: str) -> Path:
    """Lists the artefacts in the index, for programs in other languages."""
    rows = []
    for one in index.artefacts(f"{package}/*", [prefix]):
        record = one.record
        target = one.record.target
        cells = (record.name, record.firmware, target.kind, ",".join(target.devices), record.sha256)
        rows.append("\t".join([*cells, str(one.path.relative_to(prefix))]) + "\n")
    resource = prefix / index.BUILT / package
    if rows:
        write_if_changed(resource, "".join([f"format\t{index.FORMAT}\n", *rows]).encode())
    else:
        resource.unlink(missing_ok=True)
    return resource


def _place(original: Path, path: Path, symlink: bool) -> None:
    if path.parent.resolve() / path.name == original:  # the package linked the whole folder itself
        return
    if not symlink:
        write_if_changed(path, original.read_bytes())
        path.chmod(original.stat().st_mode | 0o200)
    elif path.resolve() != original:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(original)
