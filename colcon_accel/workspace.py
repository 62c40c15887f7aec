"""Looks over the workspace before anything is built: which packages are ours, and for which firmware."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from colcon_core.package_augmentation import PackageAugmentationExtensionPoint
from colcon_core.package_descriptor import PackageDescriptor
from colcon_core.package_selection import PackageSelectionExtensionPoint

from accel_ros.builder.release import HANDLED
from accel_ros.errors import AccelError, InputError

if TYPE_CHECKING:
    from accel_ros.declarations.firmware import Firmware

TYPE = "accel_ros"


@dataclass(frozen=True)
class Adopted:
    """What our tasks need to know of a package whose type we have changed to ours."""

    type: str  # its own
    firmware: dict[str, Firmware]  # all that the workspace knows

    @property
    def is_cmake(self) -> bool:
        return "cmake" in self.type


class Arguments(PackageSelectionExtensionPoint):
    """colcon shows a verb's arguments to selection extensions just before it augments the packages."""

    latest = Namespace()

    def check_parameters(self, *, args: Namespace, pkg_names: object) -> None:
        Arguments.latest = args

    def select_packages(self, *, args: Namespace, decorators: object) -> None:
        pass


class Adoption(PackageAugmentationExtensionPoint):
    """Hands the packages that use accel_ros to our build and test tasks, which wrap their own."""

    PRIORITY = 0  # after the extensions that go by a package's type

    def augment_packages(self, descs: Collection[PackageDescriptor], **_: Any) -> None:
        args = Arguments.latest
        verb = getattr(args, "verb_name", None)
        if verb not in ("build", "test"):
            return
        names = _names_for_us(descs)
        ours = [desc for desc in descs if _mentions(desc, names)]
        try:
            known = _prepare(args, ours, descs) if ours and verb == "build" else {}
        except AccelError as error:
            sys.exit(f"accel_ros: {error}")  # colcon would log any other exception, and build without us
        for desc in ours:
            desc.metadata[TYPE] = Adopted(desc.type, known)
            desc.type = TYPE


def named_firmware(args: Namespace, known: dict[str, Firmware]) -> list[Firmware]:
    """The firmware that the command line or the selection asks for; none means `local`, if possible."""
    from accel_ros.workspace import index

    names = getattr(args, "accel_firmware", None) or filter(None, [index.selected_firmware()])
    return [index.firmware_named(name, known) for name in dict.fromkeys(names)]


def has_ament_vitis(packages: Collection[str]) -> bool:
    """Whether REP-2008's own package is among these, or is sourced. Where it is not, we stand in for it."""
    prefixes = filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep))
    return "ament_vitis" in packages or any(Path(one, "share/ament_vitis").is_dir() for one in prefixes)


def _names_for_us(descs: Collection[PackageDescriptor]) -> list[bytes]:
    if has_ament_vitis([desc.name for desc in descs]):
        return [b"accel_ros"]
    return [b"accel_ros", b"ament_vitis"]


def _mentions(desc: PackageDescriptor, names: list[bytes]) -> bool:
    if not desc.type.startswith("ros."):
        return False
    with suppress(OSError):
        text = (desc.path / "package.xml").read_bytes()
        return any(name in text for name in names)
    return False


def _prepare(
    args: Namespace, ours: list[PackageDescriptor], descs: Collection[PackageDescriptor]
) -> dict[str, Firmware]:
    from accel_ros.workspace import index
    from accel_ros.workspace.package import Package

    os.environ[HANDLED] = "1"
    packages = []
    claimed: set[str] = set()
    for desc in ours:
        with suppress(InputError):  # a faulty package fails in its own job, which stops only its dependants
            package = Package.at(Path(desc.path))
            packages.append(package)
            if package.may_implement:
                claimed |= {kernel.implements for kernel in package.kernels.values() if kernel.implements}
    for name in claimed:
        index.implementations(name, packages)  # no job sees its siblings, so a conflict is found here
    known = index.firmware(packages)
    wanted = named_firmware(args, known)
    by_name = {desc.name: desc for desc in descs}
    for package in packages:
        if package.name != "accel_ros" and any(one.path in package.firmware_paths for one in wanted):
            _build_first(package.name, ours, by_name)
    toolchains = {one.toolchain: one.name for one in wanted if one.toolchain}
    if len(toolchains) > 1:
        raise InputError(
            f"{' and '.join(toolchains.values())} have different CMake toolchains; build them apart"
        )
    for toolchain in toolchains:
        args.cmake_args = [f"-DCMAKE_TOOLCHAIN_FILE={toolchain}", *(getattr(args, "cmake_args", None) or [])]
    return known


def _build_first(vendor: str, ours: list[PackageDescriptor], by_name: dict[str, PackageDescriptor]) -> None:
    """Makes our packages wait for a firmware's package, save those that it waits for itself."""
    earlier = [vendor]
    for name in earlier:
        needs = by_name[name].get_dependencies()
        earlier += [need for need in needs if need in by_name and need not in earlier]
    for desc in ours:
        if desc.name not in earlier and desc.name != "accel_ros":
            desc.dependencies["build"].add(vendor)
