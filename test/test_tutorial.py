import shutil
import sys
from pathlib import Path

import numpy as np
from reader import Reader
from ros_rig import image_array, image_message
from ros_rig import rig as rig
from sensor_msgs.msg import Image


def assert_inverts(rig, node):
    pixels = np.random.default_rng(2).integers(0, 256, (9, 31, 3), np.uint8)
    camera, results = rig.publisher(Image, "/camera/image_raw"), rig.collect(Image, "/image_inverted")
    result = rig.ask(camera, image_message(pixels, "rgb8", stamp=len(rig.processes)), results)
    np.testing.assert_array_equal(image_array(result), ~pixels)
    assert node.stop() == 0


def test_the_commands_of_the_tutorial_do_what_it_says(rig, need, tmp_path):
    need(shutil.which("oclgrind"), "Oclgrind")
    reader = Reader("tutorial.md", tmp_path, rig.env)
    launch = reader.follow()
    assert "2 tests, 0 errors, 0 failures, 0 skipped" in reader.printed[-1]
    if shutil.which("ros2"):
        assert_inverts(rig, reader.start(rig, launch))
    assert_inverts(rig, reader.start(rig, reader.follow()))

    # As on a robot: no compiler or linker, and an empty cache.
    bare = f"PATH={Path(sys.executable).parent} ACCEL_ROS_CACHE={tmp_path}/empty"
    strict = reader.start(rig, f"{bare} {reader.follow()}")
    assert_inverts(rig, strict)
    assert "robot/share/negative/artefacts" in strict.log

    assert reader.follow() is None
    assert "i < count" in (tmp_path / "robot/share/negative/kernels/invert.cl").read_text()
