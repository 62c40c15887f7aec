"""Builds a package from its source folder into a prefix. colcon, CMake and setuptools run this."""

import argparse
import logging
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from accel_ros.backends import UnavailableError
from accel_ros.builder import install, listing, stamp
from accel_ros.builder.package import Toolchains, build, report_progress, toolchains
from accel_ros.declarations import firmware
from accel_ros.declarations.source import expand
from accel_ros.errors import AccelError, InputError
from accel_ros.workspace import index
from accel_ros.workspace.package import Package, absolute

log = logging.getLogger("accel_ros.builder")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("--firmware", nargs="*", default=[], help="names, or paths of descriptions")
    parser.add_argument("--manifest", type=Path, help="one that CMake generated")
    parser.add_argument("--stamp", nargs=2, metavar=("FILE", "KEY"), help="records what was read and written")
    for flag in ("--skip", "--force", "--symlink"):
        parser.add_argument(flag, action="store_true")
    report_progress()
    try:
        run(parser.parse_args())
    except (AccelError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def run(args: argparse.Namespace) -> None:
    package = Package.at(args.source)
    args.prefix = absolute(args.prefix)
    if args.manifest:
        package = replace(package, manifest_paths=(*package.manifest_paths, absolute(args.manifest)))
    compiles = (package.kernels or package.pipelines) and not args.skip
    wanted = _toolchains(args.firmware, package) if compiles else {}
    before = stamp.states(_inputs(package, wanted))  # so that an edit during the build is seen by the next
    artefacts = build(package, args.prefix, wanted, force=args.force)
    written = [args.prefix / index.BUILT / package.name, *(path for one in artefacts for path in one.files)]
    written += [args.prefix / "lib" / package.name / name for one in artefacts for name in one.record.aliases]
    written.append(args.prefix / listing.RESOURCE / package.name)
    if package.name != "accel_ros":  # whose sources are package data
        written += install.sources(package, args.prefix, args.symlink)
    if args.stamp:
        modules = [getattr(module, "__file__", None) for module in list(sys.modules.values())]
        code = [Path(path) for path in modules if path and (package.pipelines or "accel_ros" in path)]
        stamp.write(Path(args.stamp[0]), args.stamp[1], before | stamp.states([*code, *written]))


def _inputs(package: Package, wanted: Toolchains) -> Iterator[Path]:
    yield from package.contents().values()
    for one in (*wanted, *package.firmware):
        yield from (*one.contents(), *one.files)
        yield from (path for folder in one.files for path in folder.rglob("*"))
    for kernel in package.kernels.values():
        yield from (path for variant in kernel.variants for path in expand(variant).absent)
        if kernel.implements:
            with suppress(InputError):  # the build reports it
                yield from expand(index.kernel(kernel.implements)).files


def _toolchains(words: list[str], package: Package) -> Toolchains:
    named = words or list(filter(None, [index.selected_firmware()]))
    known = index.firmware([package])
    chosen = [
        firmware.read(absolute(Path(word))) if "/" in word else index.firmware_named(word, known)
        for word in dict.fromkeys(named or ["local"])
    ]
    _warn_of_misspellings(package, [*known.values(), *chosen])
    try:
        return toolchains(chosen)
    except UnavailableError as error:
        if named:
            raise
        log.warning("installing the kernels' source only, because %s", error)
        return {}


def _warn_of_misspellings(package: Package, known: list[firmware.Firmware]) -> None:
    """An unknown name may be that of a vendor who is not installed, so only a near miss is worth a word."""
    names = {name for one in known for name in (one.name, one.backend)}
    for kernel in package.kernels.values():
        for name in {*kernel.only, *(override.firmware for override in kernel.overrides)} - names:
            if near := get_close_matches(name, names, n=1, cutoff=0.8):
                log.warning('%s: unknown firmware "%s" (did you mean "%s"?)', kernel.place, name, near[0])


if __name__ == "__main__":
    sys.exit(main())
