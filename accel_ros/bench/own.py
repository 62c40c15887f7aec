"""A user's pipeline on each device, beside its own unfused run."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from accel_ros.bench.measure import Result, Session
from accel_ros.bench.scenes import noise
from accel_ros.errors import AccelError
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import CompiledPipeline, Pipeline


def fused_and_unfused(
    session: Session, pipeline: Pipeline, formats: Sequence[Format], camera: Mapping[str, Calibration]
) -> Iterator[Result]:
    runtime, encodings = session.runtime, [format.encoding for format in formats]
    arrays = [
        noise(format.width, format.height, format.encoding, seed) for seed, format in enumerate(formats)
    ]
    images = [
        runtime.upload(array).as_image(encoding) for array, encoding in zip(arrays, encodings, strict=True)
    ]
    both = fused, unfused = [pipeline.compile(runtime, camera, fuse) for fuse in (True, False)]
    ours, theirs = (each.on_device(*images) for each in both)
    for name in pipeline.outputs:
        if not np.array_equal(ours[name].download(), theirs[name].download(), equal_nan=True):
            raise AccelError(f'fusion changed the output "{name}" on {runtime.device}')

    def resident(each: CompiledPipeline) -> None:
        for result in each.on_device(*images).values():
            result.wait()

    yield session.compare(
        f"on {runtime.device}", partial(resident, fused), "unfused", partial(resident, unfused)
    )
    if not runtime.device.shares_host_memory:
        calls = [partial(each, *arrays, encoding=encodings) for each in both]
        yield session.compare(f"host to host through {runtime.device}", calls[0], "unfused", calls[1])
