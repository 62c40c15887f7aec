"""The stand-ins for stereo_image_proc, and a stereo pipeline in a node, over DDS."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import stereo_reference
from camera_rig import Camera, info_of, points_of
from ros_rig import image_array, image_message
from ros_rig import rig as rig
from sensor_msgs.msg import PointCloud2
from stereo_msgs.msg import DisparityImage
from stereo_scenes import pair_of

from accel_ros.errors import InputError
from accel_ros.nodes.disparity import Disparity
from accel_ros.nodes.point_cloud import PointCloud
from accel_ros.testing import Harness

SHIFT = 6  # of the right camera's principal point
LEFT, RIGHT = pair_of(np.full((60, 160), 200 * 0.1 / 2 - SHIFT))  # a wall 2 m away


def infos(baseline=0.1):
    left, right = (info_of(160, 60, focal=200.0, d=[0.0] * 5) for _ in range(2))
    right.k[2] = right.p[2] = 80 + SHIFT
    right.p[3] = -200 * baseline
    return left, right


def send_pair(node, stamp, left=LEFT, right=RIGHT, baseline=0.1, lag=0.0):
    left_info, right_info = infos(baseline)
    images = image_message(left, "mono8", stamp, "left"), image_message(right, "mono8", stamp + lag, "right")
    left_info.header, right_info.header = (image.header for image in images)
    return node.send(images[0], left_info, images[1], right_info)


def ask(rig, namespace, topic, results):
    left = Camera(rig, f"{namespace}/left/{topic}")
    right = Camera(rig, f"{namespace}/right/{topic}")
    left_info, right_info = infos()
    others = (right.images, image_message(RIGHT, "mono8")), (right.infos, right_info)
    return left.ask(results, LEFT, "mono8", left_info, *others)


def assert_is_the_wall(cloud):
    points = points_of(cloud)
    np.testing.assert_allclose([points[axis][40, 120] for axis in "xyz"], [0.4, 0.1, 2], rtol=0.02)
    assert np.nanmedian(points["z"]) == pytest.approx(2, rel=0.01)
    np.testing.assert_array_equal(points["rgb"], LEFT.astype(int) * 0x010101)


@pytest.mark.parametrize(("algorithm", "method"), [(0, "block"), (1, "sgm")])
def test_the_message_describes_its_disparities(algorithm, method):
    parameters = {"stereo_algorithm": algorithm, "min_disparity": -8, "disparity_range": 32, "P2": 3600.0}
    with Harness(Disparity, parameters | {"approximate_sync": True}) as node:
        message = send_pair(node, 1.0, lag=0.01)
    options = {
        "min_disparity": -8,
        "disparities": 32,
        "uniqueness": 15,
        "speckle_range": 4,
        "p1": 8,
        "p2": 36,
    }
    expected = stereo_reference.disparity(LEFT, RIGHT, method, **options) + SHIFT
    found = image_array(message.image)
    np.testing.assert_array_equal(np.where(found < message.min_disparity, np.nan, found), expected)
    numbers = (message.f, message.t, message.min_disparity, message.max_disparity, message.delta_d)
    assert numbers == pytest.approx((200, 0.1, SHIFT - 8, SHIFT + 23, 1 / 16))
    window = message.valid_window
    assert (window.x_offset, window.y_offset, window.width, window.height) == (0, 0, 160, 60)
    assert message.header == message.image.header == image_message(LEFT, "mono8", 1.0, "left").header


def test_after_a_bad_pair_the_next_goes_through():
    with Harness(Disparity) as node:
        with pytest.raises(InputError, match="not a stereo calibration"):
            send_pair(node, 1.0, baseline=0)
        with pytest.raises(InputError, match="160x60, but the image is 100x60"):
            send_pair(node, 2.0, right=RIGHT[:, :100].copy())
        assert np.median(image_array(send_pair(node, 3.0).image)) == pytest.approx(10, abs=0.1)


def test_the_nodes_defaults_match_as_well_as_upstreams(data):
    left, right = (cv2.imread(str(data / f"stereo/motorcycle_{side}.png"), 0) for side in ("left", "right"))
    truth = np.load(data / "stereo/motorcycle_disp.npz")["arr_0"]
    left_info, right_info = (info_of(741, 500) for _ in range(2))
    right_info.p[3] = -6
    # These are the matchers that stereo_image_proc makes from its defaults.
    block = cv2.StereoBM.create(64, 15)
    block.setSpeckleWindowSize(100)
    block.setSpeckleRange(4)
    semi_global = cv2.StereoSGBM.create(0, 64, 15, 200, 400, 0, 31, 15, 100, 4)
    for algorithm, peer in enumerate((block, semi_global)):
        with Harness(Disparity, {"stereo_algorithm": algorithm}) as node:
            message = node.send(
                image_message(left, "mono8"), left_info, image_message(right, "mono8"), right_info
            )
        ours, theirs = (
            abs(found - truth) <= 2 for found in (image_array(message.image), peer.compute(left, right) / 16)
        )
        assert ours.sum() > theirs.sum()


@pytest.mark.parametrize("use_color", [True, False])
def test_pixels_with_no_positive_disparity_are_nan_points(use_color):
    disparities = np.full((60, 160), 10, np.float32)
    disparities[0, :4] = -9, -2, 0, np.nan
    colour = np.full((60, 160, 3), (1, 2, 3), np.uint8)
    image = image_message(disparities, "32FC1")
    message = DisparityImage(header=image.header, image=image, f=200.0, t=0.1, min_disparity=-8.0)
    with Harness(PointCloud, {"use_color": use_color}) as node:
        cloud = node.send(message, image_message(colour, "bgr8"), *infos())
    points = points_of(cloud)
    assert (points.shape, cloud.is_dense) == ((60, 160), False)
    assert np.isnan(points["z"]).sum() == np.isnan(points["x"][0, :4]).sum() == 4
    np.testing.assert_allclose([points[axis][40, 120] for axis in "xyz"], [0.4, 0.1, 2], rtol=1e-6)
    assert points.dtype.names == ("x", "y", "z", "rgb")[: 3 + use_color]
    assert not use_color or (points["rgb"] == 0x030201).all()


def test_in_a_container_disparities_stay_on_the_device(rig):
    nodes = [
        {"type": "disparity"},
        {"type": "point_cloud", "remappings": {"left/image_rect_color": "left/image_rect"}},
    ]
    rig.start("container", nodes=json.dumps(nodes))
    assert_is_the_wall(ask(rig, "", "image_rect", rig.collect(PointCloud2, "/points2")))
    rig.status("point_cloud_node", lambda status: status["in /disparity"] == "in process")
    refusal = rig.set("disparity_node", correlation_window_size=8)
    assert "must be odd" in refusal.reason


def test_the_pipeline_node_publishes_a_disparity_image(rig):
    file = rig.folder / "stereo.yaml"
    file.write_text("{format: 1, inputs: [left, right], stages: [{op: disparity, from: [left, right]}]}")
    rig.start("pipeline", pipeline=file, remap={"left": "/left/image_rect", "right": "/right/image_rect"})
    message = ask(rig, "", "image_rect", rig.collect(DisparityImage, "/output"))
    assert message.f * message.t / np.median(image_array(message.image)) == pytest.approx(2, rel=0.01)


@pytest.mark.skipif(not shutil.which("ros2"), reason="`ros2` is not on PATH")
def test_the_launch_file_takes_raw_images_to_points(rig):
    file = Path(__file__).parents[2] / "launch/stereo_image_proc.launch.py"
    rig.run(["ros2", "launch", file, "namespace:=head", "stereo_algorithm:=1", "P2:=800", "device:=cpu"])
    assert_is_the_wall(ask(rig, "/head", "image_raw", rig.collect(PointCloud2, "/head/points2")))
