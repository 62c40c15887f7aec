"""Finds installed packages, their artefacts and firmware through the ament index.

PREFIX/share/ament_index/resource_index/accel_ros/PACKAGE             its manifests and firmware
PREFIX/share/ament_index/resource_index/accel_ros_artefacts/PACKAGE   its artefacts, for other languages
PREFIX/share/PACKAGE/...                                              sources, laid out as in the package
PREFIX/share/PACKAGE/artefacts/FIRMWARE/NAME.TARGET.*                 artefacts and records
"""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from accel_ros.errors import AccelError, InputError, suggest
from accel_ros.model import firmware as descriptions
from accel_ros.model.files import cache_folder
from accel_ros.model.firmware import Firmware
from accel_ros.model.manifest import KernelDeclaration, PipelineDeclaration
from accel_ros.model.package import Declaration, Package
from accel_ros.model.record import SUFFIX, Artefact, DamagedError

FORMAT = 1
RESOURCES = Path("share/ament_index/resource_index")
DECLARED, BUILT = RESOURCES / "accel_ros", RESOURCES / "accel_ros_artefacts"
_CODE = Path(__file__).absolute().parents[1]
log = logging.getLogger(__name__)


def own_share() -> Path:
    """Where our firmware, CMake and launch folders are: the checkout, or `share/accel_ros`."""
    checkout = _CODE.resolve().parent
    return checkout if (checkout / "package.xml").is_file() else own_prefix() / "share/accel_ros"


def own_prefix() -> Path:
    candidates = [*_CODE.parents, *_sourced()]
    return next((path for path in candidates if (path / "share/accel_ros/cmake").is_dir()), Path(sys.prefix))


def spare_prefix() -> Path:
    """Takes the artefacts of packages whose own prefix is read-only."""
    return cache_folder() / "prefix"


def prefixes() -> list[Path]:
    """Overlays first."""
    found = [*_sourced(), own_prefix(), Path(sys.prefix)]
    with suppress(AccelError):
        found.append(spare_prefix())
    return list(dict.fromkeys(found))


def packages() -> list[Package]:
    """Every package that declares kernels, pipelines or firmware. A faulty one is reported and left out."""
    places = prefixes()
    folders = [prefix / kind for prefix in places for kind in (DECLARED, RESOURCES / "packages")]
    found = []
    for name in sorted({"accel_ros", *(path.name for folder in folders for path in folder.glob("[!.]*"))}):
        try:
            found.append(_installed(name, places))
        except InputError as error:
            log.warning("leaving out the package %s: %s", name, error)
    return [package for package in found if package and (package.manifest_paths or package.firmware_paths)]


def package(name: str) -> Package:
    found = _installed(name, prefixes()) if name.replace("-", "_").isidentifier() else None
    if found is None:
        known = suggest(name, (package.name for package in packages()))
        raise InputError(f'no package "{name}" is installed{known}. Build it, and source install/setup.bash.')
    return found


def kernel(name: str) -> KernelDeclaration:
    return _declared(name, "kernel", _owner(name, "kernel").kernels)


def pipeline(name: str) -> PipelineDeclaration:
    return _declared(name, "pipeline", _owner(name, "pipeline").pipelines)


def implementations(name: str, among: Iterable[Package] | None = None) -> list[KernelDeclaration]:
    """The vendors' versions of a kernel. Two for one firmware are an error."""
    found: list[KernelDeclaration] = []
    for one in packages() if among is None else among:
        try:
            if any(b"implements" in path.read_bytes() for path in one.manifest_paths):  # spares the parser
                found += [kernel for kernel in one.kernels.values() if kernel.implements == name]
        except (OSError, InputError) as error:
            log.warning("leaving out the package %s: %s", one.name, error)
    for position, first in enumerate(found):
        for second in found[position + 1 :]:
            if shared := sorted(set(first.only) & set(second.only)):
                raise InputError(
                    f"{first.name} ({first.place}) and {second.name} ({second.place}) both implement "
                    f"{name} for the firmware {shared[0]}; remove one"
                )
    return found


