"""Convolution beside OpenCV on a CPU, and beside NPP and the bare transfers on a GPU."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np

from accel_ros.bench.images import beside_npp, beside_opencv, compiled
from accel_ros.bench.measure import Result, Session, Skipped, check
from accel_ros.bench.npp import Npp
from accel_ros.bench.scenes import general_kernel, noise

SIGMA = 1.1
TARGETS = {"general": 2.5, "Gaussian": 2}  # of the 5x5 filters on rgb8, on a CPU


def run(session: Session) -> Iterator[Result | Skipped]:
    if session.runtime.device.type == "cpu":
        yield from _on_cpu(session)
    else:
        yield from _host_to_host(session)
        yield from _beside_npp(session)


def _on_cpu(session: Session) -> Iterator[Result]:
    for encoding in ("rgb8", "mono8", "32FC1"):
        image = noise(1920, 1080, encoding)
        for size in (5, 3, 7, 9, 11):
            kernel, sigma = general_kernel(size), SIGMA * size / 5
            filters: dict[str, Any] = {
                "general": ({"op": "convolve", "kernel": kernel}, partial(cv2.filter2D, image, -1, kernel)),
                "Gaussian": (
                    {"op": "gaussian", "size": size, "sigma": sigma},
                    partial(cv2.GaussianBlur, image, (size, size), sigma),
                ),
            }
            for name, (stage, peer) in filters.items():
                target = TARGETS[name] if (size, encoding) == (5, "rgb8") else 1
                yield beside_opencv(
                    session,
                    f"{name} {size}x{size}, 1080p {encoding}",
                    [stage],
                    [image],
                    encoding,
                    peer,
                    target,
                )


def _host_to_host(session: Session) -> Iterator[Result]:
    runtime, kernel = session.runtime, general_kernel(5)
    pageable = noise(1920, 1080, "rgb8")
    locked, back = (runtime.host_empty(pageable.shape, np.uint8) for _ in range(2))
    locked[:] = pageable
    ours = compiled(session, [{"op": "convolve", "kernel": kernel}], locked)
    buffer = runtime.upload(locked).block.buffer
    queue = runtime.queues.compute

    def transfers(image: np.ndarray) -> None:
        runtime.driver.wait(queue.submit("upload", (), queue.write, (buffer, image)))
        runtime.driver.wait(queue.submit("download", (), queue.read, (back, buffer)))

    for memory, image in (("page-locked", locked), ("ordinary", pageable)):
        workload = f"general 5x5, 1080p rgb8, host to host from {memory} memory"
        check(workload, ours(image), cv2.filter2D(image, -1, kernel), 1)
        yield session.compare(
            workload, partial(ours, image), "the two transfers", partial(transfers, image), 1 / 1.25
        )


def _beside_npp(session: Session) -> Iterator[Result | Skipped]:
    try:
        npp = Npp()
    except OSError as error:
        yield Skipped("5x5, 4K rgb8 on the device", f"NPP is not installed: {error}")
        return
    image, kernel = noise(3840, 2160, "rgb8"), general_kernel(5)
    source, out, turned = npp.upload(image), npp.upload(image), npp.upload(kernel[::-1, ::-1])
    edge = cv2.BORDER_REPLICATE
    filters: dict[str, Any] = {
        "general": (
            {"op": "convolve", "kernel": kernel},
            cv2.filter2D(image, -1, kernel, borderType=edge),
            npp.correlate(source, out, turned),
        ),
        "Gaussian": (
            {"op": "gaussian", "size": 5, "sigma": SIGMA},
            cv2.GaussianBlur(image, (5, 5), SIGMA, borderType=edge),
            npp.gaussian(source, out),
        ),
    }
    for name, (stage, expected, peer) in filters.items():
        workload = f"{name} 5x5, 4K rgb8 on the device"
        ours = compiled(session, [stage | {"border": "replicate"}], image)
        check(workload, ours(image), expected, 1)
        peer()
        if name == "general":  # its Gaussian has other weights
            check(f"NPP's {workload}", out.download(), expected, 1)
        yield from beside_npp(session, workload, ours, image, npp, [peer], 1.5)
