import numpy as np
import pytest
from sample_nodes import Invert, ManagedInvert, Stereo
from sensor_msgs.msg import CameraInfo

from accel_ros.errors import AccelError, InputError
from accel_ros.testing import Harness, image_message, image_pixels

PIXELS = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)


@pytest.mark.parametrize(("make_node", "parameters"), [(Invert, {"lazy": True}), (ManagedInvert, None)])
def test_what_the_node_publishes_comes_back(make_node, parameters):
    with Harness(make_node, parameters) as node:
        for pixels in (PIXELS, PIXELS[:5, :7]):
            np.testing.assert_array_equal(image_pixels(node.send(image_message(pixels, "rgb8"))), ~pixels)


def test_an_exception_in_process_fails_the_test_and_the_node_goes_on():
    message = image_message(PIXELS, "rgb8")
    with Harness(Invert) as node:
        message.header.frame_id = "bug"
        with pytest.raises(ZeroDivisionError):
            node.send(message)
        message.header.frame_id = "camera"
        assert node.send(message).header.frame_id == "camera"


def test_several_inputs_give_several_outputs_and_a_wrong_input_is_named():
    left, right = image_message(PIXELS, "rgb8"), image_message(~PIXELS, "rgb8")
    with Harness(Stereo) as node:
        image, info = node.send(left, CameraInfo(width=640), right)
        assert np.array_equal(image_pixels(image), ~PIXELS) and info.width == 640
        with pytest.raises(InputError, match="takes Image, CameraInfo, Image, not Image"):
            node.send(left)
        right.header.stamp.sec = 1
        node.timeout = 0.2
        with pytest.raises(AccelError, match="do they pair"):
            node.send(left, CameraInfo(), right)