def artefact_folder(prefix: Path, package: str) -> Path:
    return prefix / "share" / package / "artefacts"


def artefacts(name: str, places: Iterable[Path] | None = None) -> Iterator[Artefact]:
    """Those of "package/name", where either part may be a glob. A damaged record is reported and left out."""
    package, _, stem = name.partition("/")
    for prefix in prefixes() if places is None else places:
        for path in sorted(prefix.glob(f"share/{package}/artefacts/*/{stem}.*{SUFFIX}")):
            try:
                yield Artefact.open(path)
            except DamagedError as error:
                log.warning("%s. Build the package again.", error)


def firmware() -> dict[str, Firmware]:
    """Every firmware: the installed packages', and then ours."""
    found: dict[str, Firmware] = {}
    for one in sorted(packages(), key=lambda package: package.name == "accel_ros"):
        try:
            for description in one.firmware:
                found.setdefault(description.name, description)
        except InputError as error:
            log.warning("leaving out the firmware of %s: %s", one.name, error)
    return found


def selected_firmware() -> str | None:
    """`ACCEL_ROS_FIRMWARE`, else what the current folder or a sourced workspace has selected."""
    # A prefix is WORKSPACE/install, WORKSPACE/install/PACKAGE, or an installed bundle.
    folders = [Path(), *(folder for prefix in _sourced() for folder in (prefix, *prefix.parents[:2]))]
    selections = filter(None, map(descriptions.selected_in, folders))
    return os.environ.get("ACCEL_ROS_FIRMWARE") or next(selections, None)


def marker(package: Package) -> bytes:
    """The content of the package's `accel_ros` resource."""
    lines = [f"format\t{FORMAT}"]
    lines += [f"manifest\t{one.path.relative_to(one.root)}" for one in package.manifests]
    lines += [f"firmware\t{path.relative_to(package.root)}" for path in package.firmware_paths]
    return "\n".join([*lines, ""]).encode()


def _sourced() -> list[Path]:
    return [Path(entry).absolute() for entry in os.environ.get("AMENT_PREFIX_PATH", "").split(":") if entry]


def _installed(name: str, places: list[Path]) -> Package | None:
    if name == "accel_ros":  # its kernels are package data, so they always match the code that calls them
        targets = sorted(own_share().glob("firmware/*/firmware.yaml"))
        return Package(
            name, _CODE.parent, tuple(sorted(_CODE.rglob("accel.yaml"))), tuple(targets), own_prefix()
        )
    for prefix in places:
        root, resource = prefix / "share" / name, prefix / DECLARED / name
        if resource.is_file():
            rows = [line.partition("\t") for line in resource.read_text(errors="replace").splitlines()]
            if rows[:1] != [("format", "\t", str(FORMAT))]:
                raise InputError(f"{resource} is damaged, or from a later accel_ros; build {name} again")
            manifests = tuple(root / path for kind, _, path in rows if kind == "manifest")
            targets = [root / path for kind, _, path in rows if kind == "firmware"]
            return Package(name, root, manifests, tuple(targets), prefix)
        if (prefix / RESOURCES / "packages" / name).exists():  # perhaps setup.py lists the files itself
            with suppress(OSError):
                if b"<accel_ros" in (root / "package.xml").read_bytes():
                    return Package.at(root, prefix)
            return Package(name, root, prefix=prefix)
    return None


def _owner(name: str, kind: str) -> Package:
    if not isinstance(name, str) or name.count("/") != 1:
        raise InputError(f'a {kind} is named "package/name", not "{name}"')
    return package(name.partition("/")[0])


def _declared(name: str, kind: str, declared: Mapping[str, Declaration]) -> Declaration:
    if name not in declared:
        raise InputError(f'no {kind} "{name}" is installed{suggest(name, declared)}')
    return declared[name]
