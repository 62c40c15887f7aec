"""Writes a tiny detector of coloured balls, with the input and output of a YOLO export, and a picture for it.

The model is not trained. For each colour, it gives the box around the pixels of that colour.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from accel_ros.bench.graphs import Graph

SIDE = 640  # of the model's input
COLOURS = {"red": (220, 70, 50), "yellow": (240, 200, 60), "green": (50, 150, 110)}
BALLS = {"red": (300, 400, 130), "yellow": (680, 330, 80), "green": (1000, 450, 160)}  # x, y and radius


def write_model(path: Path) -> None:
    """1x3x640x640 in. 1x(4 + classes)xN out, where each of the N candidates is one colour's box."""
    graph = Graph()
    colours = np.float32(list(COLOURS.values())).reshape(-1, 3, 1, 1) / 255
    distance = graph("ReduceMax", graph("Abs", graph("Sub", "images", colours)), axes=[1], keepdims=0)
    matches = graph("Cast", graph("Less", distance, np.float32(0.1)), to=1)
    x, width = extent(graph, graph("ReduceMax", matches, axes=[1], keepdims=0))
    y, height = extent(graph, graph("ReduceMax", matches, axes=[2], keepdims=0))

    # The score says how nearly the matching pixels fill the ellipse in their box.
    area = graph("ReduceSum", graph("Flatten", matches), np.int64([1]))
    ellipse = graph("Mul", graph("Mul", width, height), np.float32(np.pi / 4))
    score = graph("Min", graph("Div", area, graph("Max", ellipse, np.float32(1))), np.float32(1))
    scores = graph("Mul", score, np.eye(len(COLOURS), dtype=np.float32))

    rows = graph("Concat", x, y, width, height, scores, axis=1)
    output = graph("Unsqueeze", graph("Transpose", rows), np.int64([0]))
    inputs = {"images": ("f4", (1, 3, SIDE, SIDE))}
    graph.save_with(path, inputs, {"output0": output}, names=dict(enumerate(COLOURS)))


def extent(graph: Graph, occupied: str) -> tuple[str, str]:
    """The middle and the length of the span of ones in each row of `occupied`."""
    counts = np.arange(1, SIDE + 1, dtype=np.float32)
    end = graph("ReduceMax", graph("Mul", occupied, counts), axes=[1])
    start = graph("Sub", np.float32(SIDE), graph("ReduceMax", graph("Mul", occupied, counts[::-1]), axes=[1]))
    return graph("Mean", start, end), graph("Sub", end, start)


def write_picture(path: Path) -> None:
    picture = np.full((720, 1280, 3), (190, 215, 240), np.uint8)
    picture[380:] = (150, 150, 150)
    rows, columns = np.mgrid[:720, :1280] + 0.5
    for name, (x, y, radius) in BALLS.items():
        picture[np.hypot(columns - x, rows - y) < radius] = COLOURS[name]
    cv2.imwrite(str(path), picture[..., ::-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("picture", type=Path)
    args = parser.parse_args()
    write_model(args.model)
    write_picture(args.picture)
