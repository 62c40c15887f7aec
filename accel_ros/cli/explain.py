"""`accel-ros explain`"""

import argparse
from dataclasses import asdict
from pathlib import Path

from accel_ros.cli.common import add_camera_info, add_device, add_json, camera_files, print_json
from accel_ros.formats import calibration
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import Pipeline
from accel_ros.pipeline.tools import explain, prebuild
from accel_ros.runtime import Runtime, plan_file
from accel_ros.runtime.plan import Plan


def add_input(parser: argparse.ArgumentParser) -> None:
    shape = "like 1920x1080:rgb8 (the default) or 100000:xyz; repeat it for several inputs"
    parser.add_argument("--input", action="append", metavar="FORMAT", help=shape)
    add_camera_info(parser)


def inputs(
    args: argparse.Namespace, pipeline: Pipeline, typical_lens: bool = True
) -> tuple[tuple[Format, ...], dict[str, Calibration]]:
    """With `typical_lens`, an input that needs a calibration and is given none gets a plausible one."""
    texts = args.input or [prebuild.DEFAULT_FORMATS[type] for type in pipeline.input_types.values()]
    formats = prebuild.formats("+".join(texts), len(pipeline.inputs))
    cameras = prebuild.nominal_cameras(pipeline, formats) if typical_lens else {}
    for name, file in camera_files(args.camera_info, pipeline.inputs).items():
        cameras[name] = calibration.read(file)
    return formats, cameras


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pipeline", help="a pipeline's file, package/name, or a plan's file")
    add_input(parser)
    parser.add_argument("--no-fuse", action="store_true", help="plan each stage alone")
    forms = parser.add_mutually_exclusive_group()
    forms.add_argument("--source", action="store_true", help="print the generated OpenCL C")
    forms.add_argument("--dot", action="store_true", help="print the graph for Graphviz's `dot`")
    add_device(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> None:
    plan = _plan(args)
    if args.json:
        print_json(
            {"groups": [asdict(group) for group in explain.groups(plan)], "peak_bytes": plan.peak_bytes}
        )
    elif args.source:
        print(explain.source(plan))
    elif args.dot:
        print(explain.dot(plan))
    else:
        print(explain.text(plan))


def _plan(args: argparse.Namespace) -> Plan:
    path = Path(args.pipeline)
    if path.is_file() and plan_file.is_plan(path):
        return plan_file.read(path)
    pipeline = Pipeline.load(args.pipeline)
    formats, cameras = inputs(args, pipeline)
    return pipeline.compile(Runtime(args.device), cameras, not args.no_fuse).plan(*formats)
