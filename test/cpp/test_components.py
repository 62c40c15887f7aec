"""The components in a real component_container. These run wherever rclcpp is sourced.

They build the packages first, which takes minutes. ACCEL_ROS_TEST_WORKSPACE names a folder to keep them in.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
from camera_rig import DEVICE, RGB, Camera, info_of, points_of, rectified
from rcl_interfaces.srv import GetParameters, ListParameters
from rclpy.parameter import Parameter, parameter_value_to_python
from ros_rig import BEST_EFFORT, LATCHED, image_array, image_message, seconds, stamped
from sensor_msgs.msg import CameraInfo, Image, LaserScan, PointCloud2
from std_msgs.msg import Float32MultiArray
from workspaces import write

from accel_ros import Pipeline
from accel_ros.backends.driver import unregistered
from accel_ros.cli import main
from accel_ros.formats import messages
from accel_ros.geometry.encoding import Format
from accel_ros.workspace import index

CHECKOUT = Path(__file__).parents[2]
CONTAINERS = [path for prefix in index.prefixes() for path in prefix.glob("lib/rclcpp_components")]
LOAD = "/ComponentManager/_container/load_node"
HALF = {"scale_width": 0.5, "scale_height": 0.5}
pytestmark = [pytest.mark.skipif(not CONTAINERS, reason="rclcpp is not sourced"), pytest.mark.timeout(1800)]


@pytest.fixture(scope="module")
def sourced(tmp_path_factory):
    """The environment of a workspace with the components, the example, and a new package."""
    root = Path(os.environ.get("ACCEL_ROS_TEST_WORKSPACE") or tmp_path_factory.mktemp("workspace"))
    if not (root / "src/fresh").exists():
        assert main(["new", "--cpp", str(root / "src/fresh")]) == 0
    paths = ["src/fresh", CHECKOUT / "components", CHECKOUT / "examples/vignette_cpp"]
    subprocess.run([sys.executable, "-m", "colcon", "build", "--base-paths", *paths], cwd=root, check=True)
    shown = subprocess.check_output(["bash", "-c", ". install/setup.bash && env -0"], cwd=root, text=True)
    env = dict(entry.split("=", 1) for entry in shown.split("\0") if entry)
    return {name: env[name] for name in ("AMENT_PREFIX_PATH", "LD_LIBRARY_PATH")} | {"WORKSPACE": str(root)}


class Container:
    def __init__(self, rig, env, program="component_container"):
        self.rig = rig
        self.process = rig.run([CONTAINERS[0] / program], env)

    def request(self, plugin, remap=None, package="accel_ros_components", name="", **parameters):
        from composition_interfaces.srv import LoadNode

        values = {"device": DEVICE, **parameters}
        return LoadNode.Request(
            package_name=package,
            plugin_name=plugin if "::" in plugin.removeprefix("bench::") else f"accel_ros::{plugin}",
            node_name=name,
            remap_rules=[f"{old}:={new}" for old, new in (remap or {}).items()],
            parameters=[Parameter(key, value=value).to_parameter_msg() for key, value in values.items()],
            extra_arguments=[Parameter("use_intra_process_comms", value=True).to_parameter_msg()],
        )

    def try_to_load(self, *words, **settings):
        from composition_interfaces.srv import LoadNode

        return self.rig.call(LoadNode, LOAD, self.request(*words, **settings))

    def load(self, *words, **settings):
        reply = self.try_to_load(*words, **settings)
        assert reply.success, reply.error_message
        return reply.unique_id

    def unload(self, number):
        from composition_interfaces.srv import UnloadNode

        request = UnloadNode.Request(unique_id=number)
        assert self.rig.call(UnloadNode, "/ComponentManager/_container/unload_node", request).success


@pytest.fixture
def container(rig, sourced):
    started = Container(rig, sourced)
    yield started
    assert started.process.stop() == 0


def write_pipeline(rig, stages, name="pipeline.yaml", **fields):
    (rig.folder / name).write_text(json.dumps({"format": 1, "stages": stages, **fields}))
    return str(rig.folder / name)


def parameter(rig, node, name):
    (value,) = rig.call(GetParameters, f"/{node}/get_parameters", GetParameters.Request(names=[name])).values
    return parameter_value_to_python(value)


def assert_near(message, expected, tolerance=1):
    np.testing.assert_allclose(image_array(message).astype(int), expected, rtol=0, atol=tolerance)


def test_each_has_the_python_nodes_parameters_and_topics(rig, container):
    def parameters(node):
        names = rig.call(ListParameters, f"/{node}/list_parameters", ListParameters.Request()).result.names
        names = [
            name for name in names if not any(word in name for word in ("/compressed", "/parameter_events"))
        ]
        values = rig.call(GetParameters, f"/{node}/get_parameters", GetParameters.Request(names=names)).values
        return dict(zip(names, map(parameter_value_to_python, values), strict=True))

    file = write_pipeline(rig, [{"op": "rectify"}, {"op": "gaussian", "size": 5}])
    for node in ("rectify", "resize", "debayer", "crop_decimate", "pipeline"):
        given = {"pipeline": file} if node == "pipeline" else {}
        container.load(f"{node.title().replace('_', '')}Node", **given)
        python = rig.start(node, name="python_" + node, device=DEVICE, **given)
        rig.status("python_" + node)
        expected = parameters("python_" + node)
        for name in ("trace", "compressed_format", "jpeg_quality"):
            del expected[name]
        assert parameters(node) == expected  # the `qos_overrides` among them name every topic
        python.stop()


@pytest.mark.parametrize("device", [DEVICE, "oclgrind"])
def test_a_chain_gives_opencvs_pixels_and_passes_frames_within_the_process(rig, sourced, need, device):
    """The simulator has memory of its own, so frames between the two are the adapted type, as on a GPU."""
    env = {}
    if device == "oclgrind":
        env = {"OCL_ICD_VENDORS": str(need(unregistered().get("oclgrind"), "Debian's Oclgrind"))}
    container = Container(rig, sourced | env)
    container.load("RectifyNode", {"image": "/camera/image_raw"}, device=device)
    container.load(
        "ResizeNode",
        {"image/image_raw": "/image_rect", "camera_info": "/camera/camera_info"},
        device=device,
        **HALF,
    )
    camera = Camera(rig, "/camera/image_raw")
    results = rig.collect(Image, "/resize/image_raw")
    infos = rig.collect(CameraInfo, "/resize/camera_info")
    result = camera.ask(results, RGB, "rgb8", info_of())
    assert_near(result, cv2.resize(rectified(RGB, info_of()), (32, 24)), 2)
    assert result.header.frame_id == "camera"
    info = rig.until(lambda: infos, "a CameraInfo")[-1]
    assert (info.width, info.height, info.k[0]) == (32, 24, 30.0)
    status = rig.status("resize", lambda status: int(status["processed"]))
    assert status["in /image_rect"] == "intra-process" and status["tuned"] == "True"
    assert (float(status["upload_ms"]) < float(status["compute_ms"])) or device != "oclgrind"

    flat = info_of(d=[0.0] * 5)  # image_proc passes such a camera's image on
    unmoved = cv2.resize(RGB, (32, 24))
    rig.until(
        lambda: abs(image_array(camera.ask(results, RGB, "rgb8", flat)) - unmoved.astype(int)).max() <= 1
    )
    camera.until_logged(container.process, 'unknown encoding "rgb9"', RGB, "rgb9", flat)
    assert container.process.stop() == 0


def test_debayer_and_crop_decimate(rig, container):
    container.load("DebayerNode")
    crop = {"offset_x": 8, "width": 32, "decimation_x": 2, "decimation_y": 2, "target_frame_id": "small"}
    container.load("CropDecimateNode", {"in/image_raw": "/image_color"}, **crop)
    camera = Camera(rig, "/image_raw", "/camera_info")
    mono, colour, cropped = (
        rig.collect(Image, name) for name in ("/image_mono", "/image_color", "/out/image_raw")
    )
    infos = rig.collect(CameraInfo, "/out/camera_info")
    bayer = RGB[..., 0]
    bgr = image_array(camera.ask(colour, bayer, "bayer_rggb8", info_of()))
    assert abs(bgr - cv2.cvtColor(bayer, cv2.COLOR_BayerBG2BGR).astype(int))[2:-2, 2:-2].max() <= 1
    result = camera.ask(cropped, bayer, "bayer_rggb8", info_of())
    assert np.array_equal(image_array(result), bgr[::2, 8:40:2]) and result.header.frame_id == "small"
    info = rig.until(lambda: infos, "a CameraInfo")[-1]
    assert (info.binning_x, info.roi.x_offset, info.roi.width, info.roi.do_rectify) == (2, 8, 32, True)
    assert rig.set("crop_decimate", offset_x=64).successful
    camera.until_logged(container.process, "outside the image", bayer, "bayer_rggb8", info_of())
    rig.until(lambda: parameter(rig, "crop_decimate", "offset_x") == 8, "the value before")
    for results in (mono, colour):
        assert np.array_equal(image_array(camera.ask(results, bayer, "mono8")), bayer)


def test_parameters_change_while_frames_flow_and_wrong_ones_are_refused(rig, container):
    container.load("ResizeNode", **HALF)
    camera = Camera(rig, "/image/image_raw")
    results = rig.collect(Image, "/resize/image_raw")
    assert camera.ask(results, RGB, "rgb8", info_of()).width == 32
    assert "cannot be 0" in rig.set("resize", scale_width=0.0).reason
    assert not rig.set("resize", interpolation=9).successful
    assert rig.set("resize", scale_width=2).successful
    rig.until(lambda: camera.ask(results, RGB, "rgb8", info_of()).width == 128)
    assert camera.ask(results, RGB[:, :32], "rgb8", info_of(width=32)).width == 64
    assert (
        'parameter "queue_size" must be from 1'
        in container.try_to_load("ResizeNode", queue_size=0).error_message
    )
    assert (
        "no device matches" in container.try_to_load("ResizeNode", device="absent", strict=True).error_message
    )
    container.load("ResizeNode", name="spare", device="absent")
    assert "fell back to" in rig.status("spare")["message"]


def test_a_pipelines_options_and_file_can_be_set(rig, container):
    assert (
        'unknown stage "blurr"'
        in container.try_to_load(
            "PipelineNode", pipeline=write_pipeline(rig, [{"op": "blurr"}])
        ).error_message
    )
    container.load(
        "PipelineNode", pipeline=write_pipeline(rig, [{"op": "box", "size": 3}]), **{"stages.box.size": 5}
    )
    camera = Camera(rig, "/image")
    results = rig.collect(Image, "/output")

    def gives(expected):
        return abs(image_array(camera.ask(results, RGB, "rgb8")) - expected.astype(int)).max() <= 1

    assert gives(cv2.blur(RGB, (5, 5)))
    assert rig.set("pipeline", {"stages.box.size": -1}).successful
    rig.until(lambda: gives(cv2.blur(RGB, (5, 5))) and "keeping the options before" in container.process.log)
    rig.until(lambda: parameter(rig, "pipeline", "stages.box.size") == 5, "the value before")
    smaller = image_array(camera.ask(results, RGB[:40], "rgb8"))
    assert abs(smaller - cv2.blur(RGB[:40], (5, 5)).astype(int)).max() <= 1
    assert rig.set("pipeline", {"stages.box.size": 3}).successful
    rig.until(lambda: gives(cv2.blur(RGB, (3, 3))))
    assert (
        "other topics"
        in rig.set("pipeline", pipeline=write_pipeline(rig, [{"op": "rectify"}], "other.yaml")).reason
    )
    assert rig.set("pipeline", pipeline=write_pipeline(rig, [{"op": "flip", "vertical": True}])).successful
    rig.until(lambda: gives(RGB[::-1]))
    assert rig.set("pipeline", {"stages.flip.horizontal": True}).successful
    rig.until(lambda: gives(RGB[::-1, ::-1]))


def test_two_inputs_pair_and_give_a_cloud_and_a_scan(rig, container, cpu):
    stages = [
        {"op": "add", "from": ["near", "far"]},
        {"op": "depth_to_cloud", "name": "organised"},
        {"op": "crop_box", "name": "points", "min": [-9, -9, 0], "max": [9, 9, 2.0]},
        {"op": "laser_scan", "name": "scan", "min_height": 0.0, "max_height": 3.0},
    ]
    fields = {"inputs": ["near", "far"], "outputs": ["organised", "points", "scan"]}
    container.load("PipelineNode", pipeline=write_pipeline(rig, stages, **fields))
    depth = RGB[..., 0].astype(np.uint16) * 8
    camera = Camera(rig, "/near", "/camera_info")
    other = (rig.publisher(Image, "/far"), image_message(depth, "16UC1"))
    topics = {"organised": PointCloud2, "points": PointCloud2, "scan": LaserScan}
    organised, points, scan = (
        camera.ask(rig.collect(kind, name), depth, "16UC1", info_of(), other) for name, kind in topics.items()
    )
    expected = Pipeline.of(stages, **fields).compile(cpu, messages.calibration(info_of()))(depth, depth)
    assert np.allclose(points_of(organised)["z"], depth * 2e-3) and organised.is_dense
    assert 0 < points.width < depth.size and np.array_equal(
        points_of(points)["x"][0], expected["points"]["x"]
    )
    np.testing.assert_allclose(
        scan.ranges, expected["scan"], rtol=1e-6
    )  # a GPU rounds square roots its own way
    assert np.isfinite(scan.ranges).any() and scan.angle_min < 0 < scan.angle_increment


def test_a_stereo_pair_gives_a_disparity_image(rig, container, cpu):
    from stereo_msgs.msg import DisparityImage

    stages = [{"op": "disparity", "from": ["left", "right"], "disparities": 16, "method": "block"}]
    fields = {"inputs": ["left", "right"]}
    stages += [{"op": "disparity_to_depth", "name": "depth"}]
    fields["outputs"] = ["disparity", "depth"]
    remap = {"left": "/left/image", "right": "/right/image"}
    container.load("PipelineNode", remap, pipeline=write_pipeline(rig, stages, **fields))
    left = np.ascontiguousarray(RGB[..., 0])
    right = np.roll(left, -4, axis=1)
    infos = {"left": info_of(d=[0.0] * 5), "right": info_of(d=[0.0] * 5)}
    infos["right"].p[3] = -6.0
    other = Camera(rig, "/right/image")
    others = [(other.infos, infos["right"]), (other.images, image_message(right, "mono8"))]
    result = Camera(rig, "/left/image").ask(
        rig.collect(DisparityImage, "/disparity"), left, "mono8", infos["left"], *others
    )
    cameras = {name: messages.calibration(info) for name, info in infos.items()}
    compiled = Pipeline.of(stages, **fields).compile(cpu, cameras)
    expected = compiled(left, right)["disparity"]
    assert np.array_equal(image_array(result.image), expected) and (abs(expected - 4) < 0.5).any()
    assert (result.f, result.t) == pytest.approx((60, 0.1))
    details = compiled.plan(*[Format.image(64, 48, "mono8")] * 2).outputs["disparity"].details
    window = result.valid_window
    assert (window.x_offset, window.y_offset, window.width, window.height) == tuple(details["valid_window"])
    shared = remap | {"right/camera_info": "/left/camera_info"}
    container.load("PipelineNode", shared, name="one_info", pipeline=write_pipeline(rig, stages, **fields))


def test_it_is_idle_without_a_listener_and_follows_its_publishers_qos(rig, container):
    container.load("RectifyNode")
    images = rig.publisher(Image, "/image", BEST_EFFORT)
    rig.publisher(CameraInfo, "/camera_info", LATCHED).publish(stamped(info_of(), 0))
    assert rig.status("rectify")["in /image"] == "not subscribed" and not images.get_subscription_count()
    results = rig.collect(Image, "/image_rect")
    rig.logged(container.process, "nothing is arriving on /image: it has 1 publisher")
    assert_near(rig.ask(images, image_message(RGB, "rgb8"), results), rectified(RGB, info_of()))
    rig.node.destroy_subscription(results.subscription)
    rig.until(lambda: not images.get_subscription_count(), "the node to unsubscribe")


def test_every_frame_of_a_burst_waits_for_its_turn_if_asked(rig, container):
    container.load(
        "PipelineNode", pipeline=write_pipeline(rig, [{"op": "box"}]), overload="wait", queue_size=2
    )
    images = rig.publisher(Image, "/image", 100)
    results = rig.collect(Image, "/output", 100)
    rig.ask(images, image_message(RGB, "rgb8", 0), results)
    for number in range(1, 41):  # of a new size, so that all come while it is planned
        images.publish(image_message(RGB[:40], "rgb8", number))
    rig.until(lambda: seconds(results[-1]) == 40, "the last frame")
    assert [seconds(result) for result in results if result.height == 40] == list(range(1, 41))


def test_bad_messages_and_damaged_plans_are_reported_and_the_container_lives(rig, sourced):
    cache = rig.folder / "cache"
    container = Container(rig, sourced | {"ACCEL_ROS_CACHE": str(cache)})
    number = container.load("RectifyNode")
    camera = Camera(rig, "/image", "/camera_info")
    results = rig.collect(Image, "/image_rect")
    good = image_array(camera.ask(results, RGB, "rgb8", info_of()))
    for cause, fields in {
        "the data is too short": {"height": 4800},
        "step is 10": {"step": 10},
        "the image is empty": {"width": 0},
        "past the limit": {"width": 2**32 - 1, "step": 2**32 - 1},
    }.items():
        message = image_message(RGB, "rgb8", -5)
        for name, value in fields.items():
            setattr(message, name, value)
        rig.logged(container.process, cause, lambda message=message: camera.images.publish(message))
    for cause, info in {
        "the calibration is for 640x480": info_of(640, 480),
        "K is all zero": CameraInfo(),
        "D holds NaN": info_of(d=[float("nan")] * 5),
    }.items():
        camera.until_logged(container.process, cause, RGB, "rgb8", info)
    assert int(rig.status("rectify")["rejected"]) >= 7
    container.unload(number)
    for plan in (cache / "plans").iterdir():
        plan.write_bytes(plan.read_bytes()[:-500])
    container.load("RectifyNode")
    assert np.array_equal(image_array(camera.ask(results, RGB, "rgb8", info_of())), good)
    assert "is damaged; planning again" in container.process.log and container.process.stop() == 0


def test_under_strict_it_runs_a_stored_plan_and_no_python(rig, sourced):
    calibration = {"image_width": 64, "image_height": 48, "distortion_model": "plumb_bob"}
    info = info_of()
    matrices = {
        "camera_matrix": info.k,
        "distortion_coefficients": info.d,
        "rectification_matrix": info.r,
        "projection_matrix": info.p,
    }
    for name, values in matrices.items():
        rows = 1 if len(values) == 5 else 3
        calibration[name] = {"rows": rows, "cols": len(values) // rows, "data": list(map(float, values))}
    (rig.folder / "lens.yaml").write_text(json.dumps(calibration))
    plan = rig.folder / "robot/share/accel_ros/plans/nearest.plan"
    words = [
        "--input",
        "64x48:rgb8",
        "--camera-info",
        str(rig.folder / "lens.yaml"),
        "--set",
        "interpolation=0",
    ]
    assert main(["plan", "accel_ros::RectifyNode", *words, "--device", DEVICE, "-o", str(plan)]) == 0
    container = Container(
        rig, sourced | {"AMENT_PREFIX_PATH": f"{rig.folder}/robot:{sourced['AMENT_PREFIX_PATH']}"}
    )
    container.load("RectifyNode", strict=True, interpolation=0)
    camera = Camera(rig, "/image", "/camera_info")
    result = image_array(camera.ask(rig.collect(Image, "/image_rect"), RGB, "rgb8", info))
    assert (
        set(np.unique(result)) <= {0, *np.unique(RGB)}
        and abs(result - rectified(RGB, info).astype(int)).mean() < 12
    )
    camera.until_logged(container.process, "has no stored plan for 64x48:bgr8", RGB, "bgr8", info)


def test_under_strict_a_plan_with_no_calibration_serves_an_uncalibrated_camera(rig, sourced):
    file = write_pipeline(rig, [{"op": "flip", "vertical": True}])
    plan = rig.folder / "robot/share/accel_ros/plans/flip.plan"
    assert main(["plan", file, "--input", "64x48:rgb8", "--device", DEVICE, "-o", str(plan)]) == 0
    container = Container(
        rig, sourced | {"AMENT_PREFIX_PATH": f"{rig.folder}/robot:{sourced['AMENT_PREFIX_PATH']}"}
    )
    container.load("PipelineNode", pipeline=file, strict=True, use_camera_info=True)
    infos = rig.collect(CameraInfo, "/output/camera_info")
    result = Camera(rig, "/image", "/camera_info").ask(
        rig.collect(Image, "/output"), RGB, "rgb8", CameraInfo()
    )
    assert np.array_equal(image_array(result), RGB[::-1])
    info = rig.until(lambda: infos, "a CameraInfo")[-1]
    assert (info.width, info.height, any(info.k)) == (64, 48, False)


def streaming_container(rig, sourced, program, stuck_on):
    """Its `accel-ros` never answers a request with the word `stuck_on`, and writes its id to `stuck`."""
    stick = f'case "$3" in *{stuck_on}*) echo $$ >{rig.folder}/stuck; exec sleep 600;; esac'
    command = f'#!/bin/sh\n{stick}\nexec {sys.executable} -m accel_ros.cli "$@"\n'
    folder = write(rig.folder / "bin", {"accel-ros": command})
    env = {"PATH": f"{folder}:{os.environ['PATH']}", "ACCEL_ROS_CACHE": str(rig.folder / "cache")}
    container = Container(rig, sourced | env, program)
    container.load("bench::Camera", width=64, height=48)
    container.load("bench::Sink", {"image": "/image_raw"})
    return container


def stuck_planner_while_frames_flow(rig):
    stuck = rig.folder / "stuck"
    planner = int(rig.until(lambda: stuck.exists() and stuck.read_text(), "the planner"))
    reports = rig.collect(Float32MultiArray, "/latency_ms")
    rig.until(lambda: len(reports) > 1 and reports[-1].data, "frames at the sink")
    return planner


def test_with_several_threads_reading_a_pipelines_file_holds_up_no_other_node(rig, sourced):
    from composition_interfaces.srv import LoadNode

    container = streaming_container(rig, sourced, "component_container_mt", stuck_on="pipeline")
    client = rig.node.create_client(LoadNode, LOAD)
    rig.until(client.service_is_ready, "the container")
    reply = client.call_async(
        container.request("PipelineNode", pipeline=write_pipeline(rig, [{"op": "box"}]))
    )
    os.kill(stuck_planner_while_frames_flow(rig), signal.SIGTERM)
    rig.until(reply.done, "the reply")
    assert "`accel-ros plan` crashed" in reply.result().error_message and container.process.stop() == 0


def test_planning_holds_up_no_other_node_and_no_unload(rig, sourced):
    container = streaming_container(rig, sourced, "component_container", stuck_on="inputs")
    first = write_pipeline(rig, [{"op": "box"}])
    number = container.load("PipelineNode", {"image": "/image_raw"}, pipeline=first)
    rig.collect(Image, "/output")
    planner = Path(f"/proc/{stuck_planner_while_frames_flow(rig)}")

    assert rig.set("pipeline", pipeline=write_pipeline(rig, [{"op": "gaussian"}], "second.yaml")).successful
    names = partial(rig.call, ListParameters, "/pipeline/list_parameters", ListParameters.Request())
    rig.until(lambda: "stages.gaussian.size" in names().result.names, "the second pipeline")
    assert planner.exists()
    container.unload(number)
    assert not planner.exists() and container.process.stop() == 0


def test_memory_is_flat_over_frames_and_over_loads_and_unloads(rig, sourced):
    """With several threads, so that unloads meet callbacks that are running.

    They share one heap: on many cores, glibc's heaps for each thread take hundreds of loads to settle.
    """
    container = Container(rig, sourced | {"MALLOC_ARENA_MAX": "1"}, "component_container_mt")
    container.load("bench::Camera", width=320, height=240, rate=500.0)
    container.load("bench::Sink", {"image": "/image_rect"})
    reports = rig.collect(Float32MultiArray, "/latency_ms")

    def frames():
        return sum(len(report.data) for report in reports)

    def memory_after(count):
        while frames() < count:
            goal = min(count, frames() + 200)
            rig.until(lambda goal=goal: frames() >= goal, "frames")
        return container.process.memory

    number = container.load("RectifyNode", {"image": "/image_raw"})
    before = memory_after(1000)
    after = memory_after(11_000)
    print(f"memory over 10,000 frames: {before >> 10} to {after >> 10} KiB")
    assert after - before < 4 << 20
    marks = {}
    for turn in range(121):
        container.unload(number)
        number = container.load("RectifyNode", {"image": "/image_raw"})
        time.sleep(0.02 * (turn % 12))  # before it subscribes, while it loads its plan, and amid frames
        marks[turn] = (
            container.process.memory,
            len(list(Path(f"/proc/{container.process.pid}/fd").iterdir())),
        )
    early, late = (
        np.median([marks[turn] for turn in range(start, start + 12)], axis=0) for start in (9, 109)
    )
    print(f"memory and files over 100 loads: {early} to {late}")
    assert late[0] - early[0] < 6 << 20 and late[1] <= early[1]
    memory_after(frames() + 100)
    assert container.process.stop() == 0


@pytest.mark.skipif(not shutil.which("ros2"), reason="`ros2` is not on PATH")
@pytest.mark.parametrize("package", ["accel_ros_components", "vignette_cpp", "fresh"])
def test_frames_go_through_the_launch_files(rig, sourced, package):
    if package == "accel_ros_components":
        process = rig.run(["ros2", "launch", package, "image_proc.launch.py", "namespace:=camera"], sourced)
        results = rig.collect(Image, "/camera/image_rect_color")
        assert_near(
            Camera(rig, "/camera/image_raw").ask(results, RGB, "rgb8", info_of()), rectified(RGB, info_of())
        )
    elif package == "vignette_cpp":
        process = rig.run(["ros2", "launch", package, "camera.launch.xml"], sourced)
        raw, even, small = (
            rig.collect(Image, f"/camera/{name}") for name in ("image_raw", "image_even", "resize/image_raw")
        )
        rig.until(lambda: raw and even and small, "frames")
        y, x = np.mgrid[:480, :640]
        gain = 1 + 0.5 * ((2 * x + 1 - 640) ** 2 + (2 * y + 1 - 480) ** 2) / (640**2 + 480**2)
        assert_near(even[0], np.minimum(image_array(raw[0]) * gain[..., None], 255))
        assert (small[0].width, small[0].height) == (320, 240)
    else:
        process = rig.run(["ros2", "launch", package, "invert.launch.py"], sourced)
        assert_near(
            Camera(rig, "/image").ask(rig.collect(Image, "/image_inverted"), RGB, "rgb8"), 255 - RGB, 0
        )
        words = ["test", "--base-paths", "src/fresh", "--return-code-on-test-failure"]
        subprocess.run([sys.executable, "-m", "colcon", *words], cwd=sourced["WORKSPACE"], check=True)
    assert process.stop() == 0 and "has died" not in process.log and "from source" not in process.log
