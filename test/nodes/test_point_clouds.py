import cv2
import numpy as np
import pytest
from camera_rig import DEVICE, RGB, Camera, info_of, points_of
from pypcd4 import PointCloud
from ros_rig import image_message, stamped
from sensor_msgs.msg import Image, PointCloud2

KINECT = info_of(640, 480, focal=525.0, d=[0.0] * 5)


@pytest.fixture(scope="module")
def kinect(samples):
    """Depth, colour in BGR order, and the cloud that PCL made of them."""
    depth, colour = (cv2.imread(str(samples / f"depth/kinect_{name}.tiff"), -1) for name in ("depth", "rgb"))
    return depth, colour, PointCloud.from_path(samples / "depth/kinect_cloud.pcd").pc_data.reshape(480, 640)


@pytest.fixture(scope="module")
def xyz(module_rig):
    node = module_rig.start("point_cloud_xyz", device=DEVICE)
    return node, Camera(module_rig, "/image_rect"), module_rig.collect(PointCloud2, "/points")


@pytest.fixture(scope="module")
def xyzrgb(module_rig):
    node = module_rig.start("point_cloud_xyzrgb", remap={"points": "coloured"}, device=DEVICE)
    depths = module_rig.publisher(Image, "/depth_registered/image_rect")
    return (
        node,
        Camera(module_rig, "/rgb/image_rect_color"),
        depths,
        module_rig.collect(PointCloud2, "/coloured"),
    )


@pytest.mark.parametrize("encoding", ["16UC1", "32FC1"])
def test_the_kinect_cloud_comes_from_its_depth(xyz, kinect, encoding):
    (_, camera, clouds), (depth, _, expected) = xyz, kinect
    if encoding == "32FC1":
        depth = np.where(depth, depth / 1000, np.nan).astype(np.float32)
    cloud = camera.ask(clouds, depth, encoding, KINECT)
    assert (cloud.is_dense, cloud.point_step, points_of(cloud).dtype.names) == (False, 16, ("x", "y", "z"))
    for axis in "xyz":
        np.testing.assert_allclose(points_of(cloud)[axis], expected[axis], atol=1e-6)


def test_missing_depth_may_have_a_distance_and_colour_is_no_depth(xyz, module_rig):
    node, camera, clouds = xyz
    camera.until_logged(node, "depth must be 16UC1", RGB, "rgb8", info_of())
    assert module_rig.set("point_cloud_xyz", invalid_depth=6).successful
    corner = points_of(camera.ask(clouds, np.zeros((48, 64), np.uint16), "16UC1", info_of()))[0, 0]
    assert corner.tolist() == pytest.approx((-3.2, -2.4, 6))
    assert module_rig.set("point_cloud_xyz", invalid_depth=0.0).successful


def test_the_kinect_cloud_gets_its_colours(xyzrgb, kinect):
    (_, camera, depths, clouds), (depth, colour, expected) = xyzrgb, kinect
    points = points_of(camera.ask(clouds, colour, "bgr8", KINECT, (depths, image_message(depth, "16UC1"))))
    np.testing.assert_allclose(points["x"], expected["x"], atol=1e-6)
    np.testing.assert_array_equal(points["rgb"], expected["rgba"] & 0xFFFFFF)


def test_near_stamps_pair_and_any_colour_encoding_works(xyzrgb, module_rig):
    _, camera, depths, clouds = xyzrgb
    depth, yuv = image_message(np.ones((48, 64), np.uint16), "16UC1", 9000.0), RGB[..., :2].copy()
    also = (camera.infos, stamped(info_of(), 9000.02)), (camera.images, image_message(yuv, "yuv422", 9000.02))
    points = points_of(module_rig.ask(depths, depth, clouds, *also))
    packed = cv2.cvtColor(yuv, cv2.COLOR_YUV2BGR_UYVY) @ np.array([1, 1 << 8, 1 << 16])
    np.testing.assert_array_equal(points["rgb"], packed)


def test_a_larger_colour_image_is_cut_and_shrunk_to_the_depth(xyzrgb):
    _, camera, depths, clouds = xyzrgb
    depth = image_message(np.full((20, 32), 3000, np.uint16), "16UC1")
    cloud = camera.ask(clouds, RGB, "bgr8", info_of(), (depths, depth))
    colours = np.frombuffer(cloud.data, np.uint8).reshape(20, 32, 16)[..., 12:15]
    np.testing.assert_allclose(colours, cv2.resize(RGB[:40], (32, 20)), atol=1)
    assert points_of(cloud)[0, 0].tolist()[:3] == pytest.approx((-1.6, -1.2, 3))
    assert cloud.is_dense
