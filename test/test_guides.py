"""Follows each guide from its own text. The steps that need a full ROS 2 run wherever one is sourced."""

import shutil
from importlib.util import find_spec

import cv2
import numpy as np
import pytest
import yaml
from camera_rig import RGB, Camera, info_of, rectified
from reader import CHECKOUT, Reader
from ros_rig import image_array, image_message
from ros_rig import rig as rig
from sensor_msgs.msg import CameraInfo, Image, LaserScan

from accel_ros import Pipeline
from accel_ros.simulation import stereo
from accel_ros.workspace import index

EXAMPLE = CHECKOUT / "examples/obstacles"
VIEW = stereo.view(320, 240)
AHEAD = 0.1  # the example's camera is that far in front of the base
BALLS = {"red": (300, 400, 260, 260), "yellow": (680, 330, 160, 160), "green": (1000, 450, 320, 320)}


def with_upstream(*packages):
    missing = [
        name for name in packages if not any((path / "share" / name).is_dir() for path in index.prefixes())
    ]
    if not shutil.which("ros2"):
        missing.append("the ros2 command")
    return pytest.mark.skipif(bool(missing), reason=f"not sourced: {', '.join(missing)}")


def assert_sees_the_crate_and_the_wall(ranges):
    assert np.isfinite(ranges).all(), "an empty bin would clear the costmap"
    angles = -0.5 + 0.03 * (np.arange(len(ranges)) + 0.5)
    forward = np.asarray(ranges) * np.cos(angles) - AHEAD
    crate = forward[(angles > -0.06) & (angles < 0.2)]
    wall = forward[(angles < -0.15) & (angles > -0.45)]
    for found, expected in ((crate, stereo.CRATE), (wall, stereo.WALL)):
        assert found == pytest.approx(expected, rel=0.12)


def assert_publishes_the_scan(rig, frames):
    """`frames` has the pixels and the encoding for each topic, the left camera's first."""
    sends = []
    for (topic, frame), camera in zip(frames.items(), VIEW.cameras.values(), strict=False):
        info = info_of(320, 240, d=[0.0] * 5, k=camera.k, p=camera.p)
        sends.append((rig.publisher(CameraInfo, f"{topic.rpartition('/')[0]}/camera_info"), info))
        sends.append((rig.publisher(Image, topic), image_message(*frame)))
    scans = rig.collect(LaserScan, "/scan")
    rig.until(
        lambda: scans, repeat=lambda: [publisher.publish(message) for publisher, message in sends], every=0.5
    )
    assert scans[0].header.frame_id == "base_link"
    assert_sees_the_crate_and_the_wall(scans[0].ranges)


def assert_sets_a_parameter(reader):
    """`ros2 param` gives up on a node that its daemon has not yet discovered, so this waits for that."""
    command = next(block for _, block in reader.blocks if block.startswith("ros2 param set"))
    node = command.split()[3]
    try:
        reader.run("ros2 daemon start\n")
        reader.run(f"timeout 60 bash -c 'until ros2 node list | grep -qx {node}; do sleep 0.5; done'\n")
        reader.follow()
        assert "Set parameter successful" in reader.printed[-1]
    finally:
        reader.run("ros2 daemon stop\n")


def test_both_obstacle_pipelines_find_the_obstacles_and_no_floor(runtime):
    from_stereo = Pipeline.load(EXAMPLE / "stereo.yaml").compile(runtime, VIEW.cameras)
    from_depth = Pipeline.load(EXAMPLE / "depth.yaml").compile(runtime, VIEW.cameras["left"])
    for results in (from_stereo(VIEW.left, VIEW.right, encoding="mono8"), from_depth(VIEW.depth)):
        assert_sees_the_crate_and_the_wall(results["scan"])
        assert len(results["obstacles"]) > 500 and results["obstacles"]["z"].min() > 0.03


def test_the_obstacles_guide_on_files_and_as_a_module(rig):
    reader = Reader("guides/obstacles.md", rig.folder, rig.env)
    (shown,) = [block for _, block in reader.blocks if "stages:" in block]
    assert yaml.safe_load(shown) == yaml.safe_load((EXAMPLE / "depth.yaml").read_text())
    node = reader.start(rig, reader.follow())
    for camera in ("stereo", "depth"):
        assert_sees_the_crate_and_the_wall(np.load(rig.folder / f"{camera}_scan.npy"))
    assert cv2.imread(str(rig.folder / "stereo_disparity.png")).shape == (480, 640, 3)
    assert len(np.unique(cv2.imread(str(rig.folder / "stereo_obstacles.png")).reshape(-1, 3), axis=0)) > 20
    assert_publishes_the_scan(rig, {"/camera/depth/image_rect_raw": (VIEW.depth, "16UC1")})
    assert node.stop() == 0


