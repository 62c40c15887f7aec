"""Importing this ends the program with one sentence, if its ROS 2 is too old for the imports that follow."""

from importlib.util import find_spec

if find_spec("rclpy.event_handler") is None:
    raise SystemExit("accel_ros's nodes need ROS 2 Jazzy or later, and this rclpy is of Humble or before.")
