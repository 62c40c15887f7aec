import cv2
import numpy as np
import pytest
from pypcd4 import PointCloud
from small_bags import STORE, K, header, play, record

from accel_ros.formats import cloud

BOX = "inputs: [{name: points, type: cloud}]\nstages: [{op: crop_box, min: [0, -9, -9], max: [9, 9, 9]}]"
POINT = np.dtype({"names": ["x", "y", "z", "ring"], "formats": ["f4", "f4", "f4", "u2"], "itemsize": 16})
SCAN = np.array([(1, 2, 3, 7), (-1, 2, 3, 8), (np.nan, 0, 0, 9), (4, 5, 6, 10)], POINT)
KEPT = [(1, 2, 3, 7), (4, 5, 6, 10)]


def test_a_cloud_goes_through_each_kind_of_file_with_its_fields(run, capsys):
    np.save("in.npy", SCAN)
    for source, target in (("in.npy", "a.pcd"), ("a.pcd", "b.ply"), ("b.ply", "c.npy")):
        assert run(BOX, source, "-o", target) == 0
    assert PointCloud.from_path("a.pcd").pc_data.tolist() == KEPT
    assert np.load("c.npy").ravel().tolist() == KEPT
    assert run(BOX, "a.pcd", "-o", "d.xyz") == 2
    assert "unknown kind" in capsys.readouterr().err


def test_a_folder_of_clouds_keeps_its_names(run, tmp_path):
    (tmp_path / "in").mkdir()
    for suffix in cloud.SUFFIXES:
        (tmp_path / f"in/a{suffix}").write_bytes(cloud.encode(SCAN, suffix))
    assert run(BOX, "in", "-o", "out") == 0
    assert [cloud.read(f"out/a{suffix}").tolist() for suffix in cloud.SUFFIXES] == [KEPT, KEPT]


def cloud_entry(points):
    field = STORE.types["sensor_msgs/msg/PointField"]
    fields = [field(name, 4 * n, 4 if name == "ring" else 7, 1) for n, name in enumerate(POINT.names)]
    layout = (1, len(points), fields, False, 16, points.nbytes, points.view("u1"), False)
    return "/points", STORE.types["sensor_msgs/msg/PointCloud2"](header(5), *layout)


def test_a_bags_cloud_topic_is_replaced_and_says_that_it_is_dense(run, tmp_path):
    record(tmp_path / "in", [cloud_entry(SCAN), cloud_entry(SCAN[:0])])
    assert run(BOX, "in", "-o", "out") == 0
    full, empty = play(tmp_path / "out")["/points"]
    assert (full.data.view(POINT).tolist(), full.is_dense, full.header.frame_id) == (KEPT, True, "optical")
    assert empty.width == 0


def test_a_calibration_may_be_given_for_a_named_input(run, tmp_path, capsys):
    pipeline = "inputs: [colour, depth]\nstages: [{op: depth_to_cloud, from: [depth, colour]}]"
    np.save("depth.npy", np.full((24, 32), 3000, np.uint16))
    (tmp_path / "colour.ppm").write_bytes(b"P6 32 24 255\n" + bytes(32 * 24 * 3))
    (tmp_path / "k.yaml").write_text(f"K: {K.tolist()}")
    words = ("colour.ppm", "depth.npy", "-o", "out.pcd", "--camera-info")
    assert run(pipeline, *words, "k.yaml") == run(pipeline, *words, "dept=k.yaml") == 2
    assert "give --camera-info depth=FILE" in capsys.readouterr().err
    assert run(pipeline, *words, "depth=k.yaml") == 0
    assert PointCloud.from_path("out.pcd").numpy(("x", "y", "z"))[0] == pytest.approx([-1.6, -1.2, 3])


def test_an_image_file_gets_a_picture_and_several_outputs_get_their_data_too(run, tmp_path):
    np.save("in.npy", SCAN)
    assert run(BOX, "in.npy", "-o", "top.png") == 0
    assert cv2.imread("top.png")[107, 34].tolist() == [30, 40, 220]  # The highest point, (4, 5, 6), is red.
    both = BOX[:-1] + ", {op: laser_scan}]\noutputs: [crop_box, laser_scan]"
    assert run(both, "in.npy", "-o", "out.png") == 0
    written = sorted(path.name for path in tmp_path.glob("out*"))
    assert written == ["out_crop_box.pcd", "out_crop_box.png", "out_laser_scan.npy", "out_laser_scan.png"]


def test_a_scan_goes_into_a_bag_with_its_angles(run, tmp_path):
    record(tmp_path / "in", [cloud_entry(SCAN)])
    stage = "{op: laser_scan, min_height: 0, max_height: 4, angle_min: 0, angle_max: 2, angle_increment: 1}"
    assert run(f"inputs: [{{name: points, type: cloud}}]\nstages: [{stage}]", "in", "-o", "out") == 0
    (scan,) = play(tmp_path / "out")["/points/laser_scan"]
    assert (scan.angle_increment, scan.ranges.tolist()) == (1, [np.inf, pytest.approx(5**0.5)])
