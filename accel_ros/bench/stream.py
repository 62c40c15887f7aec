"""Streams 1080p frames through a chain of real ROS processes, and times each from publish to receipt."""

from __future__ import annotations

import contextlib
import importlib.util
import itertools
import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from accel_ros.bench.measure import TURNS, Session, Timing, check
from accel_ros.errors import AccelError
from accel_ros.geometry.camera import Calibration

CAMERA = Calibration(1920, 1080, (1400, 0, 960, 0, 1400, 540, 0, 0, 1), (-0.28, 0.09, 0.001, -0.0005, 0))
_WEIGHTS = np.random.default_rng(1).uniform(0, 1, (5, 5))
KERNEL = (_WEIGHTS / _WEIGHTS.sum()).astype(np.float32)
PAUSE_SECONDS = 0.02  # between frames, as from a camera, so that each finds the processes asleep
START_SECONDS = 120.0
_TOPICS = {  # of our nodes
    "rectify": ("image", "image_rect"),
    "convolution": ("image", "image_filtered"),
    "resize": ("image/image_raw", "resize/image_raw"),
}
_PARAMETERS = {
    "convolution": [f"kernel:={KERNEL.ravel().tolist()}"],
    "resize": ["scale_width:=0.5", "scale_height:=0.5"],
}
_chains = itertools.count()


def missing() -> str:
    """Why these suites cannot run here, if they cannot."""
    lacking = [name for name in ("rclpy", "cv2") if importlib.util.find_spec(name) is None]
    return f"needs {' and '.join(lacking)}" if lacking else ""


def scene() -> np.ndarray:
    rows, columns, channels = np.ogrid[:1080, :1920, 1:4]
    return (127 + 60 * np.sin(rows * channels / 23) + 60 * np.cos(columns / (7 + channels))).astype(np.uint8)


def opencv_stage(role: str) -> Callable[[np.ndarray], np.ndarray]:
    import cv2

    if role == "rectify":
        maps = cv2.convertMaps(*CAMERA.rectify_map(), cv2.CV_16SC2)
        return lambda image: cv2.remap(image, *maps, cv2.INTER_LINEAR)
    if role == "resize":
        return lambda image: cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_LINEAR)
    return lambda image: cv2.filter2D(image, -1, KERNEL)


@dataclass
class Chain:
    """A source, stages and a sink. `ends` are "accelerated", "ordinary", or "tuned" ordinary ones."""

    session: Session
    ends: str
    stages: Sequence[str] = ()
    ours: bool = True  # whether the stages are our nodes, or rclpy nodes that call OpenCV
    cold: bool = False  # whether the nodes start with an empty cache, and so must compile
    processes: list[subprocess.Popen[str]] = field(default_factory=list)
    _receipts: queue.Queue[str] = field(default_factory=queue.Queue)

    def __enter__(self) -> Chain:
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        self._namespace = f"/bench_{os.getpid()}_{next(_chains)}"
        isolation = {
            "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
            "ROS_STATIC_PEERS": "",
            "ROS_DOMAIN_ID": "101",
        }
        self._env = os.environ | isolation | {"ROS_LOG_DIR": self._folder.name}
        if self.cold:
            self._env["ACCEL_ROS_CACHE"] = self._folder.name
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            for hop, role in enumerate(("source", *self.stages, "sink")):
                self._start(role, hop)
            lines = self.processes[-1].stdout or ()
            threading.Thread(target=self._listen, args=(lines,), daemon=True).start()
            self._settle()
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes:
            if process.stdin:  # a source is waiting there
                with contextlib.suppress(BrokenPipeError):
                    process.stdin.close()
            process.terminate()
        for process in self.processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()
        self._folder.cleanup()

    def stream(self, frames: int, period: float = 0.0, patience: float = 1.0) -> np.ndarray:
        """When each frame that arrived was sent and received, in seconds."""
        while not self._receipts.empty():
            self._receipts.get()
        print(frames, period, file=self.processes[0].stdin, flush=True)
        times: list[list[str]] = []
        with contextlib.suppress(queue.Empty):
            while len(times) < frames:
                times.append(self._receipts.get(timeout=patience).split())
        return np.array(times, float).reshape(-1, 2)

    def _listen(self, lines: Iterable[str]) -> None:
        for line in lines:
            if line[0].isdigit():  # Fast DDS prints its complaints there too
                self._receipts.put(line)

    def _start(self, role: str, hop: int) -> None:
        kind = self.ends if role in ("source", "sink") else "node" if self.ours else "ordinary"
        command = [sys.executable, "-m", "accel_ros.bench.stations", kind, role]
        if kind == "node":
            command = [sys.executable, "-m", f"accel_ros.nodes.{role}"]
        elif kind == "tuned":
            command = [sys.executable, "-m", "accel_ros.nodes.tuned", *command]
        taken, given = _TOPICS[role] if kind == "node" else ("in", "out")
        device = self.session.runtime.device
        selector = f"uuid:{device.uuid}" if device.uuid else device.name
        parameters = [f"device:={json.dumps('cuda' if device.api == 'cuda' else selector)}"]
        rules = [f"__ns:={self._namespace}", f"{taken}:=hop{hop}", f"{given}:=hop{hop + 1}"]
        command += ["--ros-args", *(word for rule in rules for word in ("-r", rule))]
        command += [word for value in parameters + _PARAMETERS.get(role, []) for word in ("-p", value)]
        with self._log.open("a") as log:
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.processes.append(
                subprocess.Popen(command, env=self._env, cwd=self._folder.name, text=True, **pipes)
            )

    def _settle(self) -> None:
        """Waits until frames flow, on the tuned kernels and the final transports, and checks one."""
        give_up = time.monotonic() + START_SECONDS
        while not (len(self.stream(3, 0.1)) == 3 and self._is_warm()):
            if time.monotonic() > give_up or any(process.poll() is not None for process in self.processes):
                raise AccelError(f"the benchmark's nodes did not start:\n{self._log.read_text()[-2000:]}")
        expected = scene()
        for role in self.stages:
            expected = opencv_stage(role)(expected)
        check(
            " to ".join(self.stages), np.load(Path(self._folder.name, "sink.npy")), expected, len(self.stages)
        )

    def _is_warm(self) -> bool:
        count = len(self.stages) * self.ours + 2 * (self.ends == "accelerated")
        if not count:
            return True
        top = [sys.executable, "-m", "accel_ros.cli", "top", "--json", "--wait", "1.5"]
        nodes = json.loads(subprocess.run(top, env=self._env, capture_output=True, check=True).stdout)
        nodes = [node for node in nodes if node["name"].startswith(f"{self._namespace}/")]
        return len(nodes) == count and all(node["values"].get("tuned") != "False" for node in nodes)


def latencies(session: Session, *chains: Chain) -> list[Timing]:
    """One frame at a time, the chains in turns. A frame that is lost or late counts as a second."""
    samples: list[list[float]] = [[] for _ in chains]
    for _ in range(TURNS):
        for chain, seconds in zip(chains, samples, strict=True):
            chain.stream(1)
            end = time.monotonic() + 2 * session.seconds / TURNS
            while time.monotonic() < end:
                time.sleep(PAUSE_SECONDS)
                seconds += np.diff(chain.stream(1)).ravel().tolist() or [1.0]
    return [Timing.of(seconds) for seconds in samples]
