"""examples/obstacles, on a rendered scene whose geometry is known."""

import shutil
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from camera_rig import info_of
from ros_rig import image_message
from sensor_msgs.msg import CameraInfo, Image, LaserScan
from workspaces import Workspace

from accel_ros import Pipeline
from accel_ros.cli import main
from accel_ros.simulation import stereo

EXAMPLE = Path(__file__).parents[2] / "examples/obstacles"
VIEW = stereo.view(320, 240)
AHEAD = 0.1  # the example's camera is that far in front of the base


def assert_sees_the_crate_and_the_wall(ranges):
    angles = -0.8 + 0.03 * (np.arange(len(ranges)) + 0.5)
    forward = np.asarray(ranges) * np.cos(angles) - AHEAD
    crate = forward[(angles > -0.06) & (angles < 0.2)]
    wall = forward[(angles < -0.15) & (angles > -0.45)]
    for found, expected in ((crate, stereo.CRATE), (wall, stereo.WALL)):
        assert found == pytest.approx(expected, rel=0.12)


def test_both_pipelines_find_the_obstacles_and_no_floor(runtime):
    from_stereo = Pipeline.load(EXAMPLE / "stereo.yaml").compile(runtime, VIEW.cameras)
    from_depth = Pipeline.load(EXAMPLE / "depth.yaml").compile(runtime, VIEW.cameras["left"])
    for results in (from_stereo(VIEW.left, VIEW.right, encoding="mono8"), from_depth(VIEW.depth)):
        assert_sees_the_crate_and_the_wall(results["scan"])
        assert len(results["obstacles"]) > 500 and results["obstacles"]["z"].min() > 0.03


def test_run_draws_the_disparity_and_a_top_view(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("left", "right"):
        cv2.imwrite(f"{name}.png", getattr(VIEW, name))
        camera = asdict(VIEW.cameras[name])
        Path(f"{name}.yaml").write_text(
            yaml.safe_dump({key: camera[key] for key in ("width", "height", "k", "p")})
        )
    cameras = ["--camera-info", "left=left.yaml", "--camera-info", "right=right.yaml"]
    arguments = [str(EXAMPLE / "stereo.yaml"), "left.png", "right.png", *cameras, "-o", "out.png"]
    assert main(["run", *arguments, "--device", "cpu"]) == 0
    assert_sees_the_crate_and_the_wall(np.load("out_scan.npy"))
    assert cv2.imread("out_disparity.png").shape == (240, 320, 3)
    assert len(np.unique(cv2.imread("out_obstacles.png").reshape(-1, 3), axis=0)) > 20


@pytest.mark.skipif(not shutil.which("ros2"), reason="`ros2` is not on PATH")
@pytest.mark.parametrize("name", ["stereo", "depth"])
def test_the_launch_files_publish_a_scan(rig, tmp_path, name):
    workspace = Workspace(tmp_path / "ws")
    shutil.copytree(EXAMPLE, workspace.root / "src/obstacles")
    workspace.colcon("build")
    prefixes = f"{workspace.root}/install/obstacles:{rig.env['AMENT_PREFIX_PATH']}"
    rig.run(["ros2", "launch", "obstacles", f"{name}.launch.xml"], {"AMENT_PREFIX_PATH": prefixes})
    frames = {"/left/image_raw": (VIEW.left, "mono8"), "/right/image_raw": (VIEW.right, "mono8")}
    if name == "depth":
        frames = {"/camera/depth/image_rect_raw": (VIEW.depth, "16UC1")}
    sends = []
    for (topic, frame), camera in zip(frames.items(), VIEW.cameras.values(), strict=False):
        info = info_of(320, 240, d=[0.0] * 5, k=camera.k, p=camera.p)
        sends.append((rig.publisher(CameraInfo, f"{topic.rpartition('/')[0]}/camera_info"), info))
        sends.append((rig.publisher(Image, topic), image_message(*frame)))
    scans = rig.collect(LaserScan, "/scan")
    rig.until(
        lambda: scans, repeat=lambda: [publisher.publish(message) for publisher, message in sends], every=0.5
    )
    assert scans[0].header.frame_id == "base_link"
    assert_sees_the_crate_and_the_wall(scans[0].ranges)
