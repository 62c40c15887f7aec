"""AcceleratedNode between ordinary publishers and subscribers."""

import itertools
import json
import signal
import sys

import numpy as np
import pytest
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import DescribeParameters
from rclpy.qos import ReliabilityPolicy
from ros_rig import BEST_EFFORT, LATCHED, image_array, image_message, seconds, stamped
from sensor_msgs.msg import CameraInfo, Image

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
stamps = itertools.count(1)


def frame(frame_id="camera"):
    return image_message(PIXELS, "rgb8", next(stamps), frame_id)


def invert(rig, qos=50, node="Invert", **options):
    process = rig.start(f"sample_nodes:{node}", **options)
    camera, results = rig.publisher(Image, "image", qos), rig.collect(Image, "image_inverted")
    assert np.array_equal(image_array(rig.ask(camera, frame(), results)), ~PIXELS)
    return process, camera, results


def reliability(rig, topic):
    return [end.qos_profile.reliability for end in rig.node.get_subscriptions_info_by_topic(topic)]


@pytest.fixture(scope="module")
def running(module_rig):
    return module_rig, *invert(module_rig, use_sim_time=True)  # with no clock, as before a bag starts


def test_the_result_keeps_the_header(running):
    rig, _, camera, results = running
    sent = frame("left_optical")
    assert rig.ask(camera, sent, results).header == sent.header


def test_an_exception_rejects_that_frame_only(running):
    rig, process, camera, results = running
    camera.publish(frame("bug"))
    rig.ask(camera, frame(), results)
    assert "ZeroDivisionError at" in process.log and "sample_nodes.py" in process.log
    assert "rejected a frame on /image" in rig.status("invert", lambda s: s["rejected"] == "1")["message"]


def test_parameters_have_descriptors_and_change_while_it_runs(running):
    rig = running[0]
    request = DescribeParameters.Request(names=["delay", "device"])
    delay, device = rig.call(DescribeParameters, "/invert/describe_parameters", request).descriptors
    assert delay.description and delay.floating_point_range[0].to_value == 10 and device.read_only
    assert rig.set("invert", delay=1).successful
    rig.status("invert", lambda status: status["delay"] == "1.0")
    assert "must be a number" in rig.set("invert", delay="soon").reason
    assert not rig.set("invert", delay=11).successful
    assert rig.set("invert", delay=0).successful


def test_it_follows_the_publishers_reliability(running):
    rig, _, _, results = running
    assert reliability(rig, "image") == [ReliabilityPolicy.RELIABLE]
    careless = rig.publisher(Image, "image", BEST_EFFORT)
    rig.ask(careless, frame(), results)
    rig.node.destroy_publisher(careless)
    rig.until(lambda: reliability(rig, "image") == [ReliabilityPolicy.RELIABLE])


def test_under_overload_it_takes_the_newest_frame_and_counts_the_rest(running):
    rig, _, camera, results = running
    rig.ask(camera, frame(), results)
    rig.status("invert")  # it may have been sent before that frame was counted
    before = rig.status("invert")
    assert rig.set("invert", delay=0.3).successful
    for _ in range(30):
        camera.publish(last := frame())
    rig.until(lambda: results[-1].header == last.header)
    total = lambda status: int(status["processed"]) + int(status["dropped"])  # noqa: E731
    after = rig.status("invert", lambda status: total(status) == total(before) + 30)
    assert int(after["dropped"]) - int(before["dropped"]) >= 20
    assert rig.set("invert", delay=0).successful


def test_top_shows_the_node_and_its_links(running):
    rig = running[0]

    def view():
        top = rig.run([sys.executable, "-m", "accel_ros.cli", "top", "--json", "--wait", "2"])
        assert top.wait() == 0
        return json.loads(top.log)

    (node,) = rig.until(view)
    assert node["name"] == "/invert" and node["processed"] > 0 and node["compute_ms"] > 0 and node["device"]
    assert {"direction": "out", "topic": "/image_inverted", "transport": "DDS"} in node["links"]


def test_qos_overrides_win_and_a_trace_is_written_on_sigterm(rig):
    overrides = {
        "qos_overrides./image.subscription.reliability": "best_effort",
        "qos_overrides./image_inverted.publisher.durability": "transient_local",
    }
    process, _, _ = invert(rig, parameters=overrides, trace=rig.folder / "trace.json")
    assert reliability(rig, "image") == [ReliabilityPolicy.BEST_EFFORT]
    late = rig.collect(Image, "image_inverted", LATCHED)
    rig.until(lambda: late)
    assert process.stop(signal.SIGTERM) == 0 and "Traceback" not in process.log
    names = {event["name"] for event in json.loads((rig.folder / "trace.json").read_text())}
    assert {"invert", "upload", "compute", "download", "publish"} <= names


