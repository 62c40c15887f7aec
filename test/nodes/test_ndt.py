import itertools

import numpy as np
import pytest
from cloud_messages import cloud_message, cloud_positions
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import (
    PoseStamped,
    PoseWithCovarianceStamped,
    TransformStamped,
    TwistWithCovarianceStamped,
)
from lidar import error, moved, rigid
from pypcd4 import PointCloud
from rclpy.qos import qos_profile_sensor_data
from ros_rig import LATCHED, stamped
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import SetBool

from accel_ros.ros.messages.cloud import CloudConversion
from accel_ros.simulation.scenes import Town

TOWN = Town()
MAP = TOWN.map()
MOUNTING = (1.2, 0.1, 1.8, 0.0, 0.05, 1.0)


def base(lap):
    return TOWN.pose(lap) @ np.linalg.inv(rigid(*MOUNTING))


def pose_message(pose, stamp=0.0, frame_id="map"):
    message = stamped(PoseWithCovarianceStamped(), stamp, frame_id)
    p, q = message.pose.pose.position, message.pose.pose.orientation
    (p.x, p.y, p.z), (q.x, q.y, q.z, q.w) = pose[:3, 3], Rotation.from_matrix(pose[:3, :3]).as_quat()
    return message


def assert_near(message, truth):
    p, q = message.pose.position, message.pose.orientation
    found = rigid(p.x, p.y, p.z, *Rotation.from_quat([q.x, q.y, q.z, q.w]).as_euler("xyz"))
    assert message.header.frame_id == "map"
    assert np.less(error(found, truth), (0.1, 0.5)).all()


class Vehicle:
    def __init__(self, rig, **parameters):
        self.rig, self.clock = rig, itertools.count(100, 0.125)
        self.node = rig.start("ndt", sensor_pose=list(MOUNTING), **parameters)
        self.lidar = rig.publisher(PointCloud2, "/points_raw")
        self.initial = rig.publisher(PoseWithCovarianceStamped, "/initialpose")
        self.filter = rig.publisher(
            PoseWithCovarianceStamped, "/ekf_pose_with_covariance", qos_profile_sensor_data
        )
        self.poses = rig.collect(PoseStamped, "/ndt_pose")
        rig.connect(self.lidar, self.initial, self.filter, self.poses)

    def scan(self, lap, stamp=None):
        return cloud_message(TOWN.scan(TOWN.pose(lap)), stamp or next(self.clock))

    def locate(self, lap, *also, stamp=None):
        return self.rig.ask(self.lidar, self.scan(lap, stamp), self.poses, *also)

    def start_at(self, lap, off=None):
        guess = base(lap) @ (rigid(0.5, 0.3, yaw=0.1) if off is None else off)
        return self.locate(lap, (self.initial, pose_message(guess)))

    def fails(self, scan, cause):
        self.rig.status("ndt", lambda status: cause in status["message"], lambda: self.lidar.publish(scan))
        assert scan.header.stamp not in [pose.header.stamp for pose in self.poses]


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiles")
    for name, part in (("west", MAP[MAP[:, 0] < 0]), ("east", MAP[MAP[:, 0] >= 0])):
        PointCloud.from_xyz_points(part).save(folder / f"{name}.pcd")
    return folder


@pytest.fixture(scope="module")
def vehicle(module_rig, tiles):
    return Vehicle(module_rig, map_path=tiles)


def test_it_follows_a_drive_by_its_own_motion_and_again_when_the_bag_loops(vehicle):
    """In the end it moves 7 m between scans, which no match from the last pose would bridge."""
    vehicle.start_at(0)
    laps = 0.001 * np.arange(20) ** 2
    for lap in laps:
        assert_near(vehicle.locate(lap), base(lap))
    assert_near(vehicle.locate(0, stamp=50.0), base(0))


def test_it_publishes_the_covariance_the_aligned_scan_and_the_scores(vehicle):
    rig = vehicle.rig
    full, aligned = (
        rig.collect(PoseWithCovarianceStamped, "/ndt_pose_with_covariance"),
        rig.collect(PointCloud2, "/points_aligned"),
    )
    vehicle.start_at(0.4)
    cloud, message = (rig.ask(vehicle.lidar, vehicle.scan(0.4), results) for results in (aligned, full))
    assert cloud.header.frame_id == "map" and np.median(KDTree(MAP).query(cloud_positions(cloud))[0]) < 0.15
    covariance = message.pose.covariance.reshape(6, 6)
    assert covariance.diagonal() == pytest.approx([0.0225] * 3 + [0.000625] * 3) and covariance[0, 1] != 0
    status = rig.status("ndt", lambda status: status["match"] == "converged")
    assert float(status["nearest_voxel_transformation_likelihood"]) > 1


def test_an_initial_pose_with_the_wrong_heading_is_searched_round(vehicle):
    assert_near(vehicle.start_at(0.7, rigid(1, 1, yaw=2.8)), base(0.7))


