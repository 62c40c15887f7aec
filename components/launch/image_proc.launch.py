"""Stands in for image_proc's launch file: image_raw in; image_mono, image_color and both rectified out.

With `container`, the components load into that running container, such as the camera's.
"""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument
from launch.conditions import IfCondition, UnlessCondition
from launch.substitutions import EqualsSubstitution, LaunchConfiguration
from launch_ros.actions import ComposableNodeContainer, LoadComposableNodes
from launch_ros.descriptions import ComposableNode
from launch_ros.parameter_descriptions import ParameterValue

# Without these, glibc maps and unmaps the memory of every frame.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}


def component(plugin: str, name: str, **remappings: str) -> ComposableNode:
    parameters = {
        "device": ParameterValue(LaunchConfiguration("device"), value_type=str),
        "strict": ParameterValue(LaunchConfiguration("strict"), value_type=bool),
    }
    return ComposableNode(
        package="accel_ros_components",
        plugin=f"accel_ros::{plugin}",
        name=name,
        namespace=LaunchConfiguration("namespace"),
        parameters=[parameters],
        remappings=list(remappings.items()),
    )


def generate_launch_description() -> LaunchDescription:
    components = [
        component("DebayerNode", "debayer_node"),
        component("RectifyNode", "rectify_mono_node", image="image_mono"),
        component("RectifyNode", "rectify_color_node", image="image_color", image_rect="image_rect_color"),
    ]
    has_no_container = EqualsSubstitution(LaunchConfiguration("container"), "")
    return LaunchDescription(
        [
            DeclareLaunchArgument("namespace", default_value="", description="The camera's namespace"),
            DeclareLaunchArgument("container", default_value="", description="A running container's name"),
            DeclareLaunchArgument("device", default_value="", description="A device selector"),
            DeclareLaunchArgument("strict", default_value="false", description="Never fall back or plan"),
            ComposableNodeContainer(
                condition=IfCondition(has_no_container),
                package="rclcpp_components",
                executable="component_container",
                name="image_proc_container",
                namespace=LaunchConfiguration("namespace"),
                composable_node_descriptions=components,
                additional_env=ALLOCATOR,
                output="screen",
            ),
            LoadComposableNodes(
                condition=UnlessCondition(has_no_container),
                target_container=LaunchConfiguration("container"),
                composable_node_descriptions=components,
            ),
        ]
    )
