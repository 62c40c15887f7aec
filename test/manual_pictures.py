"""Redraws docs/pictures, by running the pages' own examples on generated scenes. Run it as a script."""

import os
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import yaml
from PIL import Image
from reader import CHECKOUT, Reader

from accel_ros import Pipeline, Runtime
from accel_ros.formats import top_view
from accel_ros.geometry.camera import Calibration
from accel_ros.simulation import demo as drive
from accel_ros.simulation.scenes import Town

sys.path.append(str(CHECKOUT / "demo"))
import obstacles
from pictures import discs, side_by_side

SCENE = discs()


def first_block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (CHECKOUT / "docs" / page).read_text(), re.DOTALL)[1]


def follow(page, last=None):
    """Up to the page's first node, or through its first `last` blocks."""
    reader = Reader(page, Path.cwd(), os.environ.copy())
    reader.blocks = reader.blocks[:last]
    reader.follow()


def read(name):
    return cv2.imread(name)[..., ::-1]


def save(name, picture):
    """With a palette, which keeps the files small."""
    Image.fromarray(picture).quantize(64, Image.Quantize.FASTOCTREE).save(
        CHECKOUT / f"docs/pictures/{name}.png", optimize=True
    )


def draw_guides():
    obstacles.run(CHECKOUT / "examples/obstacles/stereo.yaml", Path("obstacles.png"))
    picture = read("obstacles.png")
    save("obstacles", cv2.resize(picture, None, fx=0.75, fy=0.75, interpolation=cv2.INTER_AREA))
    follow("guides/detector.md")
    save("detector", side_by_side({"boxes.png": read("boxes.png")}, 360))
    follow("guides/kernel.md")
    save("kernel", side_by_side({"photo.png": SCENE, "pixelated.png": read("pixelated.png")}, 225))


def draw_image_stages(runtime):
    follow("pipelines.md", last=2)
    save("pipelines", side_by_side({name: read(f"out_{name}.png") for name in ("small", "edges")}, 225))

    exec(first_block("writing_stages.md", "python"), {})
    edges = Pipeline.of([{"op": "edge_strength", "gain": 2.0}]).compile(runtime)(SCENE, encoding="rgb8")
    save("writing_stages", side_by_side({"input": SCENE, "edge_strength, gain 2": edges}, 225))

    lens = Calibration(1280, 720, (800, 0, 640, 0, 800, 360, 0, 0, 1), (-0.3, 0.08, 0, 0, 0))
    k = np.reshape(lens.k, (3, 3)).astype(float)
    pixels = np.dstack(np.meshgrid(np.arange(1280.0), np.arange(720.0))).reshape(-1, 1, 2)
    rays = cv2.undistortPoints(pixels, k, np.array(lens.d, float), P=k).reshape(720, 1280, 2)
    bent = cv2.remap(SCENE, np.float32(rays), None, cv2.INTER_LINEAR)
    rows, columns = np.indices((720, 1280))
    raw = bent[rows, columns, rows % 2 + columns % 2]
    stages = yaml.safe_load(first_block("stages.md", "yaml"))["stages"]
    result = Pipeline.of(stages).compile(runtime, lens)(raw, encoding="bayer_rggb8")
    save("stages", side_by_side({"bayer_rggb8": raw, "result": result}, 225))


def draw_lidar(runtime):
    town = Town()
    scan = town.scan(town.pose(0.1))
    pipeline = yaml.safe_load(first_block("obstacles.md", "yaml"))
    standing = Pipeline.of(pipeline["stages"], inputs=pipeline["inputs"]).compile(runtime)(scan)
    views = {
        "the scan, within 20 m": scan[np.abs(scan).max(axis=1) < 20],
        "the result": np.stack([standing[axis] for axis in "xyz"], axis=1),
    }
    save("clouds", side_by_side({name: top_view.of_points(points) for name, points in views.items()}, 360))
    drive.run(runtime, Path.cwd())
    untitled = read("drive.png")[128:772]  # without the title, which has a timing
    save("ndt", cv2.resize(untitled, None, fx=0.6, fy=0.6, interpolation=cv2.INTER_AREA))


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        cv2.imwrite("photo.png", SCENE[..., ::-1])
        draw_guides()
        draw_image_stages(Runtime())
        draw_lidar(Runtime())
