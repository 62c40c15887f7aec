"""`accel-ros select`"""

import argparse
import logging
import os
from pathlib import Path

from accel_ros.cli.common import add_json, print_json
from accel_ros.cli.firmware import survey
from accel_ros.declarations import firmware
from accel_ros.workspace import index
from accel_ros.workspace.package import in_source_tree


def add_arguments(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("name", nargs="?", metavar="NAME", help="as `accel-ros firmware` lists it")
    choice.add_argument("--none", action="store_true", help="remove the selection")
    add_json(parser)


def run(args: argparse.Namespace) -> None:
    workspace = Path.cwd()
    if args.none:
        (workspace / firmware.SELECTED).unlink(missing_ok=True)
    else:
        firmware.select(index.firmware_named(args.name, index.firmware(in_source_tree(workspace))), workspace)
    if args.json:
        print_json(survey())
    else:
        print(f"The firmware of the workspace {workspace} is now {args.name or 'unset'}.")
    if os.environ.get("ACCEL_ROS_FIRMWARE"):
        logging.warning("ACCEL_ROS_FIRMWARE is set, and comes before the selection")
