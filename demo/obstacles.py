"""The stereo part of `make demo`: examples/obstacles on a rendered scene, drawn in one picture."""

import time
from pathlib import Path

import numpy as np
import pictures

from accel_ros import Pipeline, Runtime
from accel_ros.formats import cloud, disparity, images, top_view
from accel_ros.geometry.encoding import Format
from accel_ros.simulation import stereo

HEIGHT = 360  # of each part of the picture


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
    from_above = top_view.of_points(cloud.positions(results["obstacles"]))
    middle = top_view.SIDE // 2  # where the robot is
    parts = {
        "left image": view.left,
        "disparity": disparity.picture(results["disparity"], details),
        "obstacles from above; rings are 1 m apart": from_above[: middle + 20, middle - 220 : middle + 220],
    }
    whole = pictures.side_by_side(parts, HEIGHT)
    picture.write_bytes(images.encode(images.HostArray(whole, "rgb8"), ".png"))
    nearest = results["scan"].min()
    milliseconds = 1e3 * np.median(seconds)
    print(f"A {format} pair took {milliseconds:.1f} ms; the nearest obstacle is {nearest:.2f} m away")
    print(f"Wrote {picture}: the left image, its disparity, and a top view")
