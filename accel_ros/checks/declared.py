"""Which cases a package has, and which versions of a kernel each of them runs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from accel_ros.declarations import cases
from accel_ros.declarations.manifest import KernelDeclaration
from accel_ros.workspace import index
from accel_ros.workspace.package import Package


@dataclass(frozen=True)
class PipelineCase:
    """A declared pipeline on one small image."""

    place: str
    encoding: str
    tolerance: float = 1e-4
    unordered: tuple[str, ...] = ()
    known_race: bool = False


@dataclass(frozen=True)
class Version:
    """One text of a kernel. With no `kernel`, it is whatever the loader gives a node on that device."""

    label: str = ""
    kernel: KernelDeclaration | None = None
    portable: bool = True  # otherwise it is for some firmware alone, and other devices may not compile it


@dataclass(frozen=True)
class Check:
    name: str  # of the kernel or pipeline
    label: str
    case: cases.Case | PipelineCase
    root: Path  # what the file names in the compiler's messages are relative to
    owner: KernelDeclaration | None = None  # the kernel whose argument names the case uses
    versions: tuple[Version, ...] = (Version(),)  # the first is the reference

    def place(self, version: Version) -> str:
        """Where the code is: the line of the entry point, or else of the case."""
        kernel = version.kernel or self.owner
        if kernel is None or not isinstance(self.case, cases.LaunchCase):
            return self.case.place
        text = kernel.file.read_text(errors="replace")
        found = re.search(rf"\bvoid\s+{re.escape(self.case.entry or kernel.entry)}\s*\(", text)
        return f"{kernel.file}:{len(text[: found.end()].splitlines()) if found else 1}"


def checks(package: Package) -> Iterator[Check]:
    for kernel in package.kernels.values():
        if kernel.implements:  # held to the original's cases, as well as its own
            original = index.kernel(kernel.implements)
            owners = [original, kernel]
            versions = (_itself(original), *_alternatives(kernel))
        else:
            original = kernel
            owners = [kernel]
            versions = _versions(kernel)
        listed = [(owner, case) for owner in owners for case in owner.checks]
        for number, (owner, case) in enumerate(listed, 1):
            yield Check(original.name, f"{kernel.name} case {number}", case, original.root, owner, versions)
    for name, pipeline in package.pipelines.items():
        for encoding in pipeline.encodings:
            yield Check(name, f"{name} on {encoding}", PipelineCase(pipeline.place, encoding), package.root)


def unchecked(package: Package) -> list[str]:
    """The kernels that no case runs."""
    return [
        name
        for name, kernel in package.kernels.items()
        if not (kernel.checks or (kernel.implements and index.kernel(kernel.implements).checks))
    ]


def _versions(kernel: KernelDeclaration) -> tuple[Version, ...]:
    """Those of a kernel that implements no other. The first is the reference."""
    itself, *others = _alternatives(kernel)
    for vendors in index.implementations(kernel.name):
        others += _alternatives(vendors)
    if kernel.only:
        return (itself, *others)
    if others:
        return (itself, *others, Version("as installed"))
    return (Version(),)


def _itself(kernel: KernelDeclaration) -> Version:
    return Version(kernel.name, kernel, portable=not kernel.only)


def _alternatives(kernel: KernelDeclaration) -> Iterator[Version]:
    """The kernel, and then each override that changes its text. A vendor's options would suit no other."""
    yield _itself(kernel)
    for override in kernel.overrides:
        if (override.file or override.defines) and not override.skip:
            changed = kernel.overridden(replace(override, options=()))
            yield Version(f"{kernel.name} for {override.firmware}", changed, portable=False)
