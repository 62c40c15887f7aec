"""`colcon accel COMMAND`: the `accel-ros` command line."""

import argparse
from typing import Any

from colcon_core.verb import VerbExtensionPoint


class AccelVerb(VerbExtensionPoint):
    """Manage accelerators, firmware and kernels."""

    def add_arguments(self, *, parser: argparse.ArgumentParser) -> None:
        from accel_ros.cli import COMMANDS

        parser.add_argument(
            "accel_command", choices=list(COMMANDS), metavar="COMMAND", help=", ".join(COMMANDS)
        )
        parser.add_argument(
            "accel_arguments", nargs=argparse.REMAINDER, metavar="...", help="see COMMAND --help"
        )

    def main(self, *, context: Any) -> int:
        from accel_ros.cli import main

        return main([context.args.accel_command, *context.args.accel_arguments], prog="colcon accel")
