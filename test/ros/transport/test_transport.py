"""Accelerated nodes in processes of their own, with ordinary ones beside them."""

import itertools
import os
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from ros_rig import image_array, image_message, seconds
from sensor_msgs.msg import Image

from accel_ros.ros.transport.route import Route, to_keep_open
from accel_ros.runtime.devices import matching

DEVICE = "gpu" if matching("gpu") else "cpu"
stamps = itertools.count(1)


def pixels(stamp):
    return np.random.default_rng(round(stamp)).integers(0, 256, (200, 150, 3), np.uint8)


def frame():
    return image_message(pixels(stamp := next(stamps)), "rgb8", stamp)


def test_handles_replace_messages_and_no_frame_is_lost_or_doubled_when_the_transport_switches(rig):
    shared = {"namespace": "/robot", "device": DEVICE}
    rig.start(
        "sample_nodes:Invert", name="second", remap={"image": "middle", "image_inverted": "/out"}, **shared
    )
    rig.status("robot/second")
    rig.start(
        "sample_nodes:Invert", name="first", remap={"image": "/in", "image_inverted": "middle"}, **shared
    )
    camera, results = rig.publisher(Image, "/in"), rig.collect(Image, "/out")
    rig.ask(camera, frame(), results)
    first = next(stamps) + 1

    def stream():
        camera.publish(sent := frame())
        rig.until(lambda: results[-1].header == sent.header)

    def transport(node, key, wanted):
        rig.status(f"robot/{node}", lambda status: wanted(status[f"{key} /robot/middle"]), stream)

    transport("second", "in", lambda text: text.startswith("shared"))
    transport("first", "out", lambda text: text.startswith("shared"))  # and no message is made

    viewer = rig.collect(Image, "/robot/middle")
    transport("first", "out", lambda text: text.startswith("DDS, shared") and viewer)
    assert np.array_equal(image_array(viewer[-1]), ~pixels(seconds(viewer[-1])))

    ordinary = rig.publisher(Image, "/robot/middle")
    transport("first", "out", lambda text: text == "DDS")
    last = next(stamps)
    rig.ask(ordinary, image_message(~pixels(last), "rgb8", last), results)
    rig.node.destroy_publisher(ordinary)
    transport("second", "in", lambda text: text.startswith("shared"))

    received = [seconds(result) for result in results if seconds(result) >= first and seconds(result) != last]
    assert received == [stamp for stamp in range(first, next(stamps)) if stamp != last]
    assert all(np.array_equal(image_array(result), pixels(seconds(result))) for result in results)


@pytest.mark.parametrize(("old", "new"), [(Route.HANDLES, Route.MESSAGES), (Route.MESSAGES, Route.HANDLES)])
def test_the_old_transport_outlasts_the_refresh_that_starts_the_new_one(old, new):
    assert [to_keep_open(new, old, seconds) for seconds in (0, 0.1, 0.5)] == [old | new, old | new, new]


def test_a_node_that_reuses_its_output_array_does_not_overwrite_a_held_frame(rig):
    rig.start("sample_nodes:Invert", name="first", remap={"image_inverted": "middle"}, keep=True)
    rig.start("sample_nodes:Invert", name="slow", remap={"image": "middle"}, delay=0.1)
    camera, results = rig.publisher(Image, "image"), rig.collect(Image, "image_inverted")
    rig.status("slow", lambda status: status.get("in /middle") == "shared memory")
    results.clear()
    rig.until(lambda: len(results) >= 5, repeat=lambda: camera.publish(frame()), every=0.02)
    assert all(np.array_equal(image_array(result), pixels(seconds(result))) for result in results)


def test_a_node_that_cannot_open_the_memory_goes_back_to_messages_and_says_why(rig):
    rig.start("sample_nodes:Camera", period=0.1)
    rig.start("sample_nodes:Unsharing")
    rig.status("relay", lambda status: status["in /image"] == "DDS (reliable; the driver imports nothing)")
    results = rig.collect(Image, "relayed")
    assert rig.until(lambda: results)[0].header.frame_id == str(zlib.crc32(results[0].data))


def test_a_stream_is_offloaded_to_another_host_over_dds(rig, need):
    need(os.geteuid() == 0, "the right to make network namespaces")
    hosts = rig.run(
        ["unshare", "--net", "--mount", "sh", Path(__file__).with_name("two_hosts.sh"), sys.executable],
        {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"},
    )
    assert hosts.wait() == 0
    assert "checked 20 frames over DDS (reliable; a publisher is ordinary or on another host)" in hosts.log
