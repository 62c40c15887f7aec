"""Nodes on a real GPU, through the CUDA driver."""

import itertools

import numpy as np
import pytest
from ros_rig import image_array, image_message
from sensor_msgs.msg import Image

from accel_ros.runtime.devices import matching

pytestmark = pytest.mark.skipif(not matching("cuda"), reason="no GPU has the CUDA driver")

PIXELS = np.random.default_rng(0).integers(0, 256, (200, 150, 3), np.uint8)


@pytest.mark.parametrize(("first", "second"), [("cuda", "cuda"), ("gpu", "cuda"), ("cuda", "gpu")])
def test_handles_pass_between_processes_under_either_driver(rig, first, second):
    rig.start("sample_nodes:Invert", name="first", remap={"image_inverted": "middle"}, device=first)
    rig.start("sample_nodes:Invert", name="second", remap={"image": "middle"}, device=second)
    camera = rig.publisher(Image, "/image")
    results = rig.collect(Image, "/image_inverted")
    stamps = itertools.count(1)

    def ask():
        stamp = next(stamps)
        pixels = np.roll(PIXELS, stamp, axis=0)
        answer = rig.ask(camera, image_message(pixels, "rgb8", stamp), results)
        np.testing.assert_array_equal(image_array(answer), pixels)

    rig.status("second", lambda status: "device" in status.get("in /middle", ""), ask)
    for _ in range(10):
        ask()


def test_an_illegal_access_ends_the_node_with_the_cause(rig):
    process = rig.start("sample_nodes:Invert", device="cuda")
    camera = rig.publisher(Image, "/image")
    rig.ask(camera, image_message(PIXELS, "rgb8"), rig.collect(Image, "/image_inverted"))
    camera.publish(image_message(PIXELS, "rgb8", 2, "astray"))
    assert process.wait() == 1 and "illegal memory access" in process.log
