"""Runs nodes in one process: `ros2 launch accel_ros container.launch.py nodes:=graph.yaml`."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

PARAMETERS = {
    "nodes": (str, None, "A YAML file that lists the nodes"),
    "device": (str, "", "A device selector, such as cpu or gpu"),
    "strict": (bool, "false", "Exit rather than use another device or compile at run time"),
    "trace": (str, "", "A file to write a Perfetto timeline to"),
    "use_sim_time": (bool, "false", "Take the time from /clock"),
}


def generate_launch_description() -> LaunchDescription:
    arguments = {"namespace": ("", "The namespace of the nodes that name none")}
    arguments |= {name: (default, text) for name, (_, default, text) in PARAMETERS.items()}
    node = Node(
        package="accel_ros",
        executable="container",
        namespace=LaunchConfiguration("namespace"),
        parameters=[
            {
                name: ParameterValue(LaunchConfiguration(name), value_type=kind)
                for name, (kind, _, _) in PARAMETERS.items()
            }
        ],
        output="screen",
    )
    declared = [DeclareLaunchArgument(n, default_value=d, description=t) for n, (d, t) in arguments.items()]
    return LaunchDescription([*declared, node])
