"""The processes of the `overhead` suite. A relay prints its processor time for a frame, batch by batch."""

import contextlib
import os
import signal
import sys
import time

import numpy as np
import rclpy
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from accel_ros.ros import AcceleratedNode, DeviceImage, HostImage, run

SHAPE = (160, 160, 3)  # the smallest square that is allocated in shareable memory, as a real frame is
PERIOD = 0.005
BATCH = 10
WARM_UP_SECONDS = 2.5  # by then the routes have settled


class Meter:
    def __init__(self, batches: int) -> None:
        self._left = batches
        self._frames = 0
        self._first_at = 0.0
        self._used = 0.0

    def count(self) -> None:
        self._frames += 1
        if self._frames % BATCH:
            return
        before = self._used
        self._used = time.process_time()
        self._first_at = self._first_at or time.monotonic()
        if self._left and time.monotonic() > self._first_at + WARM_UP_SECONDS:
            print((self._used - before) / BATCH, flush=True)
            self._left -= 1
            if not self._left:
                os.kill(os.getpid(), signal.SIGINT)


class Ends(AcceleratedNode):
    def __init__(self) -> None:
        super().__init__("ends")
        self.camera = self.output(Image, "in")
        self.accelerate(Image, "out", [], [], lambda image: None)
        self.create_timer(PERIOD, self.capture)

    def capture(self) -> None:
        header = Header(stamp=self.get_clock().now().to_msg(), frame_id="camera")
        self.camera.publish(HostImage(self.camera.buffer(SHAPE, np.uint8), "rgb8", header))


class Relay(AcceleratedNode):
    aligns_inputs = False

    def __init__(self, meter: Meter) -> None:
        super().__init__("relay")
        self.meter = meter
        self.accelerate(Image, "in", Image, "out", self.process)

    def process(self, image: DeviceImage) -> DeviceImage:
        self.meter.count()
        return image.empty_like()


def ordinary_relay(meter: Meter) -> None:
    rclpy.init()
    node = Node("relay")
    publisher = node.create_publisher(Image, "out", 10)

    def pass_on(message: Image) -> None:
        meter.count()
        publisher.publish(message)

    node.create_subscription(Image, "in", pass_on, 10)
    with contextlib.suppress(KeyboardInterrupt, rclpy.executors.ExternalShutdownException):
        rclpy.spin(node)


def main(role: str, batches: str, *_: str) -> None:
    meter = Meter(int(batches))
    if role == "ends":
        run(Ends)
    elif role == "relay":
        run(lambda: Relay(meter))
    else:
        ordinary_relay(meter)


if __name__ == "__main__":
    main(*sys.argv[1:])
