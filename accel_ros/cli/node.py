"""`accel-ros-node NAME [--ros-args ...]`, through which `ros2 run` reaches the right interpreter."""

import sys
from importlib import import_module
from importlib.util import find_spec


def main() -> object:
    del sys.argv[0]
    # image_pipeline's executables are called NAME_node, and pcl_ros's filter_NAME_node.
    name = sys.argv[0].removeprefix("filter_").removesuffix("_node") if sys.argv else ""
    if not name.isidentifier() or not find_spec(f"accel_ros.nodes.{name}"):
        print(f'accel_ros has no node "{name}"', file=sys.stderr)
        return 2
    return import_module(f"accel_ros.nodes.{name}").main()
