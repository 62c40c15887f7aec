"""Stand-ins for depth_image_proc's nodes, against geometry and, where they are sourced, against them."""

import os
from pathlib import Path

import numpy as np
import pytest
from camera_rig import RGB, Camera, info_of, points_of
from ros_rig import LATCHED, image_array, image_message, seconds, stamped
from ros_rig import rig as rig
from sensor_msgs.msg import CameraInfo, Image, PointCloud2

from accel_ros.errors import InputError
from accel_ros.geometry import pose
from accel_ros.nodes import _frames
from accel_ros.nodes.convert_metric import ConvertMetric
from accel_ros.nodes.point_cloud_xyz_radial import PointCloudXyzRadial
from accel_ros.nodes.point_cloud_xyzi import PointCloudXyzi
from accel_ros.nodes.point_cloud_xyzi_radial import PointCloudXyziRadial
from accel_ros.nodes.point_cloud_xyzrgb_radial import PointCloudXyzrgbRadial
from accel_ros.nodes.register import Register
from accel_ros.testing import Harness

DEPTH = (2000 + 7 * np.arange(64) + 3 * np.arange(48)[:, None]).astype(np.uint16)
DEPTH[15:30, 20:35] = 600
DEPTH[40:, :9] = 0
PREFIXES = os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)
UPSTREAM = next((found for prefix in PREFIXES for found in Path(prefix).glob("lib/depth_image_proc")), None)
needs_upstream = pytest.mark.skipif(
    not (UPSTREAM and _frames.HAS_TF2), reason="depth_image_proc is not sourced"
)


def pinhole(*size, **fields):
    return info_of(*size, d=[0.0] * 5, **fields)


def send_depth(node):
    colour = stamped(pinhole(128, 96, focal=120.0), 0.9, "colour")
    return node.send(image_message(DEPTH, "16UC1", 1.0, "depth"), stamped(pinhole(), 1.0, "depth"), colour)


def test_convert_metric_goes_both_ways():
    with Harness(ConvertMetric) as node:
        metres, *_ = node.send(image_message(DEPTH, "16UC1"))
        np.testing.assert_allclose(image_array(metres), np.where(DEPTH, DEPTH / 1000, np.nan), rtol=2e-7)
        millimetres, *_ = node.send(stamped(metres, 2.0))
    assert millimetres.encoding == "16UC1"
    np.testing.assert_array_equal(image_array(millimetres), DEPTH)


@pytest.mark.parametrize(("use_rgb_timestamp", "stamp"), [(False, 1.0), (True, 0.9)])
def test_registered_depth_has_the_colours_size_frame_and_calibration(use_rgb_timestamp, stamp):
    with Harness(
        Register, {"depth_pose": [0.05, 0.0, 0.0, 0.0, 0.0, 0.0], "use_rgb_timestamp": use_rgb_timestamp}
    ) as node:
        image, *_, info = send_depth(node)
    assert (image.header.frame_id, seconds(image), image.encoding) == ("colour", stamp, "16UC1")
    assert info == stamped(pinhole(128, 96, focal=120.0), stamp, "colour")
    box = np.argwhere(image_array(image) == 600)
    assert [*box.min(axis=0), *box.max(axis=0)] == [30, 40 + 10, 58, 68 + 10]  # 120 px * 0.05 m / 0.6 m


def test_without_extrinsics_nothing_is_registered():
    with (
        Harness(Register) as node,
        pytest.raises(InputError, match=r'from "depth" to "colour".*"depth_pose"'),
    ):
        send_depth(node)


@pytest.mark.parametrize(
    "node_class", [PointCloudXyzi, PointCloudXyzRadial, PointCloudXyziRadial, PointCloudXyzrgbRadial]
)
def test_clouds_have_their_fields(node_class):
    others = {"xyz": [], "xyzi": [image_message(DEPTH + 5, "mono16")], "xyzrgb": [image_message(RGB, "bgr8")]}
    with Harness(node_class) as node:
        points = points_of(node.send(image_message(DEPTH, "16UC1"), *others[node_class.kind], pinhole()))
    rays = np.dstack([*np.meshgrid((np.arange(64) - 32) / 60, (np.arange(48) - 24) / 60), np.ones((48, 64))])
    if node_class is not PointCloudXyzi:
        rays /= np.linalg.norm(rays, axis=2, keepdims=True)
    expected = rays * np.where(DEPTH, DEPTH / 1000, np.nan)[..., None]
    np.testing.assert_allclose(np.dstack([points[axis] for axis in "xyz"]), expected, atol=1e-6)
    if node_class.kind == "xyzi":
        np.testing.assert_array_equal(points["intensity"], DEPTH + 5)
    if node_class.kind == "xyzrgb":
        np.testing.assert_array_equal(points["rgb"], RGB @ [1, 256, 65536])


@needs_upstream
@pytest.mark.parametrize("fills", [False, True])
def test_late_static_transforms_give_upstreams_registration(rig, fills):
    topic = "depth_registered/image_rect"
    ours = rig.start("register", remap={topic: "/ours/image"}, fill_upsampling_holes=fills)
    rig.run([UPSTREAM / "register_node", "--ros-args", "-p", f"fill_upsampling_holes:={fills}"])
    results = [rig.collect(Image, name) for name in ("/ours/image", f"/{topic}")]
    camera = Camera(rig, "/depth/image_rect")
    colour_infos = rig.publisher(CameraInfo, "/rgb/camera_info")
    stamps = iter(range(1, 10_000))

    def send():
        now = next(stamps)
        colour_infos.publish(stamped(pinhole(150, 110, focal=141.3), now, "colour"))
        camera.infos.publish(stamped(pinhole(), now, "depth"))
        camera.images.publish(image_message(DEPTH, "16UC1", now, "depth"))

    rig.logged(ours, 'no transform from "depth" to "colour"', send)
    assert not results[0]
    for child, place in (("depth", [0.1, 0.02, 0, 0, 0, 0.01]), ("colour", [0, 0, 0.01, 0.02, 0, 0])):
        link = _frames.tf_message(
            stamped(Image(), 0, "base").header, child, _frames.pose_message(pose.from_xyz_rpy(place))
        )
        rig.publisher(type(link), "/tf_static", LATCHED).publish(link)
    rig.until(lambda: all(results), "both results", send)
    found, expected = (image_array(messages[-1]).astype(int) for messages in results)
    # Upstream rounds towards zero at the image's edges, and fills between two corners of a pixel, not four.
    differs = abs(found - expected)[4:-4, 4:-4] > (10 if fills else 1)
    assert differs.mean() < (0.01 if fills else 0.001)


@needs_upstream
@pytest.mark.parametrize(
    ("name", "topic"), [("point_cloud_xyzi", "image_rect"), ("point_cloud_xyzi_radial", "image_raw")]
)
def test_clouds_are_upstreams(rig, name, topic):
    rig.start(name, remap={"points": "/ours"})
    rig.run([UPSTREAM / f"{name}_node"])
    results = [rig.collect(PointCloud2, cloud) for cloud in ("/ours", "/points")]
    depths = rig.publisher(Image, f"/depth/{topic}")
    camera = Camera(rig, f"/intensity/{topic}")
    ours, theirs = (
        points_of(
            camera.ask(
                result, RGB[..., 0].copy(), "mono8", info_of(), (depths, image_message(DEPTH, "16UC1"))
            )
        )
        for result in results
    )
    for field in theirs.dtype.names:
        np.testing.assert_allclose(ours[field], theirs[field], atol=2e-6)
