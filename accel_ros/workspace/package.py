"""A ROS package, as source or installed: the manifests and firmware that it exports."""

from __future__ import annotations

import glob
import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar
from xml.etree import ElementTree

from accel_ros.declarations import document, firmware, manifest
from accel_ros.declarations.firmware import Firmware
from accel_ros.declarations.manifest import KernelDeclaration, Manifest, PipelineDeclaration
from accel_ros.declarations.record import Record
from accel_ros.declarations.source import digest, expand
from accel_ros.errors import InputError, suggest

GENERATED = "accel_cmake.yaml"  # the manifest that acceleration_kernel() writes
SEARCH_DEPTH = 3
Declaration = TypeVar("Declaration", KernelDeclaration, PipelineDeclaration)


@dataclass(frozen=True)
class Package:
    """Its files are read on first use, so a fault in one package troubles only those who use it."""

    name: str
    root: Path
    manifest_paths: tuple[Path, ...] = ()
    firmware_paths: tuple[Path, ...] = ()
    prefix: Path | None = None  # where it is installed

    @classmethod
    def at(cls, root: Path, prefix: Path | None = None) -> Package:
        """From the `<accel_ros manifest="..." firmware="..."/>` exports in `root`/package.xml."""
        root = absolute(root)
        path = root / "package.xml"
        try:
            tree = ElementTree.parse(path)
        except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
            raise InputError(f"{path}: cannot read it: {error}") from None
        advice = "; setup.py must install it, and the kernels' files, there" if prefix else ""
        found: dict[str, list[Path]] = {"manifest": [], "firmware": []}
        for export in tree.iterfind("export/accel_ros"):
            for key, pattern in export.items() or [("", "")]:
                if key not in found:
                    raise InputError(f'{path}: <accel_ros> has no attribute "{key}"{suggest(key, found)}')
                names = sorted(glob.glob(pattern, root_dir=root, recursive=True))  # noqa: PTH207 (takes `..`)
                files = [absolute(root / name) for name in names]
                if not files or not all(file.is_relative_to(root) for file in files):
                    raise InputError(f'{path}: {key}="{pattern}" names no file in {root}{advice}')
                found[key] += [file for file in files if file not in found[key]]
        name = (tree.findtext("name") or "").strip()
        return cls(name, root, tuple(found["manifest"]), tuple(found["firmware"]), prefix)

    @cached_property
    def manifests(self) -> tuple[Manifest, ...]:
        # One that CMake generated lies outside the package, with links to the sources beside it.
        return tuple(
            manifest.read(path, self.name, self.root if path.name != GENERATED else path.parent)
            for path in self.manifest_paths
        )

    @cached_property
    def kernels(self) -> dict[str, KernelDeclaration]:
        return _by_name(kernel for manifest in self.manifests for kernel in manifest.kernels)

    @cached_property
    def pipelines(self) -> dict[str, PipelineDeclaration]:
        return _by_name(pipeline for manifest in self.manifests for pipeline in manifest.pipelines)

    @cached_property
    def firmware(self) -> tuple[Firmware, ...]:
        return tuple(map(firmware.read, self.firmware_paths))

    @property
    def may_implement(self) -> bool:
        """False if no kernel has `implements`. It is asked of every package, so it spares the parser."""
        return any("implements" in document.read_text(path) for path in self.manifest_paths)

    def declares(self, record: Record) -> bool:
        return record.name in (self.pipelines if record.pipeline else self.kernels)

    def is_source_of(self, record: Record) -> bool:
        """Whether the artefact was built from a kernel or pipeline of this package as that is now."""
        if not self.declares(record):
            return False
        if record.pipeline:
            return record.pipeline == digest(self.pipelines[record.name].content)
        return record.matches(self.kernels[record.name])

    def contents(self) -> dict[Path, Path]:
        """Every file that an installation needs, by its path under `share/PACKAGE`."""
        found = {path.relative_to(self.root): path for one in self.firmware for path in one.contents()}
        for one in self.manifests:
            paths = [one.path]
            for pipeline in one.pipelines:
                paths += [pipeline.file, *pipeline.named_files(one.root)]
            for kernel in one.kernels:
                for variant in kernel.variants:
                    settings = (Path(value) for _, value in variant.settings)
                    paths += [*expand(variant).files, *(p for p in settings if p.is_relative_to(one.root))]
            found |= {path.relative_to(one.root): path for path in paths}
        return found


def in_source_tree(workspace: Path) -> Iterator[Package]:
    """The packages under `workspace` that export something of ours, found as colcon finds them.

    It may be a home folder or `/`, so only its `src` is searched to any depth.
    """
    seen = set()
    for folder, inner, files in os.walk(workspace, followlinks=True):
        path = Path(folder)
        ignored = path.resolve() in seen or {"COLCON_IGNORE", "AMENT_IGNORE", "pyvenv.cfg"} & set(files)
        seen.add(path.resolve())
        parts = path.relative_to(workspace).parts
        is_last = ignored or "package.xml" in files or (len(parts) >= SEARCH_DEPTH and parts[0] != "src")
        if is_last:
            inner.clear()
        else:
            inner[:] = sorted(name for name in inner if name[0] != ".")
        if not ignored and exports(path):
            try:
                yield Package.at(path)
            except InputError as error:
                logging.getLogger(__name__).warning("leaving out a package: %s", error)


def absolute(path: Path) -> Path:
    """Without `..`, but with its links: a symlink installation is made of them."""
    return Path(os.path.normpath(path.absolute()))


def exports(root: Path) -> bool:
    """A quick look for our tag in package.xml."""
    try:
        return b"<accel_ros" in (root / "package.xml").read_bytes()
    except OSError:
        return False


def _by_name(declarations: Iterable[Declaration]) -> dict[str, Declaration]:
    found: dict[str, Declaration] = {}
    for one in declarations:
        if found.setdefault(one.name, one) is not one:
            raise InputError(
                f'{one.place}: "{one.name}" is declared twice (first at {found[one.name].place})'
            )
    return found
