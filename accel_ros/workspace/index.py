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
from itertools import combinations
from pathlib import Path

from accel_ros.declarations import firmware as descriptions
from accel_ros.declarations.firmware import Firmware
from accel_ros.declarations.manifest import KernelDeclaration, PipelineDeclaration
from accel_ros.declarations.record import SUFFIX, Artefact, DamagedError
from accel_ros.errors import AccelError, InputError, suggest
from accel_ros.files import cache_folder
from accel_ros.workspace.package import Declaration, Package, absolute, exports

FORMAT = 1
RESOURCES = Path("share/ament_index/resource_index")
DECLARED = RESOURCES / "accel_ros"
BUILT = RESOURCES / "accel_ros_artefacts"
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


def packages(but: Iterable[str] = ()) -> list[Package]:
    """Every package that declares kernels, pipelines or firmware. A faulty one is reported and left out."""
    places = prefixes()
    names = {"accel_ros"}
    found = []
    for prefix in places:
        names |= {path.name for path in (prefix / DECLARED).glob("[!.]*")}
        others = (path.name for path in (prefix / RESOURCES / "packages").glob("*"))
        names |= {name for name in others if exports(prefix / "share" / name)}
    for name in sorted(names.difference(but)):
        try:
            found.append(installed(name, places))
        except InputError as error:
            log.warning("leaving out the package %s: %s", name, error)
    return [package for package in found if package and (package.manifest_paths or package.firmware_paths)]


def package(name: str) -> Package:
    found = installed(name, prefixes()) if name.replace("-", "_").isidentifier() else None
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
    if among is None:
        among = packages()
    for one in among:
        try:
            if one.may_implement:
                found += [kernel for kernel in one.kernels.values() if kernel.implements == name]
        except InputError as error:
            log.warning("leaving out the package %s: %s", one.name, error)
    for first, second in combinations(found, 2):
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
    if places is None:
        places = prefixes()
    for prefix in places:
        for path in sorted(prefix.glob(f"share/{package}/artefacts/*/{stem}.*{SUFFIX}")):
            try:
                yield Artefact.open(path)
            except DamagedError as error:
                log.warning("%s. Build the package again.", error)


def firmware(sources: Iterable[Package] = ()) -> dict[str, Firmware]:
    """Every firmware. First come those of `sources`, then the installed packages', the deployed and ours."""
    places = dict.fromkeys(folder / descriptions.DEPLOYED for folder in _workspaces())
    deployed = [path.resolve() for folder in places for path in sorted(folder.glob("*/firmware.yaml"))]
    vendors = [one for one in sources if one.name != "accel_ros"]
    vendors += packages(but=["accel_ros", *(one.name for one in vendors)])
    ours = package("accel_ros").firmware_paths
    found: dict[str, Firmware] = {}
    for path in [*(path for one in vendors for path in one.firmware_paths), *deployed, *ours]:
        try:
            description = descriptions.read(path)
            found.setdefault(description.name, description)
        except InputError as error:
            log.warning("leaving out a firmware: %s", error)
    return found


def firmware_named(name: str, known: Mapping[str, Firmware]) -> Firmware:
    if name not in known:
        raise InputError(f'unknown firmware "{name}"{suggest(name, known)}')
    return known[name]


def selected_firmware() -> str | None:
    """`ACCEL_ROS_FIRMWARE`, else what the current folder or a sourced workspace has selected."""
    selections = filter(None, map(descriptions.selected_in, _workspaces()))
    return os.environ.get("ACCEL_ROS_FIRMWARE") or next(selections, None)


def marker(package: Package) -> bytes:
    """The content of the package's `accel_ros` resource."""
    lines = [f"format\t{FORMAT}"]
    lines += [f"manifest\t{one.path.relative_to(one.root)}" for one in package.manifests]
    lines += [f"firmware\t{path.relative_to(package.root)}" for path in package.firmware_paths]
    lines += [f"file\t{path}" for path in package.contents()]
    return "\n".join([*lines, ""]).encode()


def listed(resource: Path, kind: str) -> tuple[Path, ...]:
    """The paths of one kind in a marker, relative to `share/PACKAGE`."""
    text = resource.read_text(errors="replace")
    rows = [line.partition("\t") for line in text.splitlines()]
    if rows[:1] != [("format", "\t", str(FORMAT))] or "\0" in text:  # a power loss may leave zeros
        raise InputError(f"{resource} is damaged, or from a later accel_ros; build {resource.name} again")
    return tuple(Path(path) for key, _, path in rows if key == kind)


def _sourced() -> list[Path]:
    return [absolute(Path(entry)) for entry in os.environ.get("AMENT_PREFIX_PATH", "").split(":") if entry]


def _workspaces() -> list[Path]:
    # A prefix is WORKSPACE/install, WORKSPACE/install/PACKAGE, or an installed bundle.
    return [Path(), *(folder for prefix in _sourced() for folder in (prefix, *prefix.parents[:2]))]


def installed(name: str, places: list[Path]) -> Package | None:
    if name == "accel_ros":  # its kernels are package data, so they always match the code that calls them
        targets = sorted(own_share().glob("firmware/*/firmware.yaml"))
        return Package(
            name, _CODE.parent, tuple(sorted(_CODE.rglob("accel.yaml"))), tuple(targets), own_prefix()
        )
    for prefix in places:
        root = prefix / "share" / name
        resource = prefix / DECLARED / name
        if resource.is_file():
            manifests = [root / path for path in listed(resource, "manifest")]
            targets = [root / path for path in listed(resource, "firmware")]
            return Package(name, root, tuple(manifests), tuple(targets), prefix)
        if (prefix / RESOURCES / "packages" / name).exists():  # perhaps setup.py lists the files itself
            return Package.at(root, prefix) if exports(root) else Package(name, root, prefix=prefix)
    return None


def _owner(name: str, kind: str) -> Package:
    if not isinstance(name, str) or name.count("/") != 1:
        raise InputError(f'a {kind} is named "package/name", not "{name}"')
    return package(name.partition("/")[0])


def _declared(name: str, kind: str, declared: Mapping[str, Declaration]) -> Declaration:
    if name not in declared:
        raise InputError(f'no {kind} "{name}" is installed{suggest(name, declared)}')
    return declared[name]
