"""What surrounds a detector: from a raw 1080p image to its tensor, and the whole way to its boxes."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from accel_ros.bench import graphs
from accel_ros.bench.measure import Result, Session, Skipped, check
from accel_ros.bench.network import peer_session
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import Pipeline
from accel_ros.pipeline.tools.prebuild import nominal_camera

TENSOR = "1080p to a 640x640 tensor: rectify, letterbox, normalise, planes"
WHOLE = "A whole detector pipeline, 1080p to boxes"
SIDE = 640
ROWS = slice(140, 500)  # of the tensor, that the image fills
PREPARE: list[dict[str, Any]] = [
    {"op": "rectify"},
    {"op": "letterbox", "width": SIDE, "height": SIDE},
    {"op": "normalise"},
]


def run(session: Session) -> Iterator[Result | Skipped]:
    if session.runtime.device.type != "cpu":
        yield Skipped(WHOLE, "the peers run on a CPU")
        return
    cv2.setNumThreads(session.runtime.device.compute_units)
    noise = np.random.default_rng(0).integers(0, 256, (135, 240, 3), np.uint8)
    image = cv2.resize(noise, (1920, 1080))
    camera = nominal_camera(Format.of(image.shape, image.dtype))
    prepare = Pipeline.of([*PREPARE, {"op": "planes"}]).compile(session.runtime, camera)

    def ours() -> np.ndarray:
        return prepare(image, encoding="rgb8")

    for peer_name, shrinks in (
        ("OpenCV, stage by stage", False),
        ("OpenCV, resize folded into the map", True),
    ):
        peer = _opencv(image, camera, shrinks)
        check(TENSOR, ours(), peer(), 2.01 / 255)
        yield session.compare(TENSOR, ours, peer_name, peer, 3.0, "its memory and padding are made once")
    if find_spec("onnx") and find_spec("onnxruntime"):
        yield _whole(session, image, camera, ours().copy())
    else:
        yield Skipped(WHOLE, "needs `pip install onnx onnxruntime`")


def _opencv(image: np.ndarray, camera: Calibration, shrinks: bool) -> Callable[[], np.ndarray]:
    """With `shrinks`, one remap makes the small image. At this ratio that gives the same pixels."""
    k = np.reshape(camera.k, (3, 3))
    small = (SIDE, ROWS.stop - ROWS.start)
    wanted = k
    size = (camera.width, camera.height)
    if shrinks:
        wanted = np.array([[1, 0, -1], [0, 1, -1], [0, 0, 3]]) / 3 @ k
        size = small
    maps = cv2.initUndistortRectifyMap(k, np.array(camera.d), np.eye(3), wanted, size, cv2.CV_16SC2)
    rectified = np.empty((*size[::-1], 3), np.uint8)
    resized = rectified if shrinks else np.empty((*small[::-1], 3), np.uint8)
    channels = list(np.empty((3, *small[::-1]), np.uint8))
    tensor = np.full((1, 3, SIDE, SIDE), 114 / 255, np.float32)

    def peer() -> np.ndarray:
        cv2.remap(image, *maps, cv2.INTER_LINEAR, rectified)
        if not shrinks:
            cv2.resize(rectified, small, resized)
        for channel, plane in zip(cv2.split(resized, channels), tensor[0], strict=True):
            np.multiply(channel, np.float32(1 / 255), out=plane[ROWS], dtype=np.float32)
        return tensor

    return peer


def _whole(session: Session, image: np.ndarray, camera: Calibration, tensor: np.ndarray) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        model = _small_yolo(Path(folder, "yolo.onnx"))
        peer = peer_session(model, session.runtime)
        scores = np.sort(peer.run(None, {"image": tensor})[0][0, 4:].max(axis=0))
        network = {"op": "network", "model": str(model), "providers": "cpu"}
        decode = {"op": "detections", "layout": "yolo", "threshold": float(scores[-200])}
        detect = Pipeline.of([*PREPARE, network, decode]).compile(session.runtime, camera)
    found = detect(image, encoding="rgb8")
    check(WHOLE, found["score"][:1], scores[-1:], 1e-5)
    note = f"a network of YOLO's form and of its smallest size; 200 candidates become {len(found)} boxes"
    return session.compare(
        WHOLE,
        lambda: detect(image, encoding="rgb8"),
        "onnxruntime, the model alone",
        lambda: peer.run(None, {"image": tensor}),
        1 / 1.1,
        note,
    )


def _small_yolo(path: Path) -> Path:
    """Random weights, 8 billion operations and an output of 1x84x8400."""
    random = np.random.default_rng(8)
    graph = graphs.Graph()

    def convolve(x: str, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> str:
        filters = (
            random.standard_normal((outputs, inputs, size, size), np.float32) * (2 / inputs) ** 0.5 / size
        )
        return graph("Conv", x, filters, strides=[stride] * 2, pads=[size // 2] * 4)

    def silu(x: str) -> str:
        return graph("Mul", x, graph("Sigmoid", x))

    x = silu(convolve("image", 3, 16, stride=2))
    heads = []
    for width in (32, 64, 128, 256):
        x = silu(convolve(x, width // 2, width, stride=2))
        for _ in range(3):
            x = graph("Add", x, silu(convolve(x, width, width)))
        if width > 32:
            heads.append(graph("Reshape", convolve(x, width, 84, size=1), np.array([1, 84, -1])))
    values = graph("Sigmoid", graph("Mul", graph("Concat", *heads, axis=2), np.float32(0.01)))
    graph("Mul", values, np.array([SIDE, SIDE, 100, 100] + [1] * 80, np.float32)[:, None])
    return graph.save(path, (1, 3, SIDE, SIDE))
