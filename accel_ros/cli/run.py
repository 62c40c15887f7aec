"""`accel-ros run`"""

import argparse
import signal
from pathlib import Path

from accel_ros.cli.common import DEADLINE, add_device, add_json, print_json
from accel_ros.errors import InputError
from accel_ros.formats import calibration
from accel_ros.offline.files import run_on_folders, run_on_images
from accel_ros.offline.job import Job
from accel_ros.pipeline import Pipeline
from accel_ros.runtime import Runtime


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("pipeline", metavar="PIPELINE", help="a file, or package/name")
    add("inputs", metavar="INPUT", type=Path, nargs="+", help="a bag, or an image or folder for each input")
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        help="an image, or a folder or bag that does not exist yet",
    )
    add("--camera-info", metavar="FILE", type=Path, help="the calibration; a bag's own by default")
    add("--encoding", help="what the first input's files hold, such as bayer_rggb8")
    add("--topic", action="append", default=[], help="a bag's image topic; repeatable; all by default")
    add_device(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> None:
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, signal.default_int_handler)  # unwind, so that the partial output goes
    pipeline = Pipeline.load(args.pipeline)
    kind = _check(args, pipeline)
    camera = calibration.read(args.camera_info) if args.camera_info else None
    job = Job(pipeline, Runtime(args.device, deadline=DEADLINE), camera)
    if kind == "bag":
        from accel_ros.offline.bag import run_on_bag  # only bags need rosbags

        written = run_on_bag(job, args.inputs[0], args.output, args.topic)
    else:
        run_on_files = run_on_folders if kind == "folder" else run_on_images
        written = run_on_files(job, args.inputs, args.output, args.encoding)
    device = job.runtime.device
    if args.json:
        print_json({"outputs": written, "frames": job.done, "rejected": job.rejected, "device": device.name})
    else:
        print(f"Wrote {', '.join(map(str, written))}: {job.done} frame{'s' * (job.done > 1)} on {device}")
    if job.rejected:
        raise InputError(f"{job.rejected} of {job.rejected + job.done} frames were rejected and left out")


def _check(args: argparse.Namespace, pipeline: Pipeline) -> str:
    """The kind of the inputs, once the options are known to suit it."""
    kind, *others = {_kind(path) for path in args.inputs}
    if others or len(args.inputs) != (1 if kind == "bag" else len(pipeline.inputs)):
        raise InputError(
            f"give one bag, or one image or one folder for each of: {', '.join(pipeline.inputs)}"
        )
    if kind == "bag" and args.encoding:
        raise InputError("--encoding is for image files; a bag's messages state their own")
    if kind != "bag" and args.topic:
        raise InputError(f"--topic is for bags, and {args.inputs[0]} is none")
    if kind != "bag" and pipeline.needs_camera and not args.camera_info:
        raise InputError(f"{args.pipeline} needs a calibration; give --camera-info FILE")
    return kind


def _kind(path: Path) -> str:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.suffix == ".bag" and path.is_file():
        raise InputError(f"{path} is a ROS 1 bag; convert it with rosbags-convert")
    if path.is_dir():
        metadata = path / "metadata.yaml"
        return "bag" if metadata.is_file() and b"rosbag2_bagfile" in metadata.read_bytes() else "folder"
    return "bag" if path.suffix in (".mcap", ".db3") else "image"
