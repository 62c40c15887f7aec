import cv2
import numpy as np
import pytest
from camera_rig import DEVICE, RGB, Camera, info_of, rectified
from ros_rig import LATCHED, image_array, stamped
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, RegionOfInterest

from accel_ros.formats import calibration


@pytest.fixture(scope="module")
def bench(module_rig):
    node = module_rig.start("rectify", remap={"image": "/left/image_raw"}, device=DEVICE)
    return node, Camera(module_rig, "/left/image_raw"), module_rig.collect(Image, "/image_rect")


@pytest.mark.parametrize(
    ("image", "file", "encoding"),
    [
        ("plumb_bob/image_raw.jpg", "plumb_bob/camera_info.json", "mono8"),
        ("plumb_bob/image_raw.jpg", "calibrations/calib8.ini", "mono8"),
        ("fisheye_car/front.png", "fisheye_car/front.yaml", "bgr8"),
    ],
)
def test_recorded_images_match_opencv_as_the_camera_changes(bench, data, image, file, encoding):
    _, camera, results = bench
    pixels, known = cv2.imread(str(data / "camera" / image), -1), calibration.read(data / "camera" / file)
    matrices = {name: list(getattr(known, name)) for name in "kdrp"}
    info = info_of(known.width, known.height, distortion_model=known.model, **matrices)
    result = camera.ask(results, pixels, encoding, info)
    assert (result.encoding, result.header.frame_id) == (encoding, "camera")
    np.testing.assert_allclose(image_array(result), rectified(pixels, info), atol=1)


def test_a_binned_camera_is_rectified_at_its_binned_size(bench):
    _, camera, results = bench
    result = camera.ask(results, RGB, "rgb8", info_of(128, 96, focal=120.0, binning_x=2, binning_y=2))
    np.testing.assert_allclose(image_array(result), rectified(RGB, info_of()), atol=1)


def test_no_distortion_passes_the_image_on(bench):
    _, camera, results = bench
    np.testing.assert_array_equal(image_array(camera.ask(results, RGB, "rgb8", info_of(d=[0.0] * 5))), RGB)


@pytest.mark.parametrize(
    ("info", "cause"),
    [
        (CameraInfo(width=64, height=48), "K is all zero"),
        (info_of(640, 480), "is for 640x480, but the image is 64x48"),
        (info_of(d=[0.1] * 4), "says plumb_bob but has four coefficients"),
    ],
    ids=["uncalibrated", "size", "doubt"],
)
def test_a_wrong_camera_info_is_reported_and_the_next_works(bench, info, cause):
    node, camera, results = bench
    camera.until_logged(node, cause, RGB, "rgb8", info)
    result = camera.ask(results, RGB, "rgb8", info_of())
    np.testing.assert_allclose(image_array(result), rectified(RGB, info_of()), atol=1)


def test_cubic_works_and_stands_in_for_lanczos(bench, module_rig):
    node, camera, results = bench
    assert "7 is not supported" in module_rig.set("rectify", interpolation=7).reason
    for number in (2, 4):
        assert module_rig.set("rectify", interpolation=number).successful
        result = image_array(camera.ask(results, RGB, "rgb8", info_of()))
        np.testing.assert_allclose(result, rectified(RGB, info_of(), cv2.INTER_CUBIC), atol=1)
    module_rig.logged(node, "4 (lanczos) is not implemented; using the nearest, cubic")
    assert module_rig.set("rectify", interpolation=1).successful


def test_the_truncated_size_that_image_procs_resize_states_is_accepted(bench):
    _, camera, results = bench
    info = info_of()
    info.width -= 1
    info.height -= 1
    result = camera.ask(results, RGB, "rgb8", info)
    np.testing.assert_allclose(image_array(result), rectified(RGB, info_of()), atol=1)


def test_yuv_and_doubles_keep_their_encodings(bench):
    _, camera, results = bench
    result = camera.ask(results, RGB[..., :2].copy(), "yuv422", info_of())
    assert result.encoding == "yuv422"
    np.testing.assert_allclose(image_array(result)[..., 1], rectified(RGB, info_of())[..., 1], atol=1)
    metres = RGB[..., 0] / 7
    result = camera.ask(results, metres, "64FC1", info_of())
    assert result.encoding == "64FC1"
    np.testing.assert_allclose(np.frombuffer(result.data), rectified(metres, info_of()).ravel(), rtol=1e-5)


def test_compressed_in_and_out_with_a_latched_camera_and_only_for_a_listener(rig):
    rig.start("rectify", image_transport="compressed", compressed_format="png", device=DEVICE)
    camera = rig.publisher(CompressedImage, "/image/compressed")
    rig.publisher(CameraInfo, "/camera_info", LATCHED).publish(info_of())
    sent = CompressedImage(
        format="rgb8; png compressed bgr8", data=cv2.imencode(".png", RGB[..., ::-1])[1].tobytes()
    )
    assert rig.status("rectify")["in /image/compressed"] == "idle"
    assert camera.get_subscription_count() == 0

    results = rig.collect(CompressedImage, "/image_rect/compressed")
    result = rig.ask(camera, stamped(sent, 5), results)
    assert result.format == "rgb8; png compressed bgr8"
    decoded = cv2.imdecode(np.frombuffer(result.data, np.uint8), -1)[..., ::-1]
    np.testing.assert_allclose(decoded, rectified(RGB, info_of()), atol=1)

    rig.node.destroy_subscription(results.subscription)
    rig.until(lambda: camera.get_subscription_count() == 0, "the node to unsubscribe")


@pytest.mark.parametrize(("model", "count"), [("equidistant", 4), ("rational_polynomial", 8)])
def test_a_region_of_any_lens_is_rectified_as_that_part_of_the_whole(bench, model, count):
    _, camera, results = bench
    lens = {"distortion_model": model, "d": [-0.2, 0.05, 0.002, 0.001, 0.01, 0.04, 0.02, 0.003][:count]}
    region = RegionOfInterest(x_offset=32, y_offset=24, width=64, height=48)  # centred, like info_of's axis
    result = camera.ask(results, RGB, "rgb8", info_of(128, 96, roi=region, **lens))
    np.testing.assert_allclose(image_array(result), rectified(RGB, info_of(**lens)), atol=1)


def test_interpolating_depth_draws_a_warning(bench):
    node, camera, _ = bench
    depth = np.tile(np.array([0, 2000], np.uint16), (48, 32))
    camera.until_logged(node, "depths that were never measured", depth, "16UC1", info_of())
