"""`accel-ros bundle`"""

import argparse
import tempfile
from pathlib import Path

from accel_ros.declarations.record import SUFFIX
from accel_ros.deployment import bundle, gather, plans
from accel_ros.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("packages", metavar="PACKAGE", nargs="*", help="default: all that are built")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="a .tar.gz file")
    parser.add_argument("--firmware", metavar="NAME", help="default: the selected one")
    plan = "a file from `accel-ros plan`, for C++ under `strict`; repeat it for several"
    parser.add_argument("--plan", type=Path, action="append", default=[], metavar="FILE", help=plan)


def run(args: argparse.Namespace) -> None:
    if args.output.is_dir() or not args.output.parent.is_dir():
        raise InputError(f"{args.output}: the output must be a file in a folder that exists")
    firmware = gather.choose(args.firmware)
    with tempfile.TemporaryDirectory(prefix="accel_ros-bundle-") as folder:
        description = gather.gather(firmware, args.packages, Path(folder))
        for path in args.plan:
            plans.add(path, Path(folder))
        listing = bundle.write(Path(folder), description, args.output)
    count = sum(name.endswith(SUFFIX) for name in listing.files)
    print(f"{args.output}: bundle {listing.id} (firmware {firmware.name}), {count} artefact(s)")
