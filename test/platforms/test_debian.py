"""The main job on Debian's own packages, with only ROS from wheels. `make test-debian` runs this."""

from functools import partial
from importlib import import_module

import cv2
import numpy as np
import pytest
from ros_rig import image_array, image_message
from ros_rig import rig as rig
from sensor_msgs.msg import Image
from workspaces import Workspace

KERNEL = np.array([[0.1, -0.2, 0.05], [0.3, 0.7, 0.1], [-0.15, 0.0, 0.1]])


@pytest.mark.parametrize("name", ["numpy", "cv2", "pyopencl", "yaml", "colcon_core", "colcon_ros"])
def test_installing_accel_ros_replaced_no_package(name):
    assert import_module(name).__file__.startswith("/usr/lib/python3/dist-packages/")


def test_the_driver_is_debians(cpu):
    assert "debian" in cpu.device.driver


def test_colcon_builds_a_declared_kernel_that_runs_from_its_artefact(tmp_path):
    workspace = Workspace(tmp_path)
    workspace.add_example("vector_add")
    assert "vector_add/vadd: built for local" in workspace.colcon("build")
    assert "from artefact: 0 wrong" in workspace.run("install/vector_add/lib/vector_add/vadd")


def test_a_clone_in_a_workspace_builds_its_dependants_kernels_the_first_time(tmp_path):
    workspace = Workspace(tmp_path, "/usr/bin/python3")
    workspace.add_checkout()
    workspace.add("p")
    workspace.colcon("build")
    assert workspace.launch("p/fill") == (14, "artefact")


def test_a_node_filters_photos_on_its_tuned_kernel_as_opencv_does(rig, samples):
    node = rig.start("convolution", kernel=KERNEL.ravel().tolist())
    camera = rig.publisher(Image, "image")
    results = rig.collect(Image, "image_filtered")

    def filtered(pixels):
        return image_array(rig.ask(camera, image_message(pixels, "bgr8", stamp=1 + len(results)), results))

    for name in ("photo/rocket.jpg", "stereo/motorcycle_left.png"):
        pixels = cv2.imread(str(samples / name))
        filtered(pixels)
        rig.status("convolution")  # This report may be older than the frame.
        rig.status("convolution", lambda status: status["tuned"] == "True", partial(filtered, pixels))
        np.testing.assert_allclose(filtered(pixels), cv2.filter2D(pixels, -1, KERNEL), rtol=0, atol=1)
    assert node.stop() == 0
