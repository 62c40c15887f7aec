"""A C++ camera's graph in one container: our components beside image_proc's, under the same tuning."""

from __future__ import annotations

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from accel_ros.bench.measure import Footprint, Result, Session, Skipped, Timing, check
from accel_ros.errors import AccelError
from accel_ros.workspace import index

WORKLOAD = "C++ container, 1080p rgb8 at 30 Hz, rectify and half resize"
STAGES: list[dict[str, Any]] = [{"op": "rectify"}, {"op": "resize", "scale": 0.5}]
OURS = "accel_ros_components"
PATIENCE = 120.0  # seconds for a load, or for the first frame and its plan
RESULT = "resize/image_raw"


@dataclass(frozen=True)
class Component:
    package: str
    plugin: str
    remappings: Sequence[str] = ()
    parameters: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Measurement:
    latency: Timing
    processor: Timing  # for each frame, the camera's and the sink's share included
    megabytes: float
    pixels: np.ndarray


def run(session: Session) -> Iterator[Result | Footprint | Skipped]:
    if missing := [name for name in ("rclcpp_components", OURS, "image_proc") if not _prefix(name)]:
        yield Skipped(WORKLOAD, f"source a workspace with {' and '.join(missing)}")
        return
    device = {"device": session.runtime.device.name}
    if session.runtime.device.api == "cuda":
        device = {"device": "cuda"}
    with tempfile.TemporaryDirectory(prefix="accel_ros-bench-") as folder:
        file = Path(folder, "pipeline.yaml")
        file.write_text(json.dumps({"format": 1, "stages": STAGES}))
        remappings = ["image:=image_raw", f"output:={RESULT}"]
        pipeline = Component(OURS, "accel_ros::PipelineNode", remappings, {"pipeline": str(file), **device})
        graphs = [_chain("image_proc", "image_proc", {}), [pipeline], _chain(OURS, "accel_ros", device)]
        peer, fused, chained = (
            _measure(graph, max(3, round(5 * session.seconds)), folder) for graph in graphs
        )
    check(WORKLOAD, fused.pixels, peer.pixels, 2)
    check(WORKLOAD, chained.pixels, peer.pixels, 2)
    on_cpu = session.runtime.device.type == "cpu"
    for name, ours, theirs, target in (
        ("PipelineNode, latency", fused.latency, peer.latency, 2.0),
        ("PipelineNode, processor time a frame", fused.processor, peer.processor, 2.0),
        ("RectifyNode and ResizeNode, latency", chained.latency, peer.latency, 1.5),
    ):
        yield Result(f"{WORKLOAD}: {name}", ours, "image_proc", theirs, target if on_cpu else None)
    if on_cpu:
        name = f"{WORKLOAD}: PipelineNode, resident beside image_proc's {peer.megabytes:.0f} MB"
        yield Footprint(name, fused.megabytes, round(1.25 * peer.megabytes))


def _chain(package: str, namespace: str, device: dict[str, str]) -> list[Component]:
    half = {"scale_width": 0.5, "scale_height": 0.5}
    return [
        Component(package, f"{namespace}::RectifyNode", ["image:=image_raw"], device),
        Component(package, f"{namespace}::ResizeNode", ["image/image_raw:=image_rect"], half | device),
    ]


def _measure(graph: Sequence[Component], seconds: int, folder: str) -> Measurement:
    from sensor_msgs.msg import Image
    from std_msgs.msg import Float32MultiArray

    with ExitStack() as cleanup:
        container = _Container(cleanup, folder)
        sink = Component(OURS, "accel_ros::bench::Sink", [f"image:={RESULT}"])
        for component in (Component(OURS, "accel_ros::bench::Camera"), *graph, sink):
            container.load(component)
        reports = container.collect(Float32MultiArray, "latency_ms")
        container.until(lambda: sum(len(report.data) > 5 for report in reports) >= 2, "frames")
        reports.clear()
        costs = []
        for second in range(seconds):
            before = container.processor_seconds()
            container.until(lambda second=second: len(reports) > second, "the sink's report")  # type: ignore[misc]
            costs.append((container.processor_seconds() - before) / max(1, len(reports[second].data)))
        latency = Timing.of([milliseconds / 1e3 for report in reports for milliseconds in report.data])
        megabytes = container.megabytes()
        images = container.collect(Image, RESULT)  # only now, since a frame over DDS costs much
        container.until(lambda: images, "a result")
        pixels = np.frombuffer(images[0].data, np.uint8).reshape(images[0].height, -1, 3)
        return Measurement(latency, Timing.of(costs), megabytes, pixels)


class _Container:
    """A real component_container with our allocator and transport settings, in a namespace of its own."""

    def __init__(self, cleanup: ExitStack, folder: str) -> None:
        import rclpy
        from composition_interfaces.srv import LoadNode
        from rclpy.executors import SingleThreadedExecutor

        os.environ.setdefault("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
        self._namespace = f"/accel_ros_bench_{time.monotonic_ns()}"
        self._log = Path(folder, "container.log")
        program = f"{_prefix('rclcpp_components')}/lib/rclcpp_components/component_container"
        words = [
            sys.executable,
            "-m",
            "accel_ros.nodes.tuned",
            program,
            "--ros-args",
            "-r",
            f"__ns:={self._namespace}",
        ]
        with self._log.open("w") as log:
            self._process = subprocess.Popen(words, stdout=log, stderr=log)
        cleanup.callback(self._stop)
        context = rclpy.Context()
        rclpy.init(args=[], context=context, signal_handler_options=rclpy.SignalHandlerOptions.NO)
        cleanup.callback(context.try_shutdown)
        self._node = rclpy.create_node("meter", namespace=self._namespace, context=context)
        cleanup.callback(self._node.destroy_node)
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(self._node)
        self._loader = self._node.create_client(LoadNode, "ComponentManager/_container/load_node")
        self.until(self._loader.service_is_ready, "the container")

    def load(self, component: Component) -> None:
        from rclpy.parameter import Parameter

        request = self._loader.srv_type.Request(
            package_name=component.package,
            plugin_name=component.plugin,
            node_namespace=self._namespace,
            remap_rules=component.remappings,
            parameters=[
                Parameter(key, value=value).to_parameter_msg() for key, value in component.parameters.items()
            ],
            extra_arguments=[Parameter("use_intra_process_comms", value=True).to_parameter_msg()],
        )
        reply = self._loader.call_async(request)
        self.until(reply.done, component.plugin)
        if not reply.result().success:
            raise AccelError(f"{component.plugin} does not load: {reply.result().error_message}")

    def collect(self, message_type: type, topic: str) -> list[Any]:
        messages: list[Any] = []
        self._node.create_subscription(message_type, topic, lambda message: messages.append(message), 10)
        return messages

    def until(self, condition: Callable[[], object], what: str) -> None:
        give_up = time.monotonic() + PATIENCE
        while not condition():
            if self._process.poll() is not None or time.monotonic() > give_up:
                raise AccelError(
                    f"gave up waiting for {what}. The container said:\n{self._log.read_text()[-2000:]}"
                )
            self._executor.spin_once(timeout_sec=0.2)

    def processor_seconds(self) -> float:
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self) -> float:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) * 1024 / 1e6

    def _stop(self) -> None:
        self._process.send_signal(signal.SIGINT)
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def _prefix(package: str) -> Path | None:
    return next(
        (path for path in index.prefixes() if (path / index.RESOURCES / "packages" / package).exists()), None
    )