def test_the_filters_poses_are_interpolated_to_the_scans_time(vehicle):
    vehicle.start_at(0.1)
    now = next(vehicle.clock)
    sides = [(vehicle.filter, pose_message(rigid(9.9 * t) @ base(0.6), now + t / 10)) for t in (-0.5, 0.5)]
    assert_near(vehicle.locate(0.6, *sides, stamp=now), base(0.6))
    status = vehicle.rig.status(
        "ndt",
        lambda status: status["guess"] == "filter" and float(status["distance_initial_to_result"]) < 0.1,
        lambda: vehicle.locate(0.6, *sides, stamp=now),  # a scan may overtake the second pose
    )
    assert status["match"] == "converged"


def test_a_failed_match_gives_a_reason_and_no_pose_and_the_next_scan_goes_through(vehicle):
    vehicle.start_at(0.2)
    vehicle.fails(cloud_message(np.zeros((0, 3), "f4"), next(vehicle.clock)), "the scan is empty")
    clutter = np.random.default_rng(0).uniform(-15, 15, (3000, 3)) * (1, 1, 0.2)
    vehicle.fails(cloud_message(clutter, next(vehicle.clock)), "lost: no pose for")
    vehicle.initial.publish(pose_message(base(0.5), frame_id="odom"))
    vehicle.rig.logged(vehicle.node, 'its frame is "odom"')
    assert_near(vehicle.locate(0.2), base(0.2))


def test_the_trigger_stops_and_starts_it(vehicle):
    rig = vehicle.rig
    vehicle.start_at(0.3)
    assert rig.call(SetBool, "/trigger_node_srv", SetBool.Request(data=False)).success
    before, unanswered = int(rig.status("ndt")["processed"]), vehicle.scan(0.3)
    vehicle.lidar.publish(unanswered)
    rig.status("ndt", lambda status: int(status["processed"]) > before)
    assert rig.call(SetBool, "/trigger_node_srv", SetBool.Request(data=True)).success
    assert_near(vehicle.locate(0.3), base(0.3))
    assert unanswered.header.stamp not in [pose.header.stamp for pose in vehicle.poses]


def test_the_map_comes_from_a_topic_in_utm_and_is_replaced_by_a_file(rig, tiles, tmp_path):
    vehicle, utm = Vehicle(rig), rigid(388096, 3948996, 30)
    vehicle.fails(vehicle.scan(0), "there is no map yet")
    rig.publisher(PointCloud2, "/pointcloud_map", LATCHED).publish(cloud_message(moved(MAP, utm), 0, "map"))
    vehicle.fails(vehicle.scan(0), "there is no guess yet")
    assert_near(vehicle.locate(0, (vehicle.initial, pose_message(utm @ base(0.002)))), utm @ base(0))

    assert "cannot read it" in rig.set("ndt", map_path="/no/such.pcd").reason
    assert "6 finite numbers" in rig.set("ndt", sensor_pose=[1.0, 2.0]).reason
    assert rig.set("ndt", map_path=str(tiles / "east.pcd")).successful
    rig.status("ndt", lambda status: int(status["map_points"]) == np.sum(MAP[:, 0] >= 0))
    assert_near(vehicle.start_at(0), base(0))

    PointCloud.from_xyz_points(MAP[::2]).save(tmp_path / "map.pcd")
    assert rig.set("ndt", map_path=str(tmp_path / "map.pcd")).successful
    PointCloud.from_xyz_points(MAP[::3]).save(tmp_path / "map.pcd")
    assert rig.set("ndt", map_path=str(tmp_path / "map.pcd")).successful
    rig.status("ndt", lambda status: int(status["map_points"]) == len(MAP[::3]))


def test_autowares_parameters_apply_and_unsupported_ones_are_named(rig, tiles):
    least = "converged_param_nearest_voxel_transformation_likelihood"
    autoware = {
        "ndt": {"trans_epsilon": 0.01, "step_size": 0.1, "resolution": 2.0, "num_threads": 4},
        "sensor_points": {"required_distance": 10.0},
        "score_estimation": {"converged_param_type": 1, least: 2.3},
        "dynamic_map_loading": {"map_radius": 150.0, "publish_loaded_map": True},
    }
    vehicle = Vehicle(rig, map_path=tiles, parameters=autoware, initial_pose="36.2 -1.1 0 0 0 0.6")
    assert_near(vehicle.locate(0), base(0))
    assert "no effect: dynamic_map_loading.map_radius, ndt.num_threads\n" in vehicle.node.log
    shown = rig.collect(PointCloud2, "/debug/loaded_pointcloud_map", LATCHED)
    assert rig.until(lambda: shown)[0].width == len(MAP)
    assert rig.set("ndt", {f"score_estimation.{least}": 4.0}).successful
    vehicle.fails(vehicle.scan(0), "the nearest-voxel likelihood is 3.")


