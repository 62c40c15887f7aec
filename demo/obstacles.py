"""The stereo part of `make demo`: examples/obstacles on a rendered scene, drawn in one picture."""

import time
from pathlib import Path

import numpy as np

from accel_ros import Pipeline, Runtime
from accel_ros.formats import cloud, disparity, images, top_view
from accel_ros.geometry.encoding import Format
from accel_ros.simulation import stereo

SIDE = 400  # of each part of the picture


def run(pipeline: Path, picture: Path) -> None:
    view = stereo.view()
    compiled = Pipeline.load(pipeline).compile(Runtime(), view.cameras)
    seconds = []
    for _ in range(10):
        start = time.perf_counter()
        results = compiled(view.left, view.right, encoding="mono8")
        seconds.append(time.perf_counter() - start)
    format = Format.of(view.left.shape, view.left.dtype, "mono8")
    details = compiled.plan(format, format).outputs["disparity"].details
    parts = [
        np.dstack([view.left] * 3),
        disparity.picture(results["disparity"], details),
        top_view.of_points(cloud.positions(results["obstacles"])),
    ]
    whole = np.hstack([_shrunk(part) for part in parts])
    picture.write_bytes(images.encode(images.HostArray(whole, "rgb8"), ".png"))
    nearest = results["scan"].min()
    milliseconds = 1e3 * np.median(seconds)
    print(f"A {format} pair took {milliseconds:.1f} ms; the nearest obstacle is {nearest:.2f} m away")
    print(f"Wrote {picture}: the left image, its disparity, and a top view")


def _shrunk(picture: np.ndarray) -> np.ndarray:
    height, width, _ = picture.shape
    rows = np.arange(SIDE) * height // SIDE
    columns = np.arange(SIDE * width // height) * height // SIDE
    return picture[rows][:, columns]
