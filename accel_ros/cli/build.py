"""`accel-ros build`"""

import argparse
import os
from pathlib import Path

from accel_ros.builder.package import build, report_progress, toolchains
from accel_ros.errors import InputError, suggest
from accel_ros.workspace import index
from accel_ros.workspace.package import Package


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", help="default: every installed one")
    parser.add_argument("--firmware", nargs="+", metavar="NAME", help="default: the selected one, else local")
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="these kernels and pipelines")
    parser.add_argument("--force", action="store_true", help="build what is up to date too")
    parser.add_argument("--prefix", type=Path, metavar="DIR", help="default: each package's own")


def run(args: argparse.Namespace) -> None:
    packages = [index.package(name) for name in args.packages] or index.packages()
    known = index.firmware()
    names = dict.fromkeys(args.firmware or [index.selected_firmware() or "local"])
    firmware = [index.firmware_named(name, known) for name in names]
    declared = [name for package in packages for name in (*package.kernels, *package.pipelines)]
    only = [name for word in args.only for name in _meant(word, declared)]
    wanted = toolchains(firmware)
    report_progress()
    for package in packages:
        prefix = args.prefix.absolute() if args.prefix else _writable_prefix(package)
        build(package, prefix, wanted, force=args.force, only=only)


def _meant(word: str, declared: list[str]) -> list[str]:
    if found := [name for name in declared if word in (name, name.partition("/")[2])]:
        return found
    raise InputError(f'no kernel or pipeline "{word}" is declared{suggest(word, declared)}')


def _writable_prefix(package: Package) -> Path:
    assert package.prefix
    folders = [index.artefact_folder(package.prefix, package.name), package.prefix / index.BUILT]
    if all(os.access(next(filter(Path.exists, (path, *path.parents))), os.W_OK) for path in folders):
        return package.prefix
    print(f"{package.name}: {package.prefix} is read-only, so its artefacts go to {index.spare_prefix()}")
    return index.spare_prefix()
