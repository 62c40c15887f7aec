"""Small nodes, written as a maintainer would, for the tests to start."""

import ctypes
import faulthandler
import os
import random
import signal
import time
import weakref
import zlib
from collections import deque

import numpy as np
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image, Range
from std_msgs.msg import Header

from accel_ros.errors import DeviceError
from accel_ros.ros import AcceleratedLifecycleNode, AcceleratedNode, HostImage, run
from accel_ros.ros.process.profile import DdsProfile
from accel_ros.runtime import Kernel

SOURCE = """
kernel void invert(global const uchar *in, global uchar *out) {
    out[get_global_id(0)] = ~in[get_global_id(0)];
}
kernel void spin(global const uchar *in, volatile global uchar *out, int rounds) {
    while (rounds--) out[0] += in[0];
}
kernel void hang(volatile global uchar *flag) { while (flag[0] != 1) flag[1]++; }
kernel void astray(global uchar *bytes, long far) { bytes[far] = 1; }
"""


def kernel(runtime, entry):
    return Kernel(runtime, runtime.compile("sample", SOURCE), entry)


class Invert(AcceleratedNode):
    """A frame's frame_id can ask for a fault."""

    def __init__(self):
        super().__init__("invert")
        self.invert = kernel(self.runtime, "invert")
        self.parameter("delay", 0.0, "Seconds to sleep on each frame", bounds=(0, 10))
        self.on_parameters(self.status.values.update, "delay")
        lazy = self.parameter("lazy", False, "Subscribe only while someone listens")
        self.kept = None
        self.keep = self.parameter("keep", False, "Write every result into one array")
        self.accelerate(Image, "image", Image, "image_inverted", self.process, lazy=lazy)

    def process(self, image):
        time.sleep(self.status.values["delay"])
        if image.header.frame_id == "bug":
            return 1 / 0
        if image.header.frame_id == "device error":
            raise DeviceError("the device fell off the bus")
        if image.header.frame_id == "hang":
            kernel(self.runtime, "hang")(self.runtime.zeros(2, "u1"), global_size=1)
        if image.header.frame_id == "astray":
            kernel(self.runtime, "astray")(image, 1 << 44, global_size=1)
        result = self.kept or image.empty_like()
        result.header = image.header
        self.kept = result if self.keep else None
        self.invert(image, result, global_size=(image.size,))
        return result


class Stereo(AcceleratedNode):
    """Passes on the right image, and the left one's CameraInfo."""

    def __init__(self):
        super().__init__("stereo")
        self.status.values["resets"] = 0
        self.accelerate(
            [Image, CameraInfo, Image],
            ["left", "camera_info", "right"],
            [Image, CameraInfo],
            ["paired", "paired_info"],
            lambda left, info, right: (right, info),
            slop=self.parameter("slop", 0.0, "Seconds"),
            on_reset=self.reset,
        )

    def reset(self):
        self.status.values["resets"] += 1


class ManagedInvert(AcceleratedLifecycleNode):
    def __init__(self):
        super().__init__("managed")

    def load(self):
        self.invert = kernel(self.runtime, "invert")
        self.parameter("unused", 1, "Declared at each configure")
        self.accelerate(Image, "image", Image, "image_inverted", self.process)
        weakref.finalize(self.runtime, print, "the runtime is freed", flush=True)

    def process(self, image):
        result = image.empty_like()
        self.invert(image, result, global_size=(image.size,))
        return result


class Relay(AcceleratedNode):
    """It needs no kernel, so it starts quickly and runs under `strict`."""

    def __init__(self):
        super().__init__("relay")
        self.accelerate(Image, "image", Image, "relayed", self.process)

    def process(self, image):
        if image.header.frame_id == "device error":
            raise DeviceError("the device fell off the bus")
        if image.header.frame_id == "ruined context":
            error = DeviceError("an illegal access ruined the context")
            error.fatal = True
            raise error
        if image.header.frame_id == "compile":
            kernel(self.runtime, "invert")
        return image


class Maps(AcceleratedNode):
    """Passes on a type that has no form on the device. On `fresh`, the author fixes the QoS."""

    def __init__(self):
        super().__init__("maps")
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.accelerate(Range, "map", Range, self.output(Range, "copy", latched), lambda message: message)
        self.accelerate(Range, "fresh", [], [], lambda message: None, qos=qos_profile_sensor_data)


class Outdated(AcceleratedNode):
    """A strict node that calls an installed kernel as an older version of it was called."""

    def __init__(self):
        super().__init__("outdated")
        self.runtime.strict = False
        invert = kernel(self.runtime, "invert")
        self.runtime.strict = True
        self.accelerate(Image, "image", [], [], lambda image: invert(image, global_size=1))


