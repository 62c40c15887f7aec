"""Filters a camera's images: `ros2 launch accel_ros convolution.launch.py image:=/camera/image_raw`."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

TOPICS = {"image": "The topic to read", "image_filtered": "The topic to publish"}
PARAMETERS = {
    "device": (str, "", "A device selector, such as cpu or gpu"),
    "strict": (bool, "false", "Exit rather than use another device or compile at run time"),
    "preset": (str, "", "gaussian (the default), box, sobel_x, sobel_y, laplacian or sharpen"),
    "kernel": (str, "", 'Coefficients in place of a preset, such as "0 -1 0; -1 5 -1; 0 -1 0"'),
    "kernel_width": (int, "0", "The length of the rows of a flat kernel that is not square"),
    "border": (str, "reflect101", "reflect101, replicate or constant"),
    "use_sim_time": (bool, "false", "Take the time from /clock"),
}


def generate_launch_description() -> LaunchDescription:
    arguments = {"namespace": ("", "The node's namespace")}
    arguments |= {name: (name, text) for name, text in TOPICS.items()}
    arguments |= {name: (default, text) for name, (_, default, text) in PARAMETERS.items()}
    node = Node(
        package="accel_ros",
        executable="convolution",
        namespace=LaunchConfiguration("namespace"),
        remappings=[(name, LaunchConfiguration(name)) for name in TOPICS],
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
