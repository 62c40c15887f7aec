"""Streams as cameras and bags really send them. Every frame must come out, or be counted."""

import random
import resource
from pathlib import Path

import numpy as np
import pytest
from paired_streams import recording, reference
from rclpy.qos import ReliabilityPolicy
from ros_rig import BEST_EFFORT, LATCHED, image_array, image_message, seconds, stamped
from sensor_msgs.msg import CameraInfo, Image, Range

PIXELS = np.zeros((2, 2), np.uint8)


def ledger(status, topic="/image"):
    return {
        name: int(count) for name, count in (word.split("=") for word in status[f"frames {topic}"].split())
    }


def test_a_burst_goes_whole_and_in_order_through_nodes_that_wait(rig):
    """The second node is slow and has a short queue, so the first must wait for it over handles."""
    rig.start("sample_nodes:Relay", overload="wait")
    rig.start("sample_nodes:Invert", remap={"image": "relayed"}, overload="wait", queue_size=2, delay=0.01)
    camera, results = rig.publisher(Image, "image", 200), rig.collect(Image, "image_inverted", 200)
    rig.status("invert", lambda status: status["in /relayed"] == "shared memory")
    rig.ask(camera, image_message(PIXELS, "mono8", 0), results)
    for stamp in range(1, 101):
        camera.publish(image_message(PIXELS, "mono8", stamp))
    rig.until(lambda: seconds(results[-1]) == 100)
    assert [seconds(result) for result in results if seconds(result)] == list(range(1, 101))
    assert rig.status("invert")["dropped"] == "0"


def test_what_the_middleware_loses_is_counted_with_two_publishers_whose_numbers_differ(rig):
    rig.start("sample_nodes:Invert", queue_size=2, delay=0.2)
    first, second = rig.publisher(Image, "image"), rig.publisher(Image, "image")
    for _ in range(500):
        second.publish(Image())  # before the node is there
    results = rig.collect(Image, "image_inverted")
    for stamp, camera in enumerate((first, second)):
        rig.ask(camera, image_message(PIXELS, "mono8", stamp), results)
    before = ledger(rig.status("invert", lambda status: ledger(status)["waiting"] == 0))
    for stamp in range(2, 22):
        (first, second)[stamp % 2].publish(image_message(PIXELS, "mono8", stamp))
        rig.executor.spin_once(timeout_sec=0.005)
    rig.until(lambda: seconds(results[-1]) == 21)
    after = ledger(rig.status("invert", lambda status: ledger(status)["waiting"] == 0))
    assert after["received"] - before["received"] == 20 and after["lost"] > before["lost"]


def test_durability_follows_the_publishers_unless_the_author_fixes_it(rig):
    latched = [rig.publisher(Range, topic, LATCHED) for topic in ("map", "fresh")]
    for publisher in latched:
        publisher.publish(Range(range=7.0))
    rig.start("sample_nodes:Maps")
    copies = rig.collect(Range, "copy", LATCHED)
    assert rig.until(lambda: copies)[0].range == 7.0

    def policies(topic):
        return [end.qos_profile.reliability for end in rig.node.get_subscriptions_info_by_topic(topic)]

    passing = rig.publisher(Range, "map", BEST_EFFORT)  # the node subscribes anew, and again when it goes
    rig.until(lambda: policies("map") == [ReliabilityPolicy.BEST_EFFORT])
    rig.node.destroy_publisher(passing)
    rig.until(lambda: policies("map") == [ReliabilityPolicy.RELIABLE])
    status = rig.status("maps")
    assert (ledger(status, "/map")["received"], ledger(status, "/fresh")["received"]) == (1, 0)
    assert policies("fresh") == [ReliabilityPolicy.BEST_EFFORT]


@pytest.fixture(scope="module")
def linked(module_rig):
    """A driver with no stamps, whose frames reach a relay by handles."""
    rig = module_rig
    driver, relay = rig.start("sample_nodes:Numbered"), rig.start("sample_nodes:Relay", queue_size=100)
    results = rig.collect(Image, "relayed", 1000)
    rig.connect(results)
    rig.status("relay", lambda status: status["in /image"] == "shared memory")
    return rig, driver, relay, results


def stop_and_count(rig):
    """Stops the driver, and returns the relay's ledger once it accounts for every frame of the driver's."""
    assert rig.set("numbered", frames=0).successful
    sent = int(rig.status("numbered")["sent"])
    sent = max(sent, int(rig.status("numbered")["sent"]))  # the first report may have been on its way
    return sent, ledger(rig.status("relay", lambda status: ledger(status)["waiting"] == 0))


def test_a_publisher_that_joins_and_leaves_reorders_and_repeats_nothing(linked):
    rig, _, _, results = linked
    assert rig.set("numbered", frames=10**6).successful
    rig.until(lambda: results)
    ordinary = rig.publisher(Image, "image")
    rig.connect(ordinary)
    theirs = []

    def publish():
        theirs.append(len(theirs))
        ordinary.publish(image_message(np.array([[1, theirs[-1]]], np.uint16), "mono16", 0, ""))

    rig.status("numbered", lambda status: status["out /image"] == "DDS", publish)
    rig.until(lambda: [1, theirs[-1]] in [image_array(result)[0].tolist() for result in results[-300:]])
    rig.node.destroy_publisher(ordinary)
    rig.status("relay", lambda status: status["in /image"] == "shared memory")
    sent, counts = stop_and_count(rig)
    rig.until(lambda: len(results) == counts["processed"])
    pixels = [image_array(result)[0].tolist() for result in results]
    for source in (0, 1):
        numbers = [number for own, number in pixels if own == source]
        assert numbers == sorted(set(numbers))
    assert counts["received"] == sent + len(theirs) == counts["processed"] + counts["dropped"]


def test_a_node_that_is_out_of_descriptors_for_a_while_goes_on_and_counts_what_it_missed(linked):
    rig, driver, relay, results = linked
    sent_before, before = stop_and_count(rig) if results else (0, {"received": 0})
    limits = resource.prlimit(relay.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(relay.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    assert rig.set("numbered", frames=10**6, width=5000).successful  # a new size brings new descriptors
    rig.logged(relay, "out of file descriptors")
    resource.prlimit(relay.pid, resource.RLIMIT_NOFILE, limits)
    rig.until(lambda: results and results[-1].width == 5000)
    sent, after = stop_and_count(rig)
    assert after["received"] - before["received"] == sent - sent_before and after["rejected"] > 0
    assert len(list(Path(f"/proc/{driver.pid}/fd").iterdir())) < 300


def test_live_pairs_are_those_of_the_plain_reference(rig):
    rig.start("sample_nodes:Stereo", overload="wait", slop=1.0)
    topics = [rig.publisher(Image, topic, 200) for topic in ("left", "right")]
    rig.publisher(CameraInfo, "camera_info", LATCHED).publish(stamped(CameraInfo(), 0, ""))
    results = rig.collect(Image, "paired", 200)
    first = image_message(PIXELS, "mono8", 1)
    rig.ask(topics[0], first, results, (topics[1], first))
    arrivals, period = recording(random.Random(3))
    for stream, (stamp, camera, number) in arrivals:
        message = image_message(PIXELS + number, "mono8", 0, camera)
        message.header.stamp.sec, message.header.stamp.nanosec = divmod(stamp, 10**9)
        topics[stream].publish(message)
    expected = [left.value for left, _ in reference(arrivals, period / 2)]
    rig.until(lambda: sum(seconds(result) > 1 for result in results) >= len(expected))
    assert sorted(result.data[0] for result in results if seconds(result) > 1) == expected
