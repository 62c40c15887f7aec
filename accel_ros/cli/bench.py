"""`accel-ros bench`"""

import argparse
import json
import logging
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from accel_ros import bench
from accel_ros.bench import own, own_kernel, report
from accel_ros.bench.measure import Result, Session, Skipped
from accel_ros.cli.common import DEADLINE, add_device, add_json, print_json
from accel_ros.cli.explain import add_input, inputs
from accel_ros.declarations import document
from accel_ros.errors import InputError, suggest
from accel_ros.files import write_atomically
from accel_ros.pipeline import Pipeline
from accel_ros.pipeline.tools import prebuild
from accel_ros.runtime import Runtime
from accel_ros.runtime.devices import matching, select


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"{', '.join(bench.SUITES)}; all by default"
    )
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--pipeline", help="time this pipeline instead, fused and unfused, on each device")
    instead.add_argument(
        "--kernel",
        metavar="PACKAGE/NAME",
        help="time this kernel instead, on each device: its `check` cases, or with --input, as a stage",
    )
    add_input(parser)
    parser.add_argument("--range", choices=("values", "pixels"), default="values", help="the stage's option")
    parser.add_argument("--arguments", default="[]", metavar="LIST", help="the stage's, like '[width, 0.5]'")
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help="recorded clouds and images, for some suites"
    )
    parser.add_argument(
        "--seconds", type=float, default=1.0, help="to time each side of a workload (default: 1)"
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="write bench.json and bench.png here"
    )
    add_device(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> None:
    for name in args.suites:
        if name not in bench.SUITES:
            raise InputError(f'unknown suite "{name}"{suggest(name, bench.SUITES)}')
    if args.output:
        args.output.mkdir(parents=True, exist_ok=True)
    outcomes = []
    for outcome in _own(args) if args.pipeline or args.kernel else _built_in(args):
        outcomes.append(outcome)
        if not args.json:
            print(report.line(outcome), flush=True)
    summary = report.summary(select(args.device), outcomes)
    if args.json:
        print_json(summary)
    if args.output:
        write_atomically(args.output / "bench.json", json.dumps(summary, indent=2).encode())
        try:
            report.chart(summary, args.output / "bench.png")
        except ImportError:
            logging.warning("no chart was drawn; that needs `pip install matplotlib`")


def _built_in(args: argparse.Namespace) -> Iterator[Result | Skipped]:
    session = Session(Runtime(args.device, deadline=DEADLINE), args.seconds, args.data)
    for name in args.suites or bench.SUITES:
        try:
            yield from import_module(f"{bench.__name__}.{name}").run(session)
        except ImportError as error:
            yield Skipped(name, f"{error}; install accel_ros with its `bench` extra")


def _own(args: argparse.Namespace) -> Iterator[Result]:
    if args.pipeline:
        pipeline = Pipeline.load(args.pipeline)
    for device in [select(args.device)] if args.device else matching("auto"):
        session = Session(Runtime(device, deadline=DEADLINE), args.seconds)
        if args.pipeline:
            yield from own.fused_and_unfused(session, pipeline, *inputs(args, pipeline))
        elif args.input:
            formats = prebuild.formats("+".join(args.input), len(args.input))
            arguments = document.parse(args.arguments, "--arguments").plain()
            stage = {"op": "kernel", "kernel": args.kernel, "range": args.range, "arguments": arguments}
            yield own_kernel.as_stage(session, stage, formats)
        else:
            yield from own_kernel.cases(session, args.kernel)
