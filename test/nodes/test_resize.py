import cv2
import numpy as np
import pytest
from camera_rig import DEVICE, RGB, Camera, info_of
from ros_rig import image_array
from sensor_msgs.msg import CameraInfo, CompressedImage, Image


@pytest.fixture(scope="module")
def bench(module_rig):
    node = module_rig.start("resize", device=DEVICE)
    collected = (
        module_rig.collect(Image, "/resize/image_raw"),
        module_rig.collect(CameraInfo, "/resize/camera_info"),
    )
    return node, Camera(module_rig, "/image/image_raw"), *collected


@pytest.mark.parametrize("interpolation", range(5))
def test_scales_and_interpolations_mean_what_opencvs_do(bench, module_rig, interpolation):
    _, camera, images, infos = bench
    changes = {"use_scale": True, "scale_width": 0.7, "scale_height": 0.5, "interpolation": interpolation}
    assert module_rig.set("resize", changes).successful
    expected = cv2.resize(RGB, None, fx=0.7, fy=0.5, interpolation=interpolation)
    np.testing.assert_allclose(image_array(camera.ask(images, RGB, "rgb8", info_of())), expected, atol=1)
    info = camera.ask(infos, RGB, "rgb8", info_of())
    assert (info.width, info.height, list(info.d)) == (45, 24, list(info_of().d))
    np.testing.assert_allclose(info.k, [42, 0, 22.4, 0, 30, 12, 0, 0, 1])


def test_a_size_of_minus_one_keeps_that_side_and_an_uncalibrated_camera_works(bench, module_rig):
    _, camera, images, infos = bench
    assert module_rig.set("resize", use_scale=False, width=32, interpolation=1).successful
    result = camera.ask(images, RGB, "rgb8", CameraInfo())
    np.testing.assert_allclose(image_array(result), cv2.resize(RGB, (32, 48)), atol=1)
    info = camera.ask(infos, RGB, "rgb8", CameraInfo())
    assert (info.width, info.height, any(info.k)) == (32, 48, False)


def test_depth_is_compressed_and_a_transport_that_cannot_hold_it_stops_no_other(bench, module_rig):
    node, camera, _, _ = bench
    assert module_rig.set("resize", use_scale=False, width=32, interpolation=0).successful
    depths = module_rig.collect(CompressedImage, "/resize/image_raw/compressedDepth")
    module_rig.collect(CompressedImage, "/resize/image_raw/compressed")
    metres = np.full((48, 64), 2.5, np.float32)
    camera.until_logged(node, "32FC1 cannot be sent as JPEG or PNG", metres, "32FC1", info_of())
    result = camera.ask(depths, metres, "32FC1", info_of())
    a, b = np.frombuffer(result.data, np.float32, 2, offset=4)
    levels = cv2.imdecode(np.frombuffer(result.data, np.uint8, offset=12), -1)
    np.testing.assert_allclose(a / (levels - b), metres[:, :32], atol=1e-3)


def test_unused_scales_may_be_zero_and_labels_keep_all_their_bits(bench, module_rig):
    _, camera, images, _ = bench
    size = {"use_scale": False, "width": 32, "height": 24, "interpolation": 0}
    assert module_rig.set("resize", size | {"scale_width": 0.0, "scale_height": 0.0}).successful
    assert '"scale_width" cannot be 0' in module_rig.set("resize", use_scale=True).reason
    labels = np.random.default_rng(0).integers(-(2**31), 2**31, (48, 64), np.int32)
    result = camera.ask(images, labels, "32SC1", info_of())
    assert (result.encoding, result.data.tobytes()) == ("32SC1", labels[::2, ::2].tobytes())
    assert module_rig.set("resize", scale_width=1.0, scale_height=1.0, height=-1).successful
