"""Every launch file names real executables and parameters, and runs wherever `ros2` is on PATH."""

import ast
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from rcl_interfaces.srv import ListParameters
from ros_rig import image_array, image_message
from ros_rig import rig as rig
from sensor_msgs.msg import Image

ROOT = Path(__file__).parents[1]
FILES = sorted(ROOT.glob("launch/*.launch.py"))
PIXELS = np.random.default_rng(5).integers(0, 256, (48, 64, 3), np.uint8)
needs_ros2 = pytest.mark.skipif(not shutil.which("ros2"), reason="`ros2` is not on PATH")


def executables(file):
    calls = (node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Call))
    return [ast.literal_eval(k.value) for call in calls for k in call.keywords if k.arg == "executable"]


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_it_names_real_executables_and_takes_a_device(file):
    named = executables(file) + re.findall(r'"type": "(\w+)"', file.read_text())
    assert named and '"device"' in file.read_text()
    assert all((ROOT / "accel_ros/nodes" / f"{name.removesuffix('_node')}.py").exists() for name in named)


@pytest.mark.parametrize(("name", "required"), [("convolution", {}), ("container", {"nodes": "[]"})])
def test_its_parameters_are_the_nodes_own(rig, name, required):
    tree = ast.parse((ROOT / f"launch/{name}.launch.py").read_text())
    (table,) = (s.value for s in tree.body if isinstance(s, ast.Assign) and s.targets[0].id == "PARAMETERS")
    rig.start(name, **required)
    declared = rig.call(ListParameters, f"/{name}/list_parameters", ListParameters.Request()).result.names
    assert {key.value for key in table.keys} <= set(declared)


@needs_ros2
@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_ros2_launch_reads_it(rig, file):
    shown = rig.run(["ros2", "launch", file, "--show-args"])
    assert shown.wait() == 0 and "'device'" in shown.log


@needs_ros2
@pytest.mark.parametrize("how", ["launch", "container", "run"])
def test_frames_go_through_the_node_that_ros2_starts(rig, how):
    graph = rig.folder / "graph.yaml"
    graph.write_text(
        "- {type: convolution, remappings: {image: /camera}, parameters: {kernel: 0 1 0; 0 0 0; 0 0 0}}"
    )
    kernel = "kernel:=0 1 0; 0 0 0; 0 0 0"
    commands = {
        "launch": ["launch", ROOT / "launch/convolution.launch.py", "device:=cpu", "image:=/camera", kernel],
        "container": ["launch", ROOT / "launch/container.launch.py", f"nodes:={graph}"],
        "run": ["run", "accel_ros", "convolution", "--ros-args", "-r", "image:=/camera", "-p", kernel],
    }
    process = rig.run(["ros2", *commands[how]])
    camera, results = rig.publisher(Image, "/camera"), rig.collect(Image, "/image_filtered")
    result = image_array(rig.ask(camera, image_message(PIXELS, "rgb8"), results))
    assert np.array_equal(result, cv2.filter2D(PIXELS, -1, np.array([[0, 1, 0], [0, 0, 0], [0, 0, 0]])))
    assert process.stop() == 0 and "Traceback" not in process.log and "has died" not in process.log
