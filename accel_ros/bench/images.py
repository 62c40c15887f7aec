"""How the image suites time a pipeline: beside OpenCV on a CPU, and with its data on the device otherwise."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from accel_ros.bench.measure import Result, Session, check
from accel_ros.bench.npp import Npp
from accel_ros.bench.scenes import tolerance
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import CompiledPipeline, Pipeline
from accel_ros.pipeline.tools.prebuild import nominal_camera

QUEUED = 20
Stages = Sequence[Mapping[str, Any]]


def compiled(
    session: Session,
    stages: Stages,
    image: np.ndarray,
    fuse: bool = True,
    inputs: Sequence[str] | None = None,
) -> CompiledPipeline:
    pipeline = Pipeline.of(stages, inputs=inputs)
    camera = nominal_camera(Format.of(image.shape, image.dtype)) if pipeline.needs_camera else None
    return pipeline.compile(session.runtime, camera, fuse)


def beside_opencv(
    session: Session,
    workload: str,
    stages: Stages,
    images: Sequence[np.ndarray],
    encoding: str | Sequence[str],
    peer: Callable[[np.ndarray | None], np.ndarray],
    target: float,
    levels: float | None = None,
) -> Result:
    """Array in, array out. `peer(out)` writes into an array of its own, with as many threads as we have."""
    cv2.setNumThreads(session.runtime.device.compute_units)
    ours = compiled(session, stages, images[0], inputs=["a", "b"][: len(images)])
    out = peer(None)
    check(workload, ours(*images, encoding=encoding), out, tolerance(out) if levels is None else levels)
    return session.compare(
        workload, lambda: ours(*images, encoding=encoding), "OpenCV", lambda: peer(out), target
    )


def on_device(
    pipeline: CompiledPipeline, image: np.ndarray, encoding: str, frames: int = 1
) -> Callable[[], None]:
    """Runs the pipeline on an image that is already there, and waits for it."""
    resident = pipeline.runtime.upload(image).as_image(encoding)

    def work() -> None:
        for _ in range(frames - 1):
            pipeline.on_device(resident)
        for result in pipeline.on_device(resident).values():
            result.wait()

    return work


def beside_npp(
    session: Session,
    workload: str,
    ours: CompiledPipeline,
    image: np.ndarray,
    npp: Npp,
    peer: Sequence[Callable[[], None]],
    target: float,
) -> Iterator[Result]:
    """One frame and its wait. Then a queue of frames, in which launching overlaps the kernels."""
    yield session.compare(workload, on_device(ours, image, "rgb8"), "NPP", npp.waited(*peer), target)
    queued = on_device(ours, image, "rgb8", QUEUED)
    yield session.compare(f"{workload}, {QUEUED} frames queued", queued, "NPP", npp.waited(*[*peer] * QUEUED))


def fixed_point_maps(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    camera = nominal_camera(Format.of(image.shape, image.dtype))
    k, p = np.reshape(camera.k, (3, 3)), np.reshape(camera.p, (3, 4))
    return cv2.initUndistortRectifyMap(k, np.array(camera.d), None, p, image.shape[1::-1], cv2.CV_16SC2)
