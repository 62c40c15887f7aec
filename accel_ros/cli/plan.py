"""`accel-ros plan`"""

import argparse
import json
from pathlib import Path
from typing import Any

from accel_ros.cli.common import add_device, camera_files
from accel_ros.cli.explain import add_input, inputs
from accel_ros.declarations import document
from accel_ros.declarations.sealed import seal
from accel_ros.errors import InputError
from accel_ros.files import cache_folder, write_atomically
from accel_ros.formats import calibration
from accel_ros.pipeline.tools import prebuild
from accel_ros.planning import camera_info, requests
from accel_ros.runtime import Runtime, plan_file, program_cache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument(
        "pipeline", nargs="?", help="a file, package/name, or a component such as accel_ros::RectifyNode"
    )
    what.add_argument("--request", type=json.loads, help=argparse.SUPPRESS)  # from the C++ library
    add_input(parser)
    change = "an option, as STAGE.OPTION=VALUE, or a component's parameter; repeat it for several"
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help=change)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="the plan's file")
    add_device(parser)


def run(args: argparse.Namespace) -> None:
    if args.request is None:
        _refuse_to_overwrite(args.output)
        write_atomically(args.output, seal(_plan(args)))
    else:
        program_cache.trim(_cache())
        write_atomically(args.output, seal(requests.answer(args.request)))


def _refuse_to_overwrite(output: Path) -> None:
    """A slip could name the pipeline, a calibration or a model, so only an earlier plan is replaced."""
    if output.is_dir() or (output.is_file() and output.stat().st_size and not plan_file.is_plan(output)):
        raise InputError(f"{output} exists and is no plan; choose another output")


def _plan(args: argparse.Namespace) -> dict[str, Any]:
    subject = requests.Subject.named(args.pipeline)
    if subject.pipeline is None:
        names: tuple[str, ...] = ("image",)
        formats = prebuild.formats((args.input or ["rgb8"])[-1], 1)
        files = camera_files(args.camera_info or (), names)
        cameras = {name: calibration.read(file) for name, file in files.items()}
    else:
        names = subject.pipeline.inputs
        formats, cameras = inputs(args, subject.pipeline, typical_lens=False)
    infos = [camera_info.of(cameras[name]) if name in cameras else None for name in names]
    changes = dict(map(_change, args.set))
    return requests.planned(subject, formats, infos, changes, Runtime(args.device))


def _change(word: str) -> tuple[str, Any]:
    name, equals, value = word.partition("=")
    if not (equals and value):
        raise InputError(f'--set takes NAME=VALUE, not "{word}"')
    return name, document.parse(value, "--set").plain(switches=True)


def _cache() -> Path:
    """Where the library has its answers written."""
    folder = cache_folder() / "plans"
    folder.mkdir(exist_ok=True)
    return folder
