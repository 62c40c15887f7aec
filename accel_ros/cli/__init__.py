"""The `accel-ros` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`."""

import argparse
import logging
import sys
from collections.abc import Sequence
from importlib import import_module

from accel_ros.errors import AccelError, InputError

COMMANDS = {
    "devices": "list the OpenCL and CUDA devices",
    "kernels": "list the kernels of the sourced workspace",
    "firmware": "list the targets, and whether each can be built here",
    "select": "set the workspace's firmware",
    "build": "build installed packages' artefacts without colcon",
    "doctor": "say why a device or toolchain is missing",
    "new": "write a package with a kernel, node, launch file and test",
    "check": "find out-of-bounds access, races and differences between devices",
    "bundle": "pack built firmware for a robot",
    "install": "verify a bundle and switch to it",
    "rollback": "return to the bundle that was installed before",
    "run": "run a pipeline on an image, a folder or a bag",
    "explain": "show how a pipeline is fused and scheduled",
    "plan": "write a pipeline's plan for inputs of one size, as C++ runs it",
    "tune": "measure a pipeline's schedules on this device and keep the best",
    "align": "match a scan to a map with NDT",
    "bench": "measure our speed beside the peers'",
    "top": "show the running nodes",
}


def main(argv: Sequence[str] | None = None, prog: str = "accel-ros") -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog=prog, description="Hardware acceleration for ROS 2.")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    logging.basicConfig(format="%(levelname)s: %(message)s")
    try:
        for name, summary in COMMANDS.items():
            subparser = commands.add_parser(name, help=summary, description=summary)
            if words[:1] == [name]:  # only the chosen command pays for its imports
                command = import_module(f"{__name__}.{name}")
                command.add_arguments(subparser)
        args = parser.parse_args(words)
        return int(command.run(args) or 0)
    except BrokenPipeError:
        sys.stderr.close()
        return 1
    except (AccelError, OSError) as error:
        print(f"{prog}: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print(f"{prog}: interrupted", file=sys.stderr)
        return 130
