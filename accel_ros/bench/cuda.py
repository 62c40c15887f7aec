"""The CUDA device beside NPP, and beside our own OpenCL device on the same GPU."""

import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from accel_ros.bench import fusion, graphs, ndt
from accel_ros.bench.images import Stages, compiled, on_device
from accel_ros.bench.measure import Result, Session, Skipped, Timing, check
from accel_ros.bench.npp import Npp
from accel_ros.bench.scenes import general_kernel, noise
from accel_ros.geometry.encoding import Format
from accel_ros.ndt import NdtMatcher
from accel_ros.pipeline import Pipeline
from accel_ros.pipeline.tools.prebuild import nominal_camera
from accel_ros.runtime import Runtime
from accel_ros.runtime.devices import matching

GENERAL: Stages = [{"op": "convolve", "kernel": general_kernel(5), "border": "replicate"}]
GAUSSIAN: Stages = [{"op": "gaussian", "size": 5, "sigma": 1.1, "border": "replicate"}]
OPENCL = "our OpenCL device"


def run(session: Session) -> Iterator[Result | Skipped]:
    if not matching("cuda"):
        yield Skipped("CUDA", "no GPU has the CUDA driver")
        return
    cuda = replace(session, runtime=Runtime("cuda", deadline=session.runtime.deadline))
    image = noise(3840, 2160, "rgb8")
    yield from _beside_npp(cuda, image)
    yield _at_30_hertz(cuda, image)
    twins = [device for device in matching(f"uuid:{cuda.runtime.device.uuid}") if device.api == "opencl"]
    if not twins:
        yield Skipped(f"CUDA beside {OPENCL}", "this GPU has no OpenCL")
        return
    opencl = Runtime(twins[0], deadline=session.runtime.deadline)
    yield _ndt(cuda, opencl)
    yield _resnet(cuda, opencl)


def _beside_npp(session: Session, image: np.ndarray) -> Iterator[Result | Skipped]:
    try:
        npp = Npp()
    except OSError as error:
        yield Skipped("CUDA beside NPP", f"NPP is not installed: {error}")
        return
    source, rectified, soft, half = map(npp.upload, (image, image, image, image[::2, ::2]))
    weights = npp.upload(general_kernel(5)[::-1, ::-1])
    x, y = map(npp.upload, nominal_camera(Format.of(image.shape, image.dtype)).rectify_map())
    chain = [npp.remap(source, rectified, x, y), npp.gaussian(rectified, soft), npp.resize(soft, half)]
    on_cpu = replace(session, runtime=Runtime("cpu")) if matching("cpu") else None
    for name, stages, peer, target in (
        ("general 5x5", GENERAL, [npp.correlate(source, soft, weights)], 1.5),
        ("Gaussian 5x5", GAUSSIAN, [npp.gaussian(source, soft)], 1.8),
        ("rectify, Gaussian 5x5, half resize", fusion.CHAIN, chain, 1.5),
    ):
        workload = f"CUDA, {name}, 4K rgb8 on the device"
        ours = compiled(session, stages, image)
        if on_cpu:
            check(workload, ours(image), compiled(on_cpu, stages, image)(image), 0)
        yield session.compare(workload, on_device(ours, image, "rgb8"), "NPP", npp.waited(*peer), target)


def _at_30_hertz(session: Session, image: np.ndarray) -> Result:
    """Between a camera's frames the GPU, its driver and the processor's caches all go cold."""
    work = on_device(compiled(session, GENERAL, image), image, "rgb8")
    work()
    seconds = []
    for _ in range(max(10, round(30 * session.seconds))):
        time.sleep(1 / 30)
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return Result(
        "CUDA, general 5x5, 4K rgb8 on the device, 30 frames a second", Timing.of(seconds), target=0.2
    )


def _ndt(session: Session, opencl: Runtime) -> Result:
    pair = ndt._recorded(session, session.data) if session.data else ndt._generated(session)
    ours, peer = (
        partial(NdtMatcher(runtime, pair.map, ndt.RESOLUTION).align, pair.scan)
        for runtime in (session.runtime, opencl)
    )
    workload = f"CUDA, NDT, {pair.name}"
    check(workload, ours().transform, peer().transform, 1e-3)
    return session.compare(workload, ours, OPENCL, peer, 1)


def _resnet(session: Session, opencl: Runtime) -> Result:
    image = np.random.default_rng(0).standard_normal((224, 224, 3), np.float32)

    def inference(runtime: Runtime) -> Callable[[], np.ndarray]:
        network = pipeline.compile(runtime)
        frame = runtime.upload(image)
        return lambda: network.on_device(frame)["network"].download()

    with tempfile.TemporaryDirectory() as folder:
        model = graphs.resnet18(graphs.random_resnet18_weights(), Path(folder, "resnet.onnx"))
        pipeline = Pipeline.of(
            [{"op": "network", "model": str(model)}], inputs=[{"name": "image", "type": "tensor"}]
        )
        ours = inference(session.runtime)
        peer = inference(opencl)
        check("CUDA, ResNet-18", ours(), peer(), 1e-3)
    return session.compare("CUDA, ResNet-18, float32", ours, OPENCL, peer, 1)
