"""`accel-ros install`"""

import argparse
import shlex
from pathlib import Path

from accel_ros.deployment import prefix


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, metavar="FILE")
    parser.add_argument(
        "--prefix", type=Path, required=True, metavar="DIR", help="a folder for bundles alone"
    )
    parser.add_argument(
        "--for-image",
        action="store_true",
        help="DIR is for another machine: do not check the processor or program the board",
    )


def run(args: argparse.Namespace) -> None:
    release = prefix.install(args.bundle, args.prefix, args.for_image)
    print(f"Installed {release}. To use it: source {shlex.quote(str(args.prefix / 'setup.bash'))}")
