"""The nodes between a cloud and a scan."""

import math

import numpy as np
import pytest
from camera_rig import info_of
from cloud_messages import cloud_message, cloud_positions
from ros_rig import LATCHED, image_message, seconds
from sensor_msgs.msg import LaserScan, PointCloud2

from accel_ros.errors import InputError
from accel_ros.nodes.depthimage_to_laserscan import DepthImageToLaserScan
from accel_ros.nodes.passthrough import PassThrough
from accel_ros.nodes.radius_outlier_removal import RadiusOutlierRemoval
from accel_ros.testing import Harness

POINTS = np.float32([[2, 0.01, 0.5], [2.05, 0.01, 0.5], [0.01, 3, -0.2], [0.01, -1, 0], [1, 1.01, 2]])


def test_passthrough_and_the_radius_filter_take_pcl_ross_parameters():
    with Harness(PassThrough, {"device": "cpu", "input_frame": "/lidar"}) as node:
        assert cloud_positions(node.send(cloud_message(POINTS))).tolist() == POINTS[[0, 1, 3]].tolist()
    with Harness(RadiusOutlierRemoval, {"device": "cpu", "min_neighbors": 1}) as node:
        assert cloud_positions(node.send(cloud_message(POINTS))).tolist() == POINTS[:2].tolist()


def test_a_cloud_becomes_a_scan_with_upstreams_defaults(rig):
    node = rig.start("pointcloud_to_laserscan")
    source, scans = rig.publisher(PointCloud2, "/cloud_in"), rig.collect(LaserScan, "/scan")
    scan = rig.ask(source, cloud_message(POINTS), scans)
    assert (len(scan.ranges), scan.header.frame_id, scan.angle_min) == (360, "lidar", pytest.approx(-math.pi))
    assert np.flatnonzero(np.isfinite(scan.ranges)).tolist() == [180, 225]
    assert scan.ranges[180] == pytest.approx(2, abs=1e-4) and "at or below z = 0" in node.log

    assert "bins" in rig.set("pointcloud_to_laserscan", angle_max=-4.0).reason
    assert rig.set("pointcloud_to_laserscan", min_height=-1.0, use_inf=False, range_max=2.5).successful
    ranges = np.array(rig.ask(source, cloud_message(POINTS, 2.0), scans).ranges)
    assert np.flatnonzero(ranges != 3.5).tolist() == [90, 180, 225]


def test_heights_apply_in_the_target_frame(rig):
    pytest.importorskip("tf2_ros")
    from geometry_msgs.msg import TransformStamped
    from tf2_msgs.msg import TFMessage

    link = TransformStamped(child_frame_id="lidar")
    link.header.frame_id = "base"
    link.transform.translation.z = 10.0
    rig.publisher(TFMessage, "/tf_static", LATCHED).publish(TFMessage(transforms=[link]))
    rig.start("pointcloud_to_laserscan", target_frame="base", min_height=9.0, max_height=9.9)
    source, scans = rig.publisher(PointCloud2, "/cloud_in"), rig.collect(LaserScan, "/scan")
    scan = rig.ask(source, cloud_message(POINTS), scans)
    assert scan.header.frame_id == "base" and np.flatnonzero(np.isfinite(scan.ranges)).tolist() == [269]


def test_a_depth_image_becomes_a_scan():
    depth = np.zeros((48, 64), np.uint16)
    depth[:, 63] = 1000
    info = info_of(d=[0.0] * 5)
    with Harness(DepthImageToLaserScan, {"device": "cpu", "scan_height": 4}) as node:
        with pytest.raises(InputError, match="16UC1"):
            node.send(image_message(depth.astype(np.uint8), "mono8"), info)
        scan = node.send(image_message(depth, "16UC1", 2.0), info)
    slope = (63 - info.p[2]) / info.p[0]
    assert scan.header.frame_id == "camera_depth_frame" and scan.angle_min == pytest.approx(-math.atan(slope))
    assert scan.ranges[0] == pytest.approx(math.hypot(1, slope)) and np.isnan(scan.ranges[1:]).all()


def test_clouds_are_joined_and_a_dead_lidar_is_left_out(rig):
    node = rig.start("concatenate", topics=["front", "rear"], timeout=2.0)
    front, rear = (rig.publisher(PointCloud2, f"/{name}") for name in ("front", "rear"))
    results = rig.collect(PointCloud2, "/output")
    rig.connect(front, rear, results)
    rear.publish(cloud_message(POINTS[2:], 10.01))
    front.publish(cloud_message(POINTS[:2], 10.0))
    rig.until(lambda: results)
    assert cloud_positions(results[0]).tolist() == POINTS.tolist() and seconds(results[0]) == 10.0

    front.publish(cloud_message(POINTS[:2], 20.0))
    rig.until(lambda: len(results) == 2)
    assert cloud_positions(results[1]).tolist() == POINTS[:2].tolist()
    rig.logged(node, "publishing without rear")
    rear.publish(cloud_message(POINTS[2:], 20.01))
    rig.logged(node, "rear came after the others")


def test_a_lidar_rejoins_after_a_lost_scan_and_is_left_out_while_it_lags(rig):
    node = rig.start("concatenate", topics=["front", "rear"], timeout=5.0, overload="wait")
    front, rear = (rig.publisher(PointCloud2, f"/{name}") for name in ("front", "rear"))
    results = rig.collect(PointCloud2, "/output")
    rig.connect(front, rear, results)
    for stamp in (100.0, 100.1):
        front.publish(cloud_message(POINTS[:2], stamp))
    rig.until(lambda: results)
    rear.publish(cloud_message(POINTS[2:], 100.1))
    rig.until(lambda: len(results) == 2)
    assert [result.width for result in results] == [2, 5]

    for stamp in (110.0, 110.1):
        front.publish(cloud_message(POINTS[:2], stamp))
    rig.until(lambda: len(results) == 3)
    rear.publish(cloud_message(POINTS[2:], 100.2))
    rig.logged(node, "rear came after the others")

    for stamp in (1.0, 1.1):  # a bag loops
        front.publish(cloud_message(POINTS[:2], stamp))
    rig.until(lambda: seconds(results[-1]) == 1.0)