@with_upstream()
def test_the_obstacles_guides_launch_files_publish_a_scan(rig):
    reader = Reader("guides/obstacles.md", rig.folder, rig.env)
    reader.follow()  # to the module, which the test above starts
    launch = reader.start(rig, reader.follow())
    pair = {"/left/image_raw": (VIEW.left, "mono8"), "/right/image_raw": (VIEW.right, "mono8")}
    assert_publishes_the_scan(rig, pair)
    assert launch.stop() == 0
    launch = reader.start(rig, reader.follow())
    assert_publishes_the_scan(rig, {"/camera/depth/image_rect_raw": (VIEW.depth, "16UC1")})
    assert_sets_a_parameter(reader)
    assert launch.stop() == 0


def test_the_detector_guide_on_files(rig):
    Reader("guides/detector.md", rig.folder, rig.env).follow()
    before, after = (cv2.imread(str(rig.folder / name)) for name in ("balls.png", "boxes.png"))
    drawn = (before != after).any(axis=2)
    for x, y, width, height in BALLS.values():
        assert drawn[y + height // 2 - 1, x - width // 2 : x + width // 2].all()
        assert not drawn[y, x]


@with_upstream("vision_msgs")
def test_the_detector_guides_node_publishes_the_boxes(rig):
    from vision_msgs.msg import Detection2DArray

    reader = Reader("guides/detector.md", rig.folder, rig.env)
    launch = reader.start(rig, reader.follow())
    results = rig.collect(Detection2DArray, "/detections")
    message = Camera(rig, "/camera/image_raw").ask(results, cv2.imread(str(rig.folder / "balls.png")), "bgr8")
    boxes = {each.results[0].hypothesis.class_id: each.bbox for each in message.detections}
    assert set(boxes) == set(BALLS)
    for name, box in boxes.items():
        found = (box.center.position.x, box.center.position.y, box.size_x, box.size_y)
        assert found == pytest.approx(BALLS[name], abs=2)
    assert_sets_a_parameter(reader)
    assert launch.stop() == 0


def test_the_kernel_guide(rig, need):
    need(shutil.which("oclgrind"), "Oclgrind")
    expected = RGB[::24, ::24].repeat(24, axis=0).repeat(24, axis=1)[:48, :64]
    cv2.imwrite(str(rig.folder / "photo.png"), RGB)
    reader = Reader("guides/kernel.md", rig.folder, rig.env)
    node = reader.start(rig, reader.follow())
    np.testing.assert_array_equal(cv2.imread(str(rig.folder / "pixelated.png")), expected)
    result = Camera(rig, "/camera/image_raw").ask(rig.collect(Image, "/output"), RGB, "rgb8")
    np.testing.assert_array_equal(image_array(result), expected)
    assert node.stop() == 0

    need(find_spec("cuda") and shutil.which("clang-15"), "the `cuda` extra or clang")
    assert reader.follow() is None
    (ptx,) = rig.folder.glob("install/privacy/share/privacy/artefacts/cuda/pixelate.*.ptx")
    assert ".entry _Z8pixelate" in ptx.read_text()  # a C++ name, so the CUDA version was built


@with_upstream("rclcpp_components", "image_proc")
@pytest.mark.timeout(1800)
def test_the_camera_guides_three_graphs_publish_opencvs_pixels(rig):
    lens = info_of(1920, 1080, focal=1920.0, d=(-0.2, 0.05, 0.0, 0.0, 0.0))
    y, x, channel = np.ogrid[:1080, :1920, :3]
    pattern = ((x ^ y) + 80 * channel).astype(np.uint8)
    expected = cv2.resize(rectified(pattern, lens), (960, 540)).astype(int)
    reader = Reader("guides/camera_graph.md", rig.folder, rig.env)
    for graph in ("before", "swapped", "fused"):
        launch = reader.start(rig, reader.follow())
        results = rig.collect(Image, "/resize/image_raw", qos=1)
        rig.until(lambda results=results: results, f"a frame from the {graph} graph")
        rig.node.destroy_subscription(results.subscription)
        np.testing.assert_allclose(image_array(results[0]), expected, rtol=0, atol=2)
        assert ("image_proc::" in launch.log) == (graph == "before")
        assert launch.stop() == 0
    assert reader.follow() is None
