"""Chains of stages beside OpenCV, NPP and our own unfused run."""

from collections.abc import Callable, Iterator
from functools import partial

import cv2
import numpy as np

from accel_ros.bench.images import Stages, beside_npp, beside_opencv, compiled, fixed_point_maps, on_device
from accel_ros.bench.measure import Result, Session, Skipped, check
from accel_ros.bench.npp import Npp
from accel_ros.bench.scenes import general_kernel, noise, tolerance
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline.tools.prebuild import nominal_camera

CHAIN: Stages = [
    {"op": "rectify"},
    {"op": "gaussian", "size": 5, "sigma": 1.1},
    {"op": "resize", "scale": 0.5},
]


def run(session: Session) -> Iterator[Result | Skipped]:
    if session.runtime.device.type == "cpu":
        image = noise(1920, 1080, "rgb8")
        yield beside_opencv(
            session,
            "rectify, Gaussian 5x5, half resize, 1080p rgb8",
            CHAIN,
            [image],
            "rgb8",
            _opencv_chain(image),
            3,
        )
        yield from _lanczos(session)
    else:
        yield from _beside_npp(session)
    yield _six_stencils(session)
    yield _growth(session)


def _opencv_chain(image: np.ndarray) -> Callable[[np.ndarray | None], np.ndarray]:
    maps, rectified, soft = fixed_point_maps(image), np.empty_like(image), np.empty_like(image)

    def chain(out: np.ndarray | None) -> np.ndarray:
        cv2.remap(image, *maps, cv2.INTER_LINEAR, rectified)
        cv2.GaussianBlur(rectified, (5, 5), 1.1, soft)
        return cv2.resize(soft, (image.shape[1] // 2, image.shape[0] // 2), out)

    return chain


def _lanczos(session: Session) -> Iterator[Result]:
    image, stage = noise(320, 320, "32FC3"), {"op": "resize", "interpolation": "lanczos"}
    for scale in (2, 10):
        workload = f"Lanczos x{scale}, 320x320 32FC3"
        peer = partial(cv2.resize, image, (320 * scale, 320 * scale), interpolation=cv2.INTER_LANCZOS4)
        stages = [stage | {"scale": scale}]
        yield beside_opencv(session, workload, stages, [image], "32FC3", peer, 2, levels=1e-4)
        fused = compiled(session, stages, image)
        passes = compiled(
            session, [stage | {"scale": [scale, 1]}, stage | {"scale": [1, scale]}], image, fuse=False
        )
        check(workload, fused(image), passes(image), 1e-5)
        yield session.compare(workload, partial(fused, image), "our two passes", partial(passes, image))


def _six_stencils(session: Session) -> Result:
    workload, image, kernel = (
        "six 3x3 stages, 4K 32FC1 on the device",
        noise(3840, 2160, "32FC1"),
        general_kernel(3),
    )
    fused, unfused = (
        compiled(session, [{"op": "convolve", "kernel": kernel}] * 6, image, fuse) for fuse in (True, False)
    )
    expected = image
    for _ in range(6):
        expected = cv2.filter2D(expected, -1, kernel)
    for pipeline in (fused, unfused):
        check(workload, pipeline(image), expected, tolerance(expected))
    return session.compare(
        workload, on_device(fused, image, "32FC1"), "our unfused run", on_device(unfused, image, "32FC1"), 2
    )


def _growth(session: Session) -> Result:
    small, large = noise(1920, 1080, "rgb8"), noise(6072, 3416, "rgb8")
    once, tenfold = (on_device(compiled(session, CHAIN, image), image, "rgb8") for image in (small, large))
    workload = "the chain on ten times the pixels of 1080p"
    return session.compare(workload, tenfold, "ten 1080p frames", lambda: [once() for _ in range(10)])


def _beside_npp(session: Session) -> Iterator[Result | Skipped]:
    workload = "rectify, Gaussian 5x5, half resize, 4K rgb8 on the device"
    try:
        npp = Npp()
    except OSError as error:
        yield Skipped(workload, f"NPP is not installed: {error}")
        return
    image = noise(3840, 2160, "rgb8")
    ours = compiled(session, CHAIN, image)
    check(workload, ours(image), _opencv_chain(image)(None), 1)
    source, rectified, soft, out = map(npp.upload, (image, image, image, image[::2, ::2]))
    x, y = map(npp.upload, nominal_camera(Format.of(image.shape, image.dtype)).rectify_map())
    peer = [npp.remap(source, rectified, x, y), npp.gaussian(rectified, soft), npp.resize(soft, out)]
    yield from beside_npp(session, workload, ours, image, npp, peer, 2)
