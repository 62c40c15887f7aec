"""accel_ros and its users' packages, installed in each way that users install them."""

import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest
from workspaces import CHECKOUT, NOT_SOURCE, Workspace


@pytest.fixture
def bare(tmp_path):
    """A workspace whose Python has all our dependencies, but no accel_ros."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (own,) = tmp_path.glob("venv/lib/*/site-packages")
    for path in Path(site.getsitepackages()[0]).iterdir():
        if "accel" not in path.name and path.name != "__pycache__":
            (own / path.name).symlink_to(path)
    workspace = Workspace(tmp_path / "ws", str(tmp_path / "venv/bin/python"))
    workspace.env["PATH"] = f"{tmp_path}/venv/bin:/usr/bin:/bin"
    return workspace


def test_a_wheel_holds_every_file_and_does_the_main_job(bare, tmp_path):
    source = shutil.copytree(CHECKOUT, tmp_path / "copy", ignore=NOT_SOURCE)
    expected = {path.relative_to(source) for path in source.glob("accel_ros/**/*") if path.is_file()}
    pip = (
        bare.python,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--no-compile",
    )
    bare.run(*pip, source, sourced=False)
    shutil.rmtree(source)
    (installed,) = tmp_path.glob("venv/lib/*/site-packages")
    assert not [path for path in expected if not (installed / path).is_file()]
    bare.add("p")
    bare.colcon("build")
    assert bare.launch("p/fill") == (14, "artefact")
    assert str(tmp_path / "venv") in bare.run("printenv", "AMENT_PREFIX_PATH")
    assert 'no device matches "none"' in run_node(bare, tmp_path / "venv")


def test_accel_ros_as_source_builds_its_dependants_kernels_the_first_time(bare):
    bare.add_checkout()
    bare.add("p")
    bare.colcon("build")
    assert bare.launch("p/fill") == (14, "artefact")
    assert 'no device matches "none"' in run_node(bare, bare.root / "install/accel_ros")
    build = ("build", "--accel-firmware", "spirv", "--event-handlers", "console_direct+")
    again = bare.run(bare.python, "-m", "colcon", *build)
    assert "p/fill: built for spirv" in again
    assert "accel_ros/interpret: built for spirv" in again


def run_node(workspace, prefix):
    arguments = ("--ros-args", "-p", "device:=none", "-p", "strict:=true")
    network = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "OFF", "ROS_DOMAIN_ID": "97"}
    return workspace.run(prefix / "lib/accel_ros/rectify_node", *arguments, status=1, **network)


def test_a_plain_setuptools_install_delivers_the_sources(tmp_path):
    workspace = Workspace(tmp_path / "ws")
    install = (sys.executable, "setup.py", "install", "--root", tmp_path / "root", "--prefix", "/opt/ros")
    subprocess.run(install, cwd=workspace.add("p"), check=True, capture_output=True)
    released = {"sourced": False, "AMENT_PREFIX_PATH": str(tmp_path / "root/opt/ros")}
    assert workspace.launch("p/fill", **released) == (14, "source")


def test_every_node_is_an_executable():
    nodes = {path.stem for path in CHECKOUT.glob("accel_ros/nodes/*.py") if "def main(" in path.read_text()}
    executables = {path.name for path in (CHECKOUT / "libexec").iterdir()}
    assert nodes <= executables
    assert {name.removeprefix("filter_").removesuffix("_node") for name in executables} == nodes
