"""Writes what a stereo camera and a depth camera would see of a crate and a wall, with their calibrations."""

import argparse
from pathlib import Path

import cv2
import yaml

from accel_ros.simulation import stereo


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    view = stereo.view()
    for name, image in {"left": view.left, "right": view.right, "depth": view.depth}.items():
        cv2.imwrite(str(folder / f"{name}.png"), image)
    for name, camera in view.cameras.items():
        info = {"width": camera.width, "height": camera.height, "k": camera.k, "d": [0] * 5, "p": camera.p}
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(info, default_flow_style=None))


if __name__ == "__main__":
    main()
