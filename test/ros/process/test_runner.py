"""A node as a program, on a robot that is not set up well."""

import signal

import numpy as np
from ros_rig import image_array, image_message
from sensor_msgs.msg import Image

PIXELS = np.arange(48, dtype=np.uint8).reshape(6, 8)


def test_with_an_unwritable_home_it_starts_names_its_silent_input_and_works(rig):
    (home := rig.folder / "home").write_text("a file, so that even root can make nothing under it")
    unset = dict.fromkeys(("ROS_LOG_DIR", "ROS_HOME", "XDG_CACHE_HOME", "ACCEL_ROS_CACHE"), "")
    node = rig.start("sample_nodes:Relay", env={"HOME": str(home), "TMPDIR": str(rig.folder), **unset})
    rig.logged(node, "nothing is arriving on /image: it has no publisher")
    camera, results = rig.publisher(Image, "image"), rig.collect(Image, "relayed")
    assert np.array_equal(image_array(rig.ask(camera, image_message(PIXELS, "mono8"), results)), PIXELS)
    assert node.stop(signal.SIGTERM) == 0