def test_autowares_status_comes_for_each_scan_and_frames_may_start_with_a_slash(vehicle):
    rig = vehicle.rig
    reports = rig.collect(DiagnosticArray, "/diagnostics")
    assert_near(vehicle.locate(0.8, (vehicle.initial, pose_message(base(0.8), frame_id="/map"))), base(0.8))

    def statuses():
        named = [s for report in reports for s in report.status if s.name == "ndt: scan_matching_status"]
        return [{pair.key: pair.value for pair in s.values} for s in named if s.message == "OK"]

    values = rig.until(statuses, "scan_matching_status", lambda: vehicle.locate(0.8))[-1]
    assert (values["state"], values["skipping_publish_num"], values["is_activated"]) == (
        "tracking",
        "0",
        "True",
    )
    assert float(values["transform_probability"]) > 1


def test_a_scan_with_times_is_deskewed_by_the_twist_topic(vehicle):
    """The vehicle passes its pose at 15 m/s, which distorts the scan by 1.5 m."""
    rig, stamp = vehicle.rig, next(vehicle.clock)
    twist = stamped(TwistWithCovarianceStamped(), stamp, "base_link")
    twist.twist.twist.linear.x = 15.0
    seen = TOWN.scan(TOWN.pose(0.9))
    times = np.arctan2(seen[:, 1], seen[:, 0]) / (2 * np.pi) * 0.1 - 0.05
    skewed = seen - times[:, None] * (rigid(*MOUNTING)[:3, :3].T @ (15, 0, 0))
    points = np.rec.fromarrays([*skewed.T.astype("f4"), times.astype("f4")], names="x,y,z,time")
    scan = stamped(CloudConversion().to_message(np.asarray(points)), stamp, "lidar")
    twists = rig.publisher(TwistWithCovarianceStamped, "/twist_with_covariance")
    rig.connect(twists)
    for _ in range(2):  # a scan may overtake the first twist
        found = rig.ask(
            vehicle.lidar, scan, vehicle.poses, (twists, twist), (vehicle.initial, pose_message(base(0.9)))
        )
    assert_near(found, base(0.9))


def test_a_static_mounting_is_read_from_tf2_and_then_the_listening_stops(rig, tiles):
    tf2_ros = pytest.importorskip("tf2_ros")
    link = stamped(TransformStamped(child_frame_id="roof"), 0, "base_link")
    t, q = link.transform.translation, link.transform.rotation
    (t.x, t.y, t.z), (q.x, q.y, q.z, q.w) = MOUNTING[:3], Rotation.from_euler("xyz", MOUNTING[3:]).as_quat()
    broadcaster = tf2_ros.StaticTransformBroadcaster(rig.node)
    broadcaster.sendTransform(link)
    rig.start("ndt", map_path=tiles, initial_pose="36.2 -1.1 0 0 0 0.6")
    lidar, poses = rig.publisher(PointCloud2, "/points_raw"), rig.collect(PoseStamped, "/ndt_pose")
    rig.connect(lidar, poses)
    assert_near(rig.ask(lidar, cloud_message(TOWN.scan(TOWN.pose(0)), 100, "/roof"), poses), base(0))
    rig.until(lambda: not rig.node.count_subscribers("/tf") + rig.node.count_subscribers("/tf_static"))
    assert_near(rig.ask(lidar, cloud_message(TOWN.scan(TOWN.pose(0)), 100.1, "/roof"), poses), base(0))


def test_autowares_pose_initialiser_is_served_and_its_score_topics_are_fed(rig, tiles):
    service = pytest.importorskip("autoware_internal_localization_msgs.srv").PoseWithCovarianceStamped
    number = pytest.importorskip("autoware_internal_debug_msgs.msg").Float32Stamped
    vehicle, times = Vehicle(rig, map_path=tiles, autostart=False), rig.collect(number, "/exe_time_ms")
    request = service.Request(pose_with_covariance=pose_message(base(0.3) @ rigid(3, -2, yaw=2)))
    request.pose_with_covariance.pose.covariance = np.diag([2.0, 2, 0.1, 0.01, 0.01, 10]).ravel()
    assert not rig.call(service, "/ndt_align_srv", request).success

    rig.status(
        "ndt", lambda status: int(status["processed"]), lambda: vehicle.lidar.publish(vehicle.scan(0.3))
    )
    response = rig.call(service, "/ndt_align_srv", request)
    found = response.pose_with_covariance
    assert response.success and response.reliable and found.pose.covariance[0] == 2
    assert_near(PoseStamped(header=found.header, pose=found.pose.pose), base(0.3))

    rig.call(SetBool, "/trigger_node_srv", SetBool.Request(data=True))
    assert rig.until(lambda: times, "exe_time_ms", lambda: vehicle.start_at(0.3))[0].data > 0
