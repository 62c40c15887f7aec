"""Writes down what the C++ library needs to load a package's artefacts, with no YAML parser and no Python.

It is the package's `accel_ros_kernels` resource. For each kernel's artefact it has the record's target and
signatures, the declared entry point, and the checksum of every file that makes the artefact whole and
current. `firmware` has the device selectors of each firmware that was built.
"""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from accel_ros.declarations.record import Artefact
from accel_ros.declarations.sealed import seal
from accel_ros.declarations.source import expand
from accel_ros.files import write_if_changed
from accel_ros.workspace import index
from accel_ros.workspace.package import Package

RESOURCE = index.RESOURCES / "accel_ros_kernels"


def write(package: Package, prefix: Path) -> None:
    """Call it when the artefacts in `prefix` are those of the package's present source."""
    path = prefix / RESOURCE / package.name
    artefacts = list(index.artefacts(f"{package.name}/*", [prefix]))
    if not artefacts:
        path.unlink(missing_ok=True)
        return
    built = {artefact.record.firmware for artefact in artefacts}
    known = index.firmware([package])
    # Our own sources lie among our Python, where the library could not check them. Plans bring our kernels.
    kernels = [one for one in artefacts if not one.record.pipeline and package.name != "accel_ros"]
    content = {
        "package": package.name,
        "firmware": {name: known[name].devices for name in sorted(built & known.keys())},
        "artefacts": [_row(artefact, package, prefix) for artefact in kernels],
    }
    write_if_changed(path, seal(content))


def _row(artefact: Artefact, package: Package, prefix: Path) -> dict[str, Any]:
    record = artefact.record
    kernel = package.kernels[record.name].for_firmware(record.firmware, record.backend)
    source = expand(kernel)
    sources = _checksums([*source.files, *source.absent], kernel.root)
    for manifest in package.manifests:
        sources += _checksums([manifest.path], manifest.root)
    return {
        "name": record.name,
        "implements": kernel.implements,
        "entry": kernel.entry,
        "firmware": record.firmware,
        "firmware_is_ours": (index.own_share() / "firmware" / record.firmware).is_dir(),
        "target": asdict(record.target),
        "entries": [asdict(entry) for entry in record.entries],
        "files": _checksums(artefact.files, prefix),
        "sources": sources,
    }


def _checksums(paths: Iterable[Path], root: Path) -> list[tuple[str, str]]:
    """The checksum is empty for a header that is absent, and would be found first if it were there."""
    rows = []
    for path in dict.fromkeys(paths):
        if path.is_relative_to(root):
            checksum = hashlib.sha256(path.read_bytes()).hexdigest() if os.path.isfile(path) else ""  # noqa: PTH113
            rows.append((str(path.relative_to(root)), checksum))
    return rows
