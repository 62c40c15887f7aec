"""What compiling costs a running program: stalls, the time to a tuned pipeline, and memory."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from accel_ros.bench.measure import Footprint, Result, Session, Skipped, Timing
from accel_ros.bench.scenes import noise
from accel_ros.bench.stream import Chain, missing
from accel_ros.errors import AccelError
from accel_ros.pipeline import Pipeline
from accel_ros.runtime import Runtime, compiler
from accel_ros.runtime.environment import overridden

STAGES = 30
FRAMES = 300
PATIENCE_SECONDS = 600
MEMORY = "resident memory of the convolution node, 1080p rgb8, after compiling"


def run(session: Session) -> Iterator[Result | Footprint | Skipped]:
    one, stall = _until_tuned(session, 1)
    workload = "a thread's longest stall during a background compile"
    yield Result(workload, Timing.of([stall]), "the compile", Timing.of([one]), 20)
    many, _ = _until_tuned(session, STAGES)
    workload = f"{STAGES} 3x3 stages, from cold to tuned"
    yield Result(workload, Timing.of([many]), "one stage", Timing.of([one]), 1 / 20)
    yield Skipped(MEMORY, missing()) if missing() else _node_memory(session)


def _until_tuned(session: Session, count: int) -> tuple[float, float]:
    """The seconds that it took, and the longest that this thread was held up meanwhile."""
    weights = np.random.default_rng(0).uniform(0, 1, (count, 3, 3))
    stages = [{"op": "convolve", "kernel": (kernel / kernel.sum()).tolist()} for kernel in weights]
    image = noise(64, 64, "rgb8")
    # This loads the generic kernel, which an installation has prebuilt.
    pipeline = Pipeline.of(stages).compile(Runtime(session.runtime.device), background=True)
    time.sleep(compiler.IDLE_SECONDS + 0.5)  # a cold start includes that of the compiler's process
    with tempfile.TemporaryDirectory() as empty, overridden(ACCEL_ROS_CACHE=empty):
        start = time.perf_counter()
        pipeline(image)
        stall = 0.0
        while not pipeline.tuned:
            before = time.perf_counter()
            time.sleep(0.001)
            stall = max(stall, time.perf_counter() - before - 0.001)
            if before - start > PATIENCE_SECONDS:
                raise AccelError(f"a pipeline of {count} stages stayed on the generic kernel")
        return time.perf_counter() - start, stall


def _node_memory(session: Session) -> Footprint:
    with Chain(session, "tuned", ["convolution"], cold=True) as chain:
        for _ in range(FRAMES):  # one at a time, so that no backlog is counted
            chain.stream(1)
        status = Path(f"/proc/{chain.processes[1].pid}/status").read_text()
    fields = dict(line.split(":", 1) for line in status.splitlines())
    kibibytes = sum(int(fields[name].split()[0]) for name in ("RssAnon", "RssFile"))
    return Footprint(f"{MEMORY}, shared segments aside", kibibytes * 1024 / 1e6, target=200)
