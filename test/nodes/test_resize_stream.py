"""A camera that is reconfigured while it streams."""

import numpy as np
from camera_rig import DEVICE, Camera, info_of
from ros_rig import image_array
from sensor_msgs.msg import CameraInfo, Image


def test_the_published_camera_info_follows_each_change_of_size_and_encoding(rig):
    node = rig.start("resize", scale_width=0.5, scale_height=0.5, interpolation=0, device=DEVICE)
    camera = Camera(rig, "/image/image_raw")
    images, infos = rig.collect(Image, "/resize/image_raw"), rig.collect(CameraInfo, "/resize/camera_info")
    for encoding, shape, dtype in (("rgb8", (48, 64, 3), "u1"), ("mono16", (20, 30), "u2")):
        pixels = np.random.default_rng(0).integers(0, 256, shape, dtype)
        height, width = shape[:2]
        result = camera.ask(images, pixels, encoding, info_of(width, height))
        np.testing.assert_array_equal(image_array(result), pixels[::2, ::2], strict=True)
        info = camera.ask(infos, pixels, encoding, info_of(width, height))
        assert (info.width, info.height, info.k[2]) == (result.width, result.height, width / 4)
    camera.until_logged(node, "is for 64x48, but the image is 30x20", pixels, encoding, info_of())
    last = camera.ask(infos, pixels, encoding, info_of(30, 20))
    sizes = {(info.width, info.height) for info in infos if info.header.stamp.sec >= result.header.stamp.sec}
    assert sizes == {(last.width, last.height)} == {(15, 10)}
