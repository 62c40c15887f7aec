"""The processes of a timed graph: sources, sinks, and the rclpy nodes with OpenCV that are our peers.

A source publishes when a line on its input says "COUNT SECONDS_APART". A sink prints each frame's age.
"""

import sys
import threading
import time
from array import array
from collections.abc import Callable
from typing import Any

import numpy as np
import rclpy
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from accel_ros.bench.stream import CAMERA, opencv_stage, scene
from accel_ros.formats.messages import info_fields
from accel_ros.geometry.encoding import Format
from accel_ros.ros import AcceleratedNode, DeviceImage, HostImage, run


def _serve_source(node: Node, publish: Callable[[Header], None]) -> None:
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    info = CameraInfo(**info_fields(CAMERA, Format.image(CAMERA.width, CAMERA.height, "rgb8")))
    node.create_publisher(CameraInfo, "camera_info", latched).publish(info)

    for line in sys.stdin:
        count, period = map(float, line.split())
        start = time.monotonic()
        for number in range(int(count)):
            time.sleep(max(0, start + number * period - time.monotonic()))
            header = Header(frame_id="camera")
            header.stamp.sec, header.stamp.nanosec = divmod(time.monotonic_ns(), 10**9)
            publish(header)


class _Receipts:
    """Saves the first frame to be checked."""

    def __init__(self, node: Node) -> None:
        self._path = f"{node.get_name()}.npy"

    def note(self, header: Header, pixels: np.ndarray) -> None:
        now = time.monotonic()
        if self._path:
            np.save(self._path, pixels)
            self._path = ""
        print(header.stamp.sec + header.stamp.nanosec / 1e9, now, flush=True)


def _pixels(message: Image) -> np.ndarray:
    return np.frombuffer(message.data, np.uint8).reshape(message.height, message.width, 3)


def _message(pixels: np.ndarray, header: Header) -> Image:
    message = Image(header=header, height=pixels.shape[0], width=pixels.shape[1], encoding="rgb8")
    message.step, message.data = pixels[0].nbytes, array("B")
    message.data.frombytes(pixels.data.cast("B"))
    return message


class Source(AcceleratedNode):
    def __init__(self) -> None:
        super().__init__("source")
        camera, pixels = self.output(Image, "out"), scene()
        frame = camera.buffer(pixels.shape, pixels.dtype)
        frame[:] = pixels

        def publish(header: Header) -> None:
            camera.publish(HostImage(frame, "rgb8", header))

        threading.Thread(target=_serve_source, args=(self, publish), daemon=True).start()


class Sink(AcceleratedNode):
    aligns_inputs = False

    def __init__(self) -> None:
        super().__init__("sink")
        self.receipts = _Receipts(self)
        self.accelerate(Image, "in", [], [], self.process)

    def process(self, image: DeviceImage) -> None:
        self.receipts.note(image.header, self.runtime.memory.read(image))


def _ordinary(role: str) -> Node:
    node = Node(role)
    if role == "sink":
        receipts = _Receipts(node)
        node.create_subscription(Image, "in", lambda m: receipts.note(m.header, _pixels(m)), 10)
        return node
    publisher = node.create_publisher(Image, "out", 10)
    if role == "source":
        message = _message(scene(), Header())

        def publish(header: Header) -> None:
            message.header = header
            publisher.publish(message)

        _serve_source(node, publish)
    else:
        stage = opencv_stage(role)
        node.create_subscription(
            Image, "in", lambda m: publisher.publish(_message(stage(_pixels(m)), m.header)), 10
        )
    return node


def main(kind: str, role: str, *_: Any) -> None:
    if kind == "accelerated":
        run(Source if role == "source" else Sink)
    else:
        rclpy.init()
        rclpy.spin(_ordinary(role))


if __name__ == "__main__":
    main(*sys.argv[1:])