def test_a_lazy_node_subscribes_only_while_someone_listens(rig):
    process, camera, results = invert(rig, lazy=True)
    rig.node.destroy_subscription(results.subscription)
    rig.until(lambda: camera.get_subscription_count() == 0)
    rig.ask(camera, frame(), rig.collect(Image, "image_inverted"))
    assert process.stop(signal.SIGINT) == 0 and "Traceback" not in process.log


def test_a_missing_device_gives_way_unless_strict(rig):
    strict = rig.start("sample_nodes:Stereo", device="abacus", strict=True)
    assert strict.wait() == 1 and 'no device matches "abacus"' in strict.log and "Traceback" not in strict.log
    invert(rig, device="abacus")
    assert "fell back to" in rig.status("invert")["message"]


def test_under_strict_a_kernel_with_no_artefact_ends_the_node_even_mid_stream(rig):
    process = rig.start("sample_nodes:Relay", strict=True)
    camera = rig.publisher(Image, "image")
    rig.logged(process, "`strict` forbids compiling", lambda: camera.publish(frame("compile")))
    assert process.wait() == 1


def test_a_wrong_parameter_is_named_at_start(rig):
    ours = rig.start("sample_nodes:Invert", queue_size=0)
    rclpys = rig.start("sample_nodes:Invert", use_sim_time=1)
    assert ours.wait() == 2 and '"queue_size" must be from 1 to 100' in ours.log
    assert rclpys.wait() == 2 and "use_sim_time" in rclpys.log and "Traceback" not in rclpys.log


def test_a_kernel_that_never_returns_ends_the_node(rig):
    process, camera, _ = invert(rig, deadline=2, device="cpu")
    camera.publish(frame("hang"))
    assert process.wait() == 1 and "did not finish within 2 s" in process.log


def test_after_a_device_error_it_rebuilds_and_keeps_its_parameters_but_not_for_ever(rig):
    process, camera, results = invert(rig, device="cpu")
    assert rig.set("invert", delay=0.01).successful
    camera.publish(frame("device error"))
    status = rig.status("invert", lambda status: "recoveries" in status)
    assert "rebuilt the runtime after a device error: the device fell off the bus" in status["message"]
    assert status["delay"] == "0.01"
    rig.ask(camera, frame(), results)
    camera.publish(frame("device error"))
    assert process.wait() == 1 and "Traceback" not in process.log


def test_under_strict_a_device_error_ends_the_node(rig):
    process = rig.start("sample_nodes:Relay", strict=True)
    camera = rig.publisher(Image, "image")
    rig.logged(process, "fell off the bus", lambda: camera.publish(frame("device error")))
    assert process.wait() == 1 and "rebuilt" not in process.log


def test_several_inputs_pair_and_what_is_missing_is_named(rig):
    process = rig.start("sample_nodes:Stereo", remap={"left": "/rig/left/image"})
    left, right = rig.publisher(Image, "/rig/left/image"), rig.publisher(Image, "right")
    images, infos = rig.collect(Image, "paired"), rig.collect(CameraInfo, "paired_info")

    def unpaired():
        left.publish(frame())
        right.publish(frame())

    rig.logged(process, "nothing is arriving on /rig/left/camera_info: it has no publisher", unpaired)
    calibration = rig.publisher(CameraInfo, "/rig/left/camera_info", LATCHED)
    calibration.publish(CameraInfo(width=16))
    rig.logged(
        process,
        "the stamps on /rig/left/image and /rig/left/camera_info and /right never pair",
        unpaired,
    )

    def ask(stamp):
        result = rig.ask(
            left, image_message(PIXELS, "rgb8", stamp), images, (right, image_message(~PIXELS, "rgb8", stamp))
        )
        assert np.array_equal(image_array(result), ~PIXELS)
        return rig.until(lambda: [info for info in infos if seconds(info) == stamp])[0].width

    assert ask(1e6) == 16
    calibration.publish(stamped(CameraInfo(width=32), 0, ""))
    rig.until(lambda: ask(1e6 + next(stamps)) == 32)
    ask(5)  # the bag starts again
    rig.status("stereo", lambda status: int(status["resets"]) >= 1)


def test_a_lifecycle_node_loads_on_configure_and_frees_on_cleanup(rig):
    process = rig.start("sample_nodes:ManagedInvert")
    camera, results = rig.publisher(Image, "image"), rig.collect(Image, "image_inverted")

    def change(name):
        request = ChangeState.Request(transition=Transition(label=name))
        assert rig.call(ChangeState, "/managed/change_state", request).success

    assert "device" not in rig.status("managed")
    for life in (1, 2):
        change("configure")
        assert rig.status("managed", lambda s: "in /image" in s)["in /image"] == "idle"
        change("activate")
        assert np.array_equal(image_array(rig.ask(camera, frame(), results)), ~PIXELS)
        change("deactivate")
        rig.until(lambda: camera.get_subscription_count() == 0)
        change("cleanup")
        rig.until(lambda life=life: process.log.count("the runtime is freed") == life)
    assert process.stop() == 0
