"""`accel-ros run`"""

import argparse
import signal
from pathlib import Path

from accel_ros.cli.common import DEADLINE, add_camera_info, add_device, add_json, camera_files, print_json
from accel_ros.errors import InputError
from accel_ros.formats import calibration
from accel_ros.formats.bag_names import is_bag
from accel_ros.offline.files import run_on_files, run_on_folders
from accel_ros.offline.job import OfflineJob
from accel_ros.pipeline import Pipeline
from accel_ros.runtime import Runtime


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("pipeline", metavar="PIPELINE", help="a file, or package/name")
    add("inputs", metavar="INPUT", type=Path, nargs="+", help="a bag, or a file or folder for each input")
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        help="a file, or a folder or bag that does not exist yet",
    )
    add_camera_info(parser, default="a bag's own")
    add("--encoding", help="what the first input's files hold, such as bayer_rggb8")
    add("--topic", action="append", default=[], help="a bag's topic to read; repeatable; all by default")
    add_device(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> None:
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, signal.default_int_handler)  # unwind, so that the partial output goes
    pipeline = Pipeline.load(args.pipeline)
    kind = _check(args, pipeline)
    files = camera_files(args.camera_info, pipeline.inputs)
    for name in pipeline.camera_inputs:
        if pipeline.needs_camera and kind != "bag" and name not in files:
            raise InputError(f"{args.pipeline} needs a calibration; give --camera-info {name}=FILE")
    cameras = {name: calibration.read(file) for name, file in files.items()}
    job = OfflineJob(pipeline, Runtime(args.device, deadline=DEADLINE), cameras)
    if kind == "bag":
        from accel_ros.offline.bag import run_on_bag  # only bags need rosbags

        written = run_on_bag(job, args.inputs[0], args.output, args.topic)
    elif kind == "folder":
        written = run_on_folders(job, args.inputs, args.output, args.encoding)
    else:
        written = run_on_files(job, args.inputs, args.output, args.encoding)
    _report(job, written, args.json)
    job.require_no_loss()


def _report(job: OfflineJob, written: list[Path], as_json: bool) -> None:
    device = job.runtime.device
    if as_json:
        counts = {"frames": job.done, "rejected": len(job.rejected), "lost": job.rejected + job.missing}
        print_json({"outputs": written, **counts, "device": device.name})
    else:
        print(f"Wrote {', '.join(map(str, written))}: {job.done} frame{'s' * (job.done > 1)} on {device}")


def _check(args: argparse.Namespace, pipeline: Pipeline) -> str:
    """The kind of the inputs, once the options are known to suit it."""
    kind, *others = {_kind(path) for path in args.inputs}
    if others or len(args.inputs) != (1 if kind == "bag" else len(pipeline.inputs)):
        raise InputError(f"give one bag, or one file or one folder for each of: {', '.join(pipeline.inputs)}")
    if kind == "bag" and args.encoding:
        raise InputError("--encoding is for image files; a bag's messages state their own")
    if kind != "bag" and args.topic:
        raise InputError(f"--topic is for bags, and {args.inputs[0]} is none")
    return kind


def _kind(path: Path) -> str:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.suffix == ".bag" and path.is_file():
        raise InputError(f"{path} is a ROS 1 bag; convert it with rosbags-convert")
    if is_bag(path):
        return "bag"
    return "folder" if path.is_dir() else "file"
