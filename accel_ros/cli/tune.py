"""`accel-ros tune`"""

import argparse
from dataclasses import asdict

from accel_ros.bench.scenes import noise
from accel_ros.cli.common import DEADLINE, add_device, add_json, print_json
from accel_ros.cli.explain import add_input, inputs
from accel_ros.errors import InputError
from accel_ros.pipeline import Pipeline
from accel_ros.pipeline.tools import explain, tuner
from accel_ros.runtime import Runtime


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pipeline", help="a file, or package/name")
    add_input(parser)
    add_device(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> None:
    pipeline = Pipeline.load(args.pipeline)
    runtime = Runtime(args.device, deadline=DEADLINE)
    formats, camera = inputs(args, pipeline)
    if set(pipeline.input_types.values()) != {"image"}:
        raise InputError("only image stages have schedules to tune, so every input must be an image")
    compiled = pipeline.compile(runtime, camera)
    images = [runtime.upload(noise(f.width, f.height, f.encoding)).as_image(f.encoding) for f in formats]
    trials = []
    for trial in tuner.tune(compiled, images):
        trials.append(asdict(trial))
        if not args.json:
            print(f"{trial.group}: {trial.summary}: {trial.speedup:.2f}x{', kept' * trial.kept}", flush=True)
    tuned = compiled.plan(*formats)
    if args.json:
        print_json({"trials": trials, "groups": [asdict(group) for group in explain.groups(tuned)]})
    else:
        print(f"\nStored for this device and size:\n{explain.text(tuned)}")
