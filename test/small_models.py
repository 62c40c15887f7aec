"""ONNX models whose outputs a test chooses, and a plain reference for suppression."""

import numpy as np

from accel_ros.bench.graphs import Graph


def constant_model(folder, outputs, size=(64, 64), inputs=None, **metadata):
    """A model for an image of `size` whose outputs are these arrays, by name."""
    graph = Graph()
    nodes = {name: graph("Identity", values) for name, values in outputs.items()}
    inputs = {"images": ("f4", (1, 3, size[1], size[0])), **(inputs or {})}
    return str(graph.save_with(folder / "model.onnx", inputs, nodes, **metadata))


def stages_for(model, last, size=(64, 64)):
    fit = {"op": "letterbox", "width": size[0], "height": size[1]}
    return [fit, {"op": "normalise"}, {"op": "network", "model": model}, last]


def yolo(boxes, classes, extra=0, candidates=50):
    """1x(4 + classes + extra)xN, from rows of x, y, width, height, score and label."""
    output = np.zeros((1, 4 + classes + extra, candidates), np.float32)
    output[0, 4 + classes :] = 5
    for n, (*box, score, label) in enumerate(boxes):
        output[0, :4, 3 * n + 1] = box
        output[0, 4 + int(label), 3 * n + 1] = score
    return output
