"""A user's declared kernel: on its `check` cases, or as a stage on frames of a given size."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from accel_ros.bench.measure import Result, Session, Timing
from accel_ros.bench.scenes import noise
from accel_ros.checks import case_values
from accel_ros.declarations.cases import LaunchCase
from accel_ros.errors import InputError
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import CompiledPipeline, Pipeline
from accel_ros.runtime import DeviceArray, DeviceImage, Kernel
from accel_ros.workspace import index

YARDSTICK = {"op": "box", "size": 5}


def cases(session: Session, name: str) -> Iterator[Result]:
    """Each is one launch with its wait."""
    launches = [case for case in index.kernel(name).checks if isinstance(case, LaunchCase)]
    if not launches:
        raise InputError(
            f"{name} has no `check` case with `arguments`. Add one, or pass --input for a stage."
        )
    for case in launches:
        timing = _timed(session, session.runtime.kernel(name, case.entry), case)
        yield Result(f"{name} on {session.runtime.device}", timing, note=f"the case at {case.place}")


def as_stage(session: Session, stage: Mapping[str, Any], formats: Sequence[Format]) -> Result:
    """A time alone does not tell a slow kernel from a slow device, so a built-in stage runs beside it."""
    runtime = session.runtime
    images = [
        runtime.upload(noise(format.width, format.height, format.encoding, seed)).as_image(format.encoding)
        for seed, format in enumerate(formats)
    ]
    inputs = [f"input{number}" for number in range(len(images))]
    own = Pipeline.of([{**stage, "from": inputs}], inputs=inputs).compile(runtime)
    yardstick = Pipeline.of([YARDSTICK]).compile(runtime)
    workload = f"{stage['kernel']} on {runtime.device}"
    peer = partial(_frame, yardstick, images[:1])
    return session.compare(workload, partial(_frame, own, images), "the built-in 5x5 box", peer)


def _timed(session: Session, kernel: Kernel, case: LaunchCase) -> Timing:
    """Each launch gets fresh arrays, since a counter that went on counting could lead out of bounds."""
    runtime = session.runtime
    originals = case_values.arguments(runtime, case, kernel.name, kernel.entry.arguments).values()
    seconds: list[float] = []
    end = time.perf_counter() + session.seconds
    while len(seconds) < 2 or time.perf_counter() < end:
        values = [value.copy() if isinstance(value, DeviceArray) else value for value in originals]
        launch = kernel.bound(*values, global_size=case.global_size or 1, local_size=case.local_size)
        runtime.finish()
        start = time.perf_counter()
        launch()
        runtime.finish()
        seconds.append(time.perf_counter() - start)
    return Timing.of(seconds[1:])  # the first warms up


def _frame(pipeline: CompiledPipeline, images: Sequence[DeviceImage]) -> None:
    for result in pipeline.on_device(*images).values():
        result.wait()
