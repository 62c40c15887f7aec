import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from ros_rig import image_array, image_message
from ros_rig import rig as rig
from sensor_msgs.msg import Image

PAGE = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()


class Shell:
    """Keeps its folder and variables from one block to the next, as a terminal does."""

    def __init__(self, folder, env):
        self.state = folder / "state"
        self.env = env | {"PWD": str(folder), "PATH": f"{Path(sys.executable).parent}:{env['PATH']}"}
        self.output = ""

    def run(self, block):
        command = ["bash", "-ec", f'{block}env -0 > "$0"', self.state]
        done = subprocess.run(command, cwd=self.env["PWD"], env=self.env, text=True, capture_output=True)
        assert done.returncode == 0, block + done.stdout + done.stderr
        self.output += done.stdout
        self.env = dict(pair.split("=", 1) for pair in self.state.read_text().split("\0")[:-1])


def assert_inverts(rig, command, env):
    pixels = np.random.default_rng(2).integers(0, 256, (9, 31, 3), np.uint8)
    node = rig.run(["bash", "-c", f'cd "$0" && exec env {command}', env["PWD"]], env)
    camera, results = rig.publisher(Image, "/camera/image_raw"), rig.collect(Image, "/image_inverted")
    result = rig.ask(camera, image_message(pixels, "rgb8", stamp=len(rig.processes)), results)
    np.testing.assert_array_equal(image_array(result), ~pixels)
    assert node.stop() == 0
    return node


def test_the_commands_of_the_tutorial_do_what_it_says(rig, need, tmp_path):
    need(shutil.which("oclgrind"), "Oclgrind")
    shell, nodes = Shell(tmp_path, rig.env), 0
    for block in re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL):
        if "strict" in block:  # as on a robot: no compiler or linker, and an empty cache
            bare = f"PATH={Path(sys.executable).parent} ACCEL_ROS_CACHE={tmp_path}/empty {block}"
            assert "robot/share/negative/artefacts" in assert_inverts(rig, bare, shell.env).log
        elif "--ros-args" in block or (block.startswith("ros2") and shutil.which("ros2")):
            assert_inverts(rig, block, shell.env)
        elif not block.startswith("ros2"):
            shell.run(block)
        nodes += "/camera/image_raw" in block
    assert nodes == 3
    for line in re.search(r"```text\n(.*?)```", PAGE, re.DOTALL)[1].splitlines():
        assert line.removeprefix("...") in shell.output
    assert "2 tests, 0 errors, 0 failures, 0 skipped" in shell.output
    assert "i < count" in (tmp_path / "robot/share/negative/kernels/invert.cl").read_text()
