import cv2
import numpy as np
import pytest
from camera_rig import DEVICE, RGB, Camera
from ros_rig import image_array
from sensor_msgs.msg import Image


@pytest.fixture(scope="module")
def bench(module_rig):
    node = module_rig.start("debayer", device=DEVICE)
    collected = [module_rig.collect(Image, topic) for topic in ("/image_color", "/image_mono")]
    return node, Camera(module_rig, "/image_raw"), *collected


def test_a_recorded_mosaic_matches_opencv_and_the_other_default_is_logged(bench, samples):
    node, camera, colours, greys = bench
    mosaic = np.fromfile(samples / "bayer/rggb_1920x1080_u16.raw", "<u2").reshape(1080, 1920)[
        300:700, 600:1200
    ]
    colour, grey = (camera.ask(results, mosaic, "bayer_rggb16") for results in (colours, greys))
    assert (colour.encoding, grey.encoding) == ("bgr16", "mono16")
    np.testing.assert_array_equal(image_array(colour), cv2.cvtColor(mosaic, cv2.COLOR_BayerBG2BGR))
    np.testing.assert_allclose(image_array(grey), cv2.cvtColor(mosaic, cv2.COLOR_BayerBG2GRAY), atol=1)
    assert '"debayer" defaults to bilinear here, and to VNG in image_proc' in node.log


@pytest.mark.parametrize(
    ("pixels", "encoding", "colour_encoding", "to_colour", "to_grey"),
    [
        (RGB[..., 0], "bayer_grbg8", "bgr8", cv2.COLOR_BayerGB2BGR, cv2.COLOR_BayerGB2GRAY),
        (RGB[..., :2].copy(), "yuv422", "bgr8", cv2.COLOR_YUV2BGR_UYVY, cv2.COLOR_YUV2GRAY_UYVY),
        (RGB, "rgb8", "rgb8", None, cv2.COLOR_RGB2GRAY),
        (RGB[..., 0], "mono8", "mono8", None, None),
    ],
    ids=["bayer", "yuv", "rgb", "mono"],
)
def test_each_kind_of_camera_gets_both_topics(bench, pixels, encoding, colour_encoding, to_colour, to_grey):
    _, camera, colours, greys = bench
    for results, named, code in ((colours, colour_encoding, to_colour), (greys, "mono8", to_grey)):
        result = camera.ask(results, pixels, encoding)
        assert result.encoding == named
        np.testing.assert_allclose(
            image_array(result), cv2.cvtColor(pixels, code) if code else pixels, atol=1
        )


def test_edge_aware_stands_in_for_vng_with_a_warning(bench, module_rig):
    node, camera, colours, _ = bench
    assert module_rig.set("debayer", debayer=3).successful
    module_rig.logged(node, "3 (VNG) is not implemented; using the nearest, edge_aware")
    result = image_array(camera.ask(colours, RGB[..., 0], "bayer_grbg8"))
    np.testing.assert_allclose(result, cv2.cvtColor(RGB[..., 0], cv2.COLOR_BayerGB2BGR_EA), atol=1)
    assert module_rig.set("debayer", debayer=0).successful
