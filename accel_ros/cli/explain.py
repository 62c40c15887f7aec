"""`accel-ros explain`"""

import argparse
from dataclasses import asdict
from pathlib import Path

from accel_ros.cli.common import add_device, add_json, print_json
from accel_ros.formats import calibration
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import Pipeline
from accel_ros.pipeline.tools import explain, prebuild
from accel_ros.runtime import Runtime


def add_input(parser: argparse.ArgumentParser) -> None:
    shape = "size and encoding, like 1920x1080:rgb8 (the default); repeat it for several inputs"
    parser.add_argument("--input", action="append", metavar="FORMAT", help=shape)
    parser.add_argument("--camera-info", type=Path, metavar="FILE", help="a typical lens by default")


def inputs(args: argparse.Namespace, pipeline: Pipeline) -> tuple[tuple[Format, ...], Calibration | None]:
    formats = prebuild.formats("+".join(args.input or ["rgb8"]), len(pipeline.inputs))
    if args.camera_info:
        return formats, calibration.read(args.camera_info)
    return formats, prebuild.nominal_camera(formats[0]) if pipeline.needs_camera else None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pipeline", help="a file, or package/name")
    add_input(parser)
    parser.add_argument("--no-fuse", action="store_true", help="plan each stage alone")
    forms = parser.add_mutually_exclusive_group()
    forms.add_argument("--source", action="store_true", help="print the generated OpenCL C")
    forms.add_argument("--dot", action="store_true", help="print the graph for Graphviz's `dot`")
    add_device(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> None:
    pipeline = Pipeline.load(args.pipeline)
    formats, camera = inputs(args, pipeline)
    schedule = pipeline.compile(Runtime(args.device), camera, not args.no_fuse).plan(*formats)
    if args.json:
        print_json(
            {
                "groups": [asdict(group) for group in explain.groups(schedule)],
                "peak_bytes": schedule.peak_bytes,
            }
        )
    elif args.source:
        print(
            "\n".join(
                f"// {launch.name}\n{launch.code.source}" for launch in schedule.launches if launch.code
            )
        )
    else:
        print(explain.dot(schedule) if args.dot else explain.text(schedule))
