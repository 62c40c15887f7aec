"""A stereo camera's view of a crate and a wall on a floor, with the true depth."""

from dataclasses import dataclass

import numpy as np

from accel_ros.geometry.camera import Calibration

BASELINE = 0.12  # metres, like all that follows
HEIGHT = 0.5  # of the camera
WALL = 4.0  # ahead of it
CRATE = 2.0  # its face, ahead of it
CRATE_SIDES = (-0.5, 0.2)  # to the right of it
CRATE_TOP = 0.7


@dataclass(frozen=True)
class View:
    left: np.ndarray  # mono8
    right: np.ndarray
    depth: np.ndarray  # 16UC1, of the left image
    cameras: dict[str, Calibration]


def view(width: int = 640, height: int = 480) -> View:
    focal = 0.75 * width
    k = (focal, 0, width / 2, 0, focal, height / 2, 0, 0, 1)
    p = (*k[:3], -focal * BASELINE, *k[3:6], 0, *k[6:], 0)
    cameras = {"left": Calibration(width, height, k), "right": Calibration(width, height, k, p=p)}
    left, depth = _render(cameras["left"], 0.0)
    right, _ = _render(cameras["right"], BASELINE)
    return View(left, right, np.rint(depth * 1000).astype(np.uint16), cameras)


def _render(camera: Calibration, offset: float) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = np.mgrid[: camera.height, : camera.width]
    rightwards = (columns - camera.cx) / camera.fx
    downwards = (rows - camera.cy) / camera.fy
    depth = np.minimum(WALL, HEIGHT / np.maximum(downwards, 1e-6))
    across = offset + rightwards * CRATE
    on_crate = (
        (across > CRATE_SIDES[0]) & (across < CRATE_SIDES[1]) & (HEIGHT - downwards * CRATE < CRATE_TOP)
    )
    depth[on_crate & (depth > CRATE)] = CRATE
    places = np.stack([offset + rightwards * depth, downwards * depth, depth], axis=-1)
    # The texture is a sum of waves through space, so both cameras see the same pattern on a surface.
    random = np.random.default_rng(0)
    waves = random.normal(0, camera.fx / 8, (3, 24)) * [[1], [1], [0.3]]
    brightness = np.sin((places @ waves).astype(np.float32)).sum(axis=-1)
    return np.clip(128 + 14 * brightness, 0, 255).astype(np.uint8), depth
