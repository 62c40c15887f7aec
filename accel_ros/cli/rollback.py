"""`accel-ros rollback`"""

import argparse
from pathlib import Path

from accel_ros.deployment import prefix


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--prefix", type=Path, required=True, metavar="DIR", help="as given to `install`")


def run(args: argparse.Namespace) -> None:
    print(f"Returned to {prefix.rollback(args.prefix)}. Restart the nodes that use it.")
