import cv2
import numpy as np
import pytest
from camera_rig import DEVICE, RGB, Camera, info_of, rectified
from ros_rig import image_array
from sensor_msgs.msg import CameraInfo, Image, RegionOfInterest

PLAIN = dict.fromkeys(("offset_x", "offset_y", "width", "height", "interpolation"), 0)
PLAIN |= {"decimation_x": 1, "decimation_y": 1, "target_frame_id": ""}


@pytest.fixture(scope="module")
def bench(module_rig):
    node = module_rig.start("crop_decimate", device=DEVICE)
    collected = (
        module_rig.collect(Image, "/out/image_raw"),
        module_rig.collect(CameraInfo, "/out/camera_info"),
    )
    return node, Camera(module_rig, "/in/image_raw"), *collected


@pytest.fixture
def configure(module_rig):
    def configure(**changes):
        assert module_rig.set("crop_decimate", PLAIN | changes).successful

    return configure


def test_the_region_and_binning_add_to_those_of_the_input(bench, configure):
    _, camera, images, infos = bench
    configure(
        offset_x=5, offset_y=4, width=41, height=900, decimation_x=2, decimation_y=3, target_frame_id="cut"
    )
    given = info_of(200, 48, binning_x=2, roi=RegionOfInterest(x_offset=10, width=128, height=48))
    image, info = (camera.ask(results, RGB, "rgb8", given) for results in (images, infos))
    np.testing.assert_array_equal(image_array(image), RGB[4:46:3, 5:45:2])
    assert info.roi == RegionOfInterest(x_offset=20, y_offset=4, width=82, height=44, do_rectify=True)
    assert (info.binning_x, info.binning_y, info.width, list(info.k)) == (4, 3, 200, list(given.k))
    assert image.header.frame_id == info.header.frame_id == "cut"


def test_other_interpolations_resize(bench, configure):
    _, camera, images, _ = bench
    configure(decimation_x=4, decimation_y=4, interpolation=3)
    expected = cv2.resize(RGB, (16, 12), interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(image_array(camera.ask(images, RGB, "rgb8", info_of())), expected, atol=1)


def test_a_mosaic_keeps_its_pattern_when_cropped_and_becomes_colour_when_decimated(bench, configure):
    _, camera, images, _ = bench
    mosaic = RGB[..., 0]
    configure(offset_x=3, offset_y=1)
    cropped = camera.ask(images, mosaic, "bayer_rggb8", info_of())
    assert (cropped.encoding, cropped.data.tobytes()) == ("bayer_rggb8", mosaic[:, 2:].tobytes())
    configure(decimation_x=4, decimation_y=2)
    colour = camera.ask(images, mosaic, "bayer_rggb8", info_of())
    green = (mosaic[::2, 1::4].astype(int) + mosaic[1::2, ::4]) // 2
    assert colour.encoding == "bgr8"
    np.testing.assert_array_equal(
        image_array(colour), np.dstack([mosaic[1::2, 1::4], green, mosaic[::2, ::4]])
    )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"offset_x": 64}, "outside the image's width of 64"),
        ({"decimation_x": 3}, "needs an even decimation"),
    ],
)
def test_what_cannot_be_done_is_reported(bench, configure, changes, cause):
    node, camera, _, _ = bench
    configure(**changes)
    camera.until_logged(node, cause, RGB[..., 0], "bayer_rggb8", info_of())


def test_a_rectify_node_downstream_understands_the_output(bench, configure, module_rig):
    _, camera, _, _ = bench
    module_rig.start("rectify", remap={"image": "/out/image_raw"}, device=DEVICE)
    results = module_rig.collect(Image, "/image_rect")
    for changes, region in (({}, np.s_[:, :]), ({"offset_x": 8, "offset_y": 4}, np.s_[4:, 8:])):
        configure(**changes)
        result = image_array(camera.ask(results, RGB, "rgb8", info_of()))
        np.testing.assert_allclose(result, rectified(RGB, info_of())[region], atol=1)
