"""RobotPerf's a1 graph, rectify then resize, with its topics. The image stays on the device between them."""

import json

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue


def container(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    scale, camera = float(given["scale"]), {"camera_info": given["camera_info"]}
    nodes = [
        {"type": "rectify", "name": "rectify_node", "remappings": {"image": given["image"], **camera}},
        {
            "type": "resize",
            "name": "resize_node",
            "remappings": {"image/image_raw": "image_rect", "resize/image_raw": "resize", **camera},
            "parameters": {"scale_width": scale, "scale_height": scale},
        },
    ]
    parameters = {
        "nodes": ParameterValue(json.dumps(nodes), value_type=str),
        "device": ParameterValue(given["device"], value_type=str),
        "strict": given["strict"].lower() in ("true", "1"),
    }
    return [
        Node(
            package="accel_ros",
            executable="container",
            name="perception_container",
            namespace=given["namespace"],
            parameters=[parameters],
            output="screen",
        )
    ]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("image", default_value="/robotperf/input", description="The raw images"),
            DeclareLaunchArgument(
                "camera_info", default_value="/camera/camera_info", description="Their calibration"
            ),
            DeclareLaunchArgument(
                "namespace", default_value="/robotperf/benchmark", description="Of the outputs"
            ),
            DeclareLaunchArgument("scale", default_value="2.0", description="Of both sides"),
            DeclareLaunchArgument("device", default_value="", description="A device selector"),
            DeclareLaunchArgument("strict", default_value="false", description="Never fall back or compile"),
            OpaqueFunction(function=container),
        ]
    )