class Busy(AcceleratedNode):
    """Its kernel takes as long as the parameter `rounds` says."""

    def __init__(self):
        super().__init__("busy")
        self.spin = kernel(self.runtime, "spin")
        self.rounds = self.parameter("rounds", 1, "Of the kernel's loop")
        self.accelerate(Image, "image", Image, "spun", self.process)

    def process(self, image):
        result = image.empty_like()
        self.spin(image, result, self.rounds, global_size=1)
        return result


class Stuck(Relay):
    """Its shutdown never ends, and holds the GIL meanwhile."""

    def destroy_node(self):
        ctypes.PyDLL(None).pause()


class Skewed(AcceleratedNode):
    """Publishes host memory at an odd address, and reports how it reaches a flow on the same runtime."""

    def __init__(self):
        super().__init__("skewed")
        frame, output = (
            HostImage(np.zeros(65, np.uint8)[1:].reshape(8, 8), "mono8"),
            self.output(Image, "odd"),
        )
        self.create_timer(0.1, lambda: output.publish(frame))
        self.accelerate(Image, "odd", [], [], self.process)

    def process(self, image):
        self.status.values["offset"] = image.block.host.ctypes.data % 128


class Unsharing(Relay):
    def __init__(self):
        super().__init__()
        self.engine.sharing.open = self.refuse

    def refuse(self, fd, kind, extent):
        os.close(fd)
        raise DeviceError("the driver imports nothing")


class Camera(AcceleratedNode):
    """A driver that fills shared buffers. Each frame's frame_id is its checksum."""

    def __init__(self, name="camera"):
        super().__init__(name)
        self.camera = self.output(Image, "image")
        self.create_timer(self.parameter("period", 0.01, "Seconds"), self.capture)

    def capture(self):
        pixels = self.camera.buffer((300, 400), np.uint8)
        pixels[:] = np.frombuffer(random.randbytes(400), np.uint8)
        header = Header(stamp=self.get_clock().now().to_msg(), frame_id=str(zlib.crc32(pixels)))
        self.camera.publish(HostImage(pixels, "mono8", header))


def is_whole(image):
    return str(zlib.crc32(image.runtime.memory.read(image))) == image.header.frame_id


class Numbered(AcceleratedNode):
    """A driver that leaves its stamps at zero. The first pixels hold a zero and the frame's number."""

    def __init__(self):
        super().__init__("numbered")
        self.camera = self.output(Image, "image")
        self.sent = 0
        self.parameter("frames", 0, "How many to have sent")
        self.parameter("width", 2, "Of its one row")
        self.create_timer(0.004, self.capture)

    def capture(self):
        if self.sent < self.get_parameter("frames").value:
            pixels = np.zeros((1, self.get_parameter("width").value), np.uint16)
            pixels[0, 1] = self.sent
            self.camera.publish(HostImage(pixels, "mono16"))
            self.sent += 1
            self.status.values["sent"] = self.sent


class Robot(Camera):
    """Sends its frames to a Relay, and exits when enough have come back whole."""

    def __init__(self):
        super().__init__("robot")
        self.checked = []
        self.flow = self.accelerate(
            Image, "relayed", [], [], lambda image: self.checked.append(is_whole(image))
        )
        self.create_timer(0.1, self.finish)

    def finish(self):
        if len(self.checked) >= 20:
            assert all(self.checked)
            print("checked 20 frames over", self.flow.inputs[0].transport)
            raise KeyboardInterrupt


NEWEST, BAD = 0, 1  # the stamp of the last frame to come whole by handle, and how many were not whole


class Checker(AcceleratedNode):
    """Checks each frame as it comes, and again after holding it while others come."""

    def __init__(self, name, counts):
        super().__init__(name)
        self.counts, self.held, self.seen = counts, deque(maxlen=4), deque(maxlen=100)
        self.flow = self.accelerate(Image, "relayed", [], [], self.process)

    def process(self, image):
        self.held.append(image)
        if image.header in self.seen or not all(map(is_whole, (image, self.held[0]))):
            self.counts[BAD] += 1
        elif any(reader.ready for reader in list(self.flow.inputs[0].links.values())):
            self.counts[NEWEST] = image.header.stamp.sec * 10**9 + image.header.stamp.nanosec
        self.seen.append(image.header)


QUICK_DISCOVERY = """<builtin><discovery_config>
<leaseAnnouncement><sec>0</sec><nanosec>250000000</nanosec></leaseAnnouncement>
</discovery_config></builtin></rtps>"""


def serve(name, counts, env):
    os.environ.update(env)
    xml = DdsProfile._xml  # by default, a restart may wait three seconds for its peers' next announcement
    DdsProfile._xml = lambda self: (
        xml(self) if self.loopback else xml(self).replace("</rtps>", QUICK_DISCOVERY)
    )
    faulthandler.register(signal.SIGUSR1)
    nodes = {"camera": Camera, "relay": Relay}
    run(nodes.get(name) or (lambda: Checker(name, counts)), [])
