import lidar
import numpy as np
import pytest
from cloud_messages import cloud_array, cloud_message, cloud_positions
from pypcd4 import PointCloud
from ros_rig import LATCHED
from sensor_msgs.msg import PointCloud2

POINTS = np.random.default_rng(0).uniform(-4, 4, (3000, 3)).astype(np.float32)


def ends(rig):
    return rig.publisher(PointCloud2, "/input"), rig.collect(PointCloud2, "/output")


def test_voxel_grid_warns_of_its_defaults_and_follows_its_parameters(rig):
    node, (source, results) = rig.start("voxel_grid", use_indices=True), ends(rig)
    assert rig.ask(source, cloud_message(POINTS), results).width == 0
    rig.logged(node, "the default limits, z from 0 to 1, discard 8")
    rig.logged(node, "the default min_points_per_voxel, 2, discards 100%")

    assert "filter_limit_max" in rig.set("voxel_grid", filter_limit_min=2.0).reason
    assert rig.set("voxel_grid", leaf_size=1, filter_field_name="", min_points_per_voxel=1).successful
    source.publish(cloud_message(np.zeros(3, [("x", "f4")]), 2.0))
    rig.logged(node, 'field "y"')
    result = rig.ask(source, cloud_message(POINTS, 3.0), results)
    expected = [POINTS[members].mean(axis=0) for members in lidar.voxels(POINTS, 1.0).values()]
    assert cloud_positions(result) == pytest.approx(np.array(expected), abs=1e-5)
    assert result.header.frame_id == "lidar"
    assert result.is_dense
    assert 'the parameter "use_indices" is ignored' in node.log


def test_crop_box_warns_of_its_default_and_keeps_every_field(rig, samples):
    node, (source, results) = rig.start("crop_box"), ends(rig)
    scan = PointCloud.from_path(samples / "lidar/velodyne_vlp16.pcd").pc_data
    rig.ask(source, cloud_message(scan), results)
    rig.logged(node, "the default box, 1 m each way, discards")

    assert "x runs from 2 to 1" in rig.set("crop_box", min_x=2).reason
    assert rig.set("crop_box", min_x=0, max_x=99, min_y=-99, max_y=99, min_z=-99, max_z=99).successful
    result = cloud_array(rig.ask(source, cloud_message(scan, 2.0), results))
    assert result.dtype == scan.dtype and result.tobytes() == scan[scan["x"] >= 0].tobytes()


def test_the_two_filters_pass_a_cloud_by_handle(rig):
    rig.start("crop_box", remap={"output": "cropped"}, negative=True)
    rig.start("voxel_grid", remap={"input": "cropped"}, filter_field_name="", min_points_per_voxel=1)
    source, results = ends(rig)
    rig.status("voxel_grid", lambda status: status.get("in /cropped") == "shared memory")
    result = rig.ask(source, cloud_message(POINTS), results)
    np.testing.assert_array_equal(cloud_positions(result), POINTS[np.abs(POINTS).max(axis=1) > 1])


def test_voxel_grid_filters_in_one_frame_and_publishes_in_another(rig):
    pytest.importorskip("tf2_ros")
    from geometry_msgs.msg import TransformStamped
    from tf2_msgs.msg import TFMessage

    links = [TransformStamped(child_frame_id=child) for child in ("lidar", "base")]
    for link, parent, height in zip(links, ("base", "map"), (10.0, 100.0), strict=True):
        link.header.frame_id = parent
        link.transform.translation.z = height
    rig.publisher(TFMessage, "/tf_static", LATCHED).publish(TFMessage(transforms=links))
    limits = {"filter_limit_min": 10.0, "filter_limit_max": 11.0, "min_points_per_voxel": 1}
    rig.start("voxel_grid", input_frame="base", output_frame="map", **limits)
    source, results = ends(rig)
    result = rig.ask(source, cloud_message(np.array([[1, 2, 0.5], [1, 2, 3]], np.float32)), results)
    assert result.header.frame_id == "map"
    np.testing.assert_allclose(cloud_positions(result), [[1, 2, 110.5]])
