"""The worked example of docs/cpp.md, in a new workspace that holds accel_ros as source."""

import shutil

import pytest
from reader import Reader
from workspaces import Workspace


@pytest.mark.skipif(not shutil.which("ros2"), reason="`ros2` is not on PATH")
@pytest.mark.timeout(900)
def test_the_example_builds_against_a_colcon_built_accel_ros(tmp_path):
    workspace = Workspace(tmp_path)
    workspace.add_checkout()
    reader = Reader("cpp.md", tmp_path, workspace.env)
    languages = [language for language, _ in reader.blocks]
    reader.blocks = reader.blocks[: languages.index("text") + 1]
    reader.follow()
    assert "1 2 3 4" in reader.printed[-1]
    found_at = f"accel_ros_DIR:PATH={tmp_path}/install/accel_ros/"
    assert found_at in (tmp_path / "build/scaler/CMakeCache.txt").read_text()
