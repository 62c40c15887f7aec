"""A user's declared kernel: on its `check` cases, or as a stage on frames of a given size."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from accel_ros.bench.measure import Result, Session
from accel_ros.bench.scenes import noise
from accel_ros.checks import case_values
from accel_ros.declarations.cases import Launch
from accel_ros.errors import InputError
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import CompiledPipeline, Pipeline
from accel_ros.runtime import DeviceImage
from accel_ros.workspace import index

YARDSTICK = {"op": "box", "size": 5}


def cases(session: Session, name: str) -> Iterator[Result]:
    """One launch with its wait. The arrays are made once, so a kernel may see its own last results."""
    launches = [case for case in index.kernel(name).checks if isinstance(case, Launch)]
    if not launches:
        raise InputError(
            f"{name} has no `check` case with `arguments`. Add one, or pass --input for a stage."
        )
    runtime = session.runtime
    for case in launches:
        kernel = runtime.kernel(name, case.entry)
        values = case_values.arguments(runtime, case, name, kernel.entry.arguments)
        queue = kernel.bound(*values.values(), global_size=case.global_size or 1, local_size=case.local_size)

        def launch(queue: Any = queue) -> None:
            queue()
            runtime.finish()

        (timing,) = session.time(launch)
        yield Result(f"{name} on {runtime.device}", timing, note=f"the case at {case.place}")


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


def _frame(pipeline: CompiledPipeline, images: Sequence[DeviceImage]) -> None:
    for result in pipeline.on_device(*images).values():
        result.wait()
