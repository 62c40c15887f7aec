"""Stands in for image_proc's launch file: image_raw in; image_mono, image_color and both rectified out."""

import json

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration, NotEqualsSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

NODES = [
    {"type": "debayer", "name": "debayer_node"},
    {"type": "rectify", "name": "rectify_mono_node", "remappings": {"image": "image_mono"}},
    {
        "type": "rectify",
        "name": "rectify_color_node",
        "remappings": {"image": "image_color", "image_rect": "image_rect_color"},
    },
]


def generate_launch_description() -> LaunchDescription:
    parameters = {
        "nodes": ParameterValue(json.dumps(NODES), value_type=str),
        "device": ParameterValue(LaunchConfiguration("device"), value_type=str),
        "strict": ParameterValue(LaunchConfiguration("strict"), value_type=bool),
    }
    return LaunchDescription(
        [
            DeclareLaunchArgument("namespace", default_value="", description="The camera's namespace"),
            DeclareLaunchArgument("container", default_value="", description="Accepted, and not used"),
            DeclareLaunchArgument("device", default_value="", description="A device selector"),
            DeclareLaunchArgument("strict", default_value="false", description="Never fall back or compile"),
            LogInfo(
                msg="Python nodes cannot load into a C++ container, so these get a process of their own.",
                condition=IfCondition(NotEqualsSubstitution(LaunchConfiguration("container"), "")),
            ),
            Node(
                package="accel_ros",
                executable="container",
                name="image_proc_container",
                namespace=LaunchConfiguration("namespace"),
                parameters=[parameters],
                output="screen",
            ),
        ]
    )
