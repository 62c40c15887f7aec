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
    assert run(BOX, "a.pcd", "-o", "d.png") == 2
    assert "use .pcd or .npy" in capsys.readouterr().err


def test_a_folder_of_clouds_keeps_its_names(run, tmp_path):
    (tmp_path / "in").mkdir()
    for suffix in cloud.SUFFIXES:
        (tmp_path / f"in/a{suffix}").write_bytes(cloud.encode(SCAN, suffix))
    assert run(BOX, "in", "-o", "out") == 0
    assert [cloud.read(f"out/a{suffix}").tolist() for suffix in cloud.SUFFIXES] == [KEPT, KEPT]


def test_a_bags_cloud_topic_is_replaced_and_says_that_it_is_dense(run, tmp_path):
    field = STORE.types["sensor_msgs/msg/PointField"]
    fields = [field(name, 4 * n, 4 if name == "ring" else 7, 1) for n, name in enumerate(POINT.names)]

    def scan(points):
        layout = (1, len(points), fields, False, 16, points.nbytes, points.view("u1"), False)
        return "/points", STORE.types["sensor_msgs/msg/PointCloud2"](header(5), *layout)

    record(tmp_path / "in", [scan(SCAN), scan(SCAN[:0])])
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
