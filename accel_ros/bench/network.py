"""ResNet-18 on one 224x224 image: float beside onnxruntime or PyTorch, int8 beside our portable path."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from accel_ros.bench import graphs
from accel_ros.bench.measure import Result, Session, Skipped, Timing, check
from accel_ros.pipeline import Pipeline
from accel_ros.runtime import DeviceArray, Runtime
from accel_ros.stages.tensor import importer
from accel_ros.stages.tensor.launcher import Int8, Network
from accel_ros.stages.tensor.layers import Convolution

FLOAT = "ResNet-18, float"
INT8 = "ResNet-18, int8"
CONVOLUTIONS = "ResNet-18, int8 convolutions"


def run(session: Session) -> Iterator[Result | Skipped]:
    if missing := [name for name in ("onnx", "onnxruntime") if not find_spec(name)]:
        yield Skipped("ResNet-18", f"needs `pip install {' '.join(missing)}`")
        return
    weights = graphs.random_resnet18_weights()
    image = np.random.default_rng(0).standard_normal((224, 224, 3), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        model = graphs.resnet18(weights, Path(folder, "float.onnx"))
        quantised = graphs.quantise(model, Path(folder, "int8.onnx"), [image])
        if session.runtime.device.type == "cpu":
            yield _beside_onnxruntime(session, FLOAT, model, image, tolerance=1e-3, target=1 / 1.5)
            yield _beside_onnxruntime(session, INT8, quantised, image, tolerance=0.1)
        else:
            yield _beside_pytorch(session, model, weights, image)
        yield _beside_portable(session, quantised, image)


def peer_session(model: Path, runtime: Runtime) -> Any:
    """onnxruntime on the CPU, with as many threads as we have."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = runtime.device.compute_units
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or its threads spin in our turn
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _network(runtime: Runtime, model: Path, int8: Int8 = "auto") -> Callable[[DeviceArray], DeviceArray]:
    stages = [{"op": "network", "model": str(model), "int8": int8}]
    compiled = Pipeline.of(stages, inputs=[{"name": "image", "type": "tensor"}]).compile(runtime)
    return lambda image: compiled.on_device(image)["network"]


def _beside_onnxruntime(
    session: Session,
    workload: str,
    model: Path,
    image: np.ndarray,
    tolerance: float,
    target: float | None = None,
) -> Result:
    runtime = session.runtime
    feed = graphs.feed(image)
    peer = peer_session(model, runtime)
    network = _network(runtime, model)

    def ours() -> np.ndarray:
        return network(runtime.borrow(image)).download()

    check(workload, ours(), graphs.reference(model, image), tolerance)
    note = f"{runtime.device.compute_units} threads each"
    return session.compare(workload, ours, "onnxruntime", lambda: peer.run(None, feed), target, note)


def _beside_pytorch(
    session: Session, model: Path, weights: Mapping[str, np.ndarray], image: np.ndarray
) -> Result | Skipped:
    if "ptx" not in session.runtime.device.features or not find_spec("torch"):
        return Skipped(FLOAT, "the peer is PyTorch, on an NVIDIA GPU")
    import torch
    from torch.nn import functional

    if not torch.cuda.is_available():
        return Skipped(FLOAT, "this PyTorch has no CUDA")
    torch.backends.cudnn.benchmark = True
    state = {name: torch.from_numpy(values).cuda() for name, values in weights.items()}
    batch = torch.from_numpy(graphs.feed(image)["image"]).cuda()
    frame = session.runtime.upload(image)
    network = _network(session.runtime, model)

    def convolve(x: Any, name: str, norm: str, stride: int) -> Any:
        filters = state[f"{name}.weight"]
        scale, bias, mean, variance = (state[f"{norm}.{part}"] for part in graphs.NORM_PARTS)
        x = functional.conv2d(x, filters, None, stride, filters.shape[2] // 2)
        return functional.batch_norm(x, mean, variance, scale, bias)

    @torch.inference_mode()
    def forward() -> Any:
        x = functional.max_pool2d(convolve(batch, "conv1", "bn1", 2).relu_(), 3, 2, 1)
        x = graphs.residual_blocks(x, convolve, torch.Tensor.add_, torch.relu_)
        return functional.linear(x.mean((2, 3)), state["fc.weight"], state["fc.bias"])

    forward()  # cuDNN picks its algorithms on the first call, which a capture forbids
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        logits = forward()

    def peer() -> np.ndarray:
        graph.replay()
        return logits.cpu().numpy()

    check(FLOAT, network(frame).download(), graphs.reference(model, image), 1e-3)
    check(FLOAT, network(frame).download(), peer(), 0.05)
    note = "image on the device, logits on the host; cuDNN may use TF32, as it does by default"
    return session.compare(FLOAT, lambda: network(frame).download(), "a PyTorch CUDA graph", peer, 1.0, note)


def _beside_portable(session: Session, model: Path, image: np.ndarray) -> Result | Skipped:
    """By the device's own clock: on a fast GPU, the time to queue the launches would hide the difference."""
    runtime = Runtime(session.runtime.device, profile=True)
    native = _network(runtime, model, "native")
    portable = _network(runtime, model, "portable")
    layers = importer.layers_of(importer.load(model), 3, 224, 224)
    instructions = Network(runtime, layers, "native").instructions
    if not instructions:
        return Skipped(CONVOLUTIONS, f"{runtime.device} has only the portable path")
    frame = runtime.upload(image)
    check(CONVOLUTIONS, native(frame).download(), portable(frame).download(), 0)
    events: list[Any] = []
    runtime.queues.observer = lambda name, queue, event: events.append(event)
    samples: dict[Any, list[float]] = {native: [], portable: []}
    end = time.perf_counter() + 2 * session.seconds
    while not samples[portable] or time.perf_counter() < end:
        for network, seconds in samples.items():
            events.clear()
            network(frame).wait()
            launches = zip(layers, events, strict=True)
            timed = [event for layer, event in launches if isinstance(layer.operation, Convolution)]
            spans = [times[2] - times[1] for times in map(runtime.driver.times, timed) if times]
            seconds.append(sum(spans) * 1e-9)
    shortest = min(spans) / 1e3
    note = f"{instructions}, device time of {len(spans)} launches, the shortest {shortest:.0f} us"
    if not Network(runtime, layers).instructions:
        note += "; this driver does not vectorise it, so networks take the portable path by default"
    return Result(
        CONVOLUTIONS, Timing.of(samples[native]), "our portable path", Timing.of(samples[portable]), 1.5, note
    )
