"""What `accel-ros check` runs: tiny networks and tensors that reach every entry point, at awkward sizes."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from accel_ros.geometry.encoding import Format
from accel_ros.geometry.placement import Placement, affine
from accel_ros.pipeline import Plane
from accel_ros.pipeline.language.ports import Tensor, Variable
from accel_ros.pipeline.tools.checks import run_recorded
from accel_ros.runtime import Runtime
from accel_ros.stages.tensor.classes import argmax, classify
from accel_ros.stages.tensor.detections import detections
from accel_ros.stages.tensor.importer import layers_of
from accel_ros.stages.tensor.launcher import Network
from accel_ros.stages.tensor.model import Model, OnnxNode
from accel_ros.stages.tensor.planes import planes


def _run(kind: str, quantised: bool, runtime: Runtime) -> np.ndarray:
    random = np.random.default_rng(0)
    constants: dict[str, Any] = {"step": np.array(1 / 16, np.float32), "zero": np.array(100, np.uint8)}
    nodes: list[OnnxNode] = []

    def node(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(OnnxNode(operator, "", inputs, str(len(nodes)), attributes))
        return nodes[-1].output

    def rounded(x: str) -> str:
        for operator in ("QuantizeLinear", "DequantizeLinear") if quantised else ():
            x = node(operator, x, "step", "zero")
        return x

    def convolve(x: str, *shape: int, **attributes: Any) -> str:
        constants[f"weights of {x}"] = random.integers(-4, 5, shape, np.int8)
        weights = node("DequantizeLinear", f"weights of {x}", "step")
        return rounded(node("Conv", x, weights, pads=[1] * 4, **attributes))

    x = rounded(node("MaxPool", convolve(rounded("image"), 32, 3, 3, 3), kernel_shape=[2, 2], strides=[2, 2]))
    x = rounded(node("Relu", node("Add", convolve(x, 32, 32, 3, 3), x)))
    x = convolve(convolve(x, 32, 1, 3, 3, group=32), 6, 16, 3, 3, group=2)
    node("AveragePool", x, kernel_shape=[2, 2])
    model = Model(Path("check"), "image", (3, 5, 7), tuple(nodes), constants)
    layers = layers_of(model, 3, 5, 7)
    pixels = random.standard_normal((5, 7, 3), np.float32)
    image = Tensor(Format(pixels.shape, pixels.dtype))
    result = Tensor(Format(layers[-1].result.shape, pixels.dtype))
    network = Network(runtime, layers, "native", kind)
    return run_recorded(runtime, lambda work: network.record(work, image, result), {image: pixels}, result)


def around(runtime: Runtime) -> list[np.ndarray]:
    """An image's planes stand in for a model's output, so that this needs no model."""
    image = np.random.default_rng(0).integers(0, 256, (20, 37, 3), np.uint8)
    format = Format.of(image.shape, image.dtype)
    cropped = Placement((43, 21), (43, 21)).then((41, 19), affine(1, 2))
    source = Plane(format, placement=cropped.then((37, 20)))

    def run(result: Variable, inputs: Variable, values: np.ndarray) -> np.ndarray:
        assert result.opaque is not None
        return run_recorded(runtime, result.opaque.record, {inputs: values}, result)

    def tensor(values: np.ndarray) -> Tensor:
        return Tensor(Format(values.shape, values.dtype), placement=source.placement)

    floats = run(planes(source), source, image)
    halves = run(planes(source, to="float16"), source, image)
    rows = floats.reshape(1, 6, -1) / np.array([8, 16, 16, 16, 256, 256], np.float32)[:, None]
    logits = tensor(halves)
    boxes = tensor(rows)
    scores = tensor(floats.ravel())
    found = run(detections(boxes, layout="yolo", limit=20), boxes, rows)
    best = run(classify(scores), scores, floats.ravel())
    return [floats, run(argmax(logits), logits, halves), *map(structured_to_unstructured, (found, best))]


cpu_float = partial(_run, "cpu", False)
cpu_int8 = partial(_run, "cpu", True)
gpu_float = partial(_run, "gpu", False)
gpu_int8 = partial(_run, "gpu", True)
