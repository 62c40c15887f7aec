"""Stands in for stereo_image_proc's launch file: two raw images in; disparity and points2 out."""

import json
from posixpath import join
from typing import Any

import yaml
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

MATCHING = {
    "approximate_sync": False,
    "stereo_algorithm": 0,
    "prefilter_size": 9,
    "prefilter_cap": 31,
    "correlation_window_size": 15,
    "min_disparity": 0,
    "disparity_range": 64,
    "texture_threshold": 10,
    "speckle_size": 100,
    "speckle_range": 4,
    "disp12_max_diff": 0,
    "uniqueness_ratio": 15.0,
    "P1": 200.0,
    "P2": 400.0,
    "sgbm_mode": 0,
}
CLOUD = {"approximate_sync": False, "avoid_point_cloud_padding": False, "use_color": True}
IMAGE_PROC = [
    {"type": "debayer", "name": "debayer_node"},
    {"type": "rectify", "name": "rectify_mono_node", "remappings": {"image": "image_mono"}},
    {
        "type": "rectify",
        "name": "rectify_color_node",
        "remappings": {"image": "image_color", "image_rect": "image_rect_color"},
    },
]
OTHERS = {
    "launch_image_proc": ("True", "Also debayer and rectify each camera"),
    "namespace": ("", "The pair's namespace"),
    "left_namespace": ("left", "The left camera's, within that"),
    "right_namespace": ("right", "The right camera's"),
    "container": ("", "Accepted, and not used"),
    "device": ("", "A device selector"),
    "strict": ("false", "Never fall back or compile"),
}


def container(context: LaunchContext) -> list[Action]:
    given = context.launch_configurations

    def values(names: Any) -> dict[str, Any]:
        return {name: yaml.safe_load(given[name]) for name in names}

    cameras = {side: given[f"{side}_namespace"] for side in ("left", "right")}
    remappings = {
        f"{side}/{topic}": f"{namespace}/{topic}"
        for side, namespace in cameras.items()
        for topic in ("image_rect", "image_rect_color", "camera_info")
    }
    nodes: list[dict[str, Any]] = [
        {"type": "disparity", "remappings": remappings, "parameters": values(MATCHING)},
        {"type": "point_cloud", "remappings": remappings, "parameters": values(CLOUD)},
    ]
    if yaml.safe_load(given["launch_image_proc"]):
        # A container's namespaces are absolute.
        around = join("/", given.get("ros_namespace", ""), given["namespace"])
        for camera in cameras.values():
            nodes += [node | {"namespace": join(around, camera)} for node in IMAGE_PROC]
    parameters = {
        "nodes": ParameterValue(json.dumps(nodes), value_type=str),
        "device": ParameterValue(given["device"], value_type=str),
        **values(["strict"]),
    }
    actions: list[Action] = [
        Node(
            package="accel_ros",
            executable="container",
            name="stereo_image_proc_container",
            namespace=given["namespace"],
            parameters=[parameters],
            output="screen",
        )
    ]
    if given["container"]:
        actions.append(
            LogInfo(msg="Python nodes cannot load into a C++ container, so these get a process of their own.")
        )
    return actions


def generate_launch_description() -> LaunchDescription:
    arguments = {
        name: (str(default), "As the node's parameter") for name, default in (MATCHING | CLOUD).items()
    }
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in (arguments | OTHERS).items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=container)])
