"""Localises on a map: `ros2 launch accel_ros ndt.launch.py map_path:=map.pcd points_raw:=/lidar`."""

from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration, PythonExpression
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

RVIZ_FILE = Path(__file__).parents[1] / "rviz" / "ndt.rviz"
ARGUMENTS = {
    "namespace": ("", "The node's namespace"),
    "params_file": ("", "A parameter file, such as Autoware's ndt_scan_matcher.param.yaml"),
    "rviz": ("false", "Start RViz, and publish the map for it"),
}
TOPICS = {
    "points_raw": "The lidar's topic",
    "pointcloud_map": "A latched map, in place of map_path",
    "ekf_pose_with_covariance": "A filter's poses, if there is one",
}
# One that is left empty keeps its value from params_file, or the node's default.
PARAMETERS = {
    "device": (str, "A device selector, such as cpu or gpu"),
    "strict": (bool, "Exit rather than use another device or compile at run time"),
    "map_path": (str, "A PCD or PLY file, or a folder of tiles"),
    "leaf_size": (float, "Thin scans to voxels this wide"),
    "ndt.resolution": (float, "The width of the map's voxels"),
    "sensor_pose": (
        str,
        'The lidar in the base frame, as "x y z roll pitch yaw", where tf2 does not have it',
    ),
    "initial_pose": (str, 'The base in the map frame at the start, as "x y z roll pitch yaw"'),
    "use_sim_time": (bool, "Take the time from /clock"),
}


def localiser(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    values = {
        name: ParameterValue(LaunchConfiguration(name), value_type=kind)
        for name, (kind, _) in PARAMETERS.items()
        if given[name]
    }
    if IfCondition(LaunchConfiguration("rviz")).evaluate(context):
        values["dynamic_map_loading.publish_loaded_map"] = True
    node = Node(
        package="accel_ros",
        executable="ndt",
        namespace=LaunchConfiguration("namespace"),
        remappings=[(name, LaunchConfiguration(name)) for name in TOPICS],
        parameters=[part for part in (given["params_file"], values) if part],
        output="screen",
    )
    return [node]


def generate_launch_description() -> LaunchDescription:
    arguments = ARGUMENTS | {name: (name, text) for name, text in TOPICS.items()}
    arguments |= {name: ("", text) for name, (_, text) in PARAMETERS.items()}
    declared = [DeclareLaunchArgument(n, default_value=d, description=t) for n, (d, t) in arguments.items()]
    namespace = ["__ns:=/", PythonExpression(["'", LaunchConfiguration("namespace"), "'.strip('/')"])]
    rviz = ExecuteProcess(
        cmd=["rviz2", "-d", str(RVIZ_FILE), "--ros-args", "-r", namespace],
        condition=IfCondition(LaunchConfiguration("rviz")),
    )
    return LaunchDescription([*declared, OpaqueFunction(function=localiser), rviz])
