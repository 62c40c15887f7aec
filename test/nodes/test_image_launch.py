import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from camera_rig import DEVICE, RGB, Camera, info_of, rectified
from ros_rig import image_array
from sensor_msgs.msg import CameraInfo, Image

LAUNCH = Path(__file__).parents[2] / "launch"
pytestmark = pytest.mark.skipif(not shutil.which("ros2"), reason="`ros2 launch` is not on PATH")


def test_the_image_proc_graph_has_its_four_topics(rig):
    arguments = ["namespace:=left", "container:=theirs", f"device:={DEVICE}"]
    launch = rig.run(["ros2", "launch", LAUNCH / "image_proc.launch.py", *arguments])
    camera, mosaic = Camera(rig, "/left/image_raw"), RGB[..., 0]
    colour = cv2.cvtColor(mosaic, cv2.COLOR_BayerBG2BGR)
    grey = cv2.cvtColor(colour, cv2.COLOR_BGR2GRAY)
    expected = {"image_rect_color": rectified(colour, info_of()), "image_rect": rectified(grey, info_of())}
    for topic, pixels in (expected | {"image_color": colour, "image_mono": grey}).items():
        result = camera.ask(rig.collect(Image, f"/left/{topic}"), mosaic, "bayer_rggb8", info_of())
        np.testing.assert_allclose(image_array(result), pixels, atol=1)
    assert launch.stop() == 0
    assert "cannot load into a C++ container" in launch.log
    assert "process has finished cleanly" in launch.log


def test_robotperfs_graph_rectifies_then_doubles(rig):
    rig.run(["ros2", "launch", LAUNCH / "rectify_resize.launch.py", f"device:={DEVICE}"])
    camera = Camera(rig, "/robotperf/input", "/camera/camera_info")
    result = camera.ask(rig.collect(Image, "/robotperf/benchmark/resize"), RGB, "rgb8", info_of())
    np.testing.assert_allclose(image_array(result), cv2.resize(rectified(RGB, info_of()), (128, 96)), atol=1)
    infos = rig.collect(CameraInfo, "/robotperf/benchmark/resize/camera_info")
    assert camera.ask(infos, RGB, "rgb8", info_of()).width == 128
