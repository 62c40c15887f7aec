"""`accel-ros plan`"""

import argparse
from pathlib import Path

from accel_ros.cli.common import add_device
from accel_ros.cli.explain import add_input, inputs
from accel_ros.pipeline import Pipeline
from accel_ros.runtime import Runtime, plan_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pipeline", help="a file, or package/name")
    add_input(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="the plan's file")
    add_device(parser)


def run(args: argparse.Namespace) -> None:
    pipeline = Pipeline.load(args.pipeline)
    formats, cameras = inputs(args, pipeline, typical_lens=False)
    runtime = Runtime(args.device)
    plan_file.write(pipeline.compile(runtime, cameras).plan(*formats), runtime.device, args.output)
