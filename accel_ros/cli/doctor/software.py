"""Whether the Python libraries, ROS and colcon are present and new enough."""

import os
import re
import shutil
from collections.abc import Iterator
from importlib import import_module, metadata
from importlib.util import find_spec

from accel_ros.cli.doctor.finding import Finding

# pip enforces these bounds from setup.cfg, but nothing does when colcon builds accel_ros from source.
OLDEST = {
    "numpy": "1.24",
    "pyopencl": "2022.3.1",
    "PyYAML": "6",
    "colcon-core": "0.12.1",
    "rosbags": "0.11.6",
}
LIBRARIES = {"numpy": "python3-numpy", "pyopencl": "python3-pyopencl", "PyYAML": "python3-yaml"}
GET_ROS = "Source ROS 2's setup.bash, or install accel_ros with its `standalone` extra."


def libraries() -> Iterator[Finding]:
    for name, apt_package in LIBRARIES.items():
        try:
            yield _version(name)
        except metadata.PackageNotFoundError:
            yield Finding(
                name, "problem", f"missing. Run `apt install {apt_package}` or `pip install {name}`."
            )


def bags() -> Finding:
    try:
        return _version("rosbags")
    except metadata.PackageNotFoundError:
        return Finding("rosbags", "note", "missing. To run pipelines on bags, add our `rosbags` extra.")


def ros() -> Iterator[Finding]:
    from accel_ros.workspace import index

    yield _rclpy()
    prefix = str(index.own_prefix())
    if shutil.which("ros2") and prefix not in os.environ.get("AMENT_PREFIX_PATH", "").split(":"):
        yield Finding("ros2 run", "note", f"it cannot find our nodes. Add {prefix} to AMENT_PREFIX_PATH.")


def colcon() -> Iterator[Finding]:
    try:
        yield _version("colcon-core")
    except metadata.PackageNotFoundError:
        detail = "not installed for this Python, so `colcon build` may not find our extension."
        yield Finding("colcon", "note", f"{detail} {GET_ROS}")
        return
    if "accel_ros" not in metadata.entry_points(group="colcon_core.task.build").names:
        yield Finding("colcon", "problem", "our extension is not registered. Install accel_ros again.")


def _rclpy() -> Finding:
    if not find_spec("rclpy"):
        return Finding("rclpy", "note", f"missing. {GET_ROS}")
    try:
        if not find_spec("rclpy.event_handler"):
            return Finding("rclpy", "problem", "accel_ros needs ROS 2 Jazzy or later, and this one is older.")
        import_module("accel_ros.ros")
    except ImportError as error:
        return Finding("rclpy", "problem", f"our nodes cannot start: {error}")
    return Finding("rclpy", "ok", "Jazzy or later")


def _version(name: str) -> Finding:
    installed = metadata.version(name)
    if _numbers(installed) < _numbers(OLDEST[name]):
        return Finding(name, "problem", f"{installed} is too old. Install {OLDEST[name]} or later.")
    return Finding(name, "ok", installed)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
