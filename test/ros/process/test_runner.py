"""A node as a program, on a robot that is not set up well."""

import signal
import subprocess
import sys

import numpy as np
import pytest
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


def test_a_shutdown_that_hangs_is_cut_short(rig):
    node = rig.start("sample_nodes:Stuck")
    rig.status("relay")
    assert node.stop(signal.SIGTERM) == 0


@pytest.mark.parametrize(
    ("node", "cause"),
    [("Relay", "an illegal access ruined the context"), ("Outdated", "fits the installed kernel")],
)
def test_a_fault_that_no_restart_in_this_process_can_mend_ends_the_node(rig, node, cause):
    process = rig.start(f"sample_nodes:{node}")
    camera = rig.publisher(Image, "image")
    rig.logged(process, cause, lambda: camera.publish(image_message(PIXELS, "mono8", 1, "ruined context")))
    assert process.wait() == 1 and "rebuilt" not in process.log and "Traceback" not in process.log


def test_on_humble_one_sentence_says_what_is_needed(tmp_path):
    (tmp_path / "rclpy").mkdir()
    (tmp_path / "rclpy/__init__.py").touch()  # Humble's has no event_handler
    command = [sys.executable, "-c", "import accel_ros.ros"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and "Jazzy or later" in done.stderr and done.stderr.count("\n") == 1
