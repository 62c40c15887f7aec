"""Stands in for pointcloud_to_laserscan's node."""

import math
import sys
from typing import Any

import numpy as np
from sensor_msgs.msg import LaserScan, PointCloud2
from std_msgs.msg import Header

from accel_ros.geometry.encoding import Format
from accel_ros.geometry.points import XYZ
from accel_ros.nodes._frames import Frames, same
from accel_ros.pipeline import Pipeline
from accel_ros.ros import AcceleratedNode, run
from accel_ros.ros.messages.results import to_message
from accel_ros.stages.cloud import DeviceCloud

# The defaults are upstream's. Its least height is the least positive number, which was meant as no limit.
_LEAST_POSITIVE = sys.float_info.min
_OPTIONS = {
    "min_height": (_LEAST_POSITIVE, "Lower points are left out; metres in the scan's frame"),
    "max_height": (sys.float_info.max, "Higher points are left out"),
    "angle_min": (-math.pi, "Where the scan starts, in radians"),
    "angle_max": (math.pi, "Where it ends"),
    "angle_increment": (math.pi / 180, "The width of a bin"),
    "range_min": (0.0, "Nearer points are left out"),
    "range_max": (sys.float_info.max, "Further points are left out"),
}
_OTHERS = {
    "target_frame": ("", "The scan's frame, if it is not the cloud's"),
    "transform_tolerance": (0.01, "Unused: a transform is waited for as in our other nodes"),
    "scan_time": (1 / 30, "For the message's field of that name"),
    "use_inf": (True, "An empty bin holds inf; or else range_max + inf_epsilon"),
    "inf_epsilon": (1.0, "See use_inf"),
}


class PointCloudToLaserScan(AcceleratedNode):
    def __init__(self) -> None:
        super().__init__("pointcloud_to_laserscan")
        for name, (default, description) in (_OPTIONS | _OTHERS).items():
            self.parameter(name, default, description)
        self.on_parameters(self.configure, *_OPTIONS, *_OTHERS)
        self.frames = Frames(self)
        self.accelerate(
            PointCloud2, "cloud_in", LaserScan, "scan", self.process, lazy=True, on_reset=self.frames.forget
        )

    def configure(self, values: dict[str, Any]) -> None:
        scan = {"op": "laser_scan", **{name: values[name] for name in _OPTIONS}}
        if not values["use_inf"]:
            scan["empty"] = values["range_max"] + values["inf_epsilon"]
        if values["min_height"] == _LEAST_POSITIVE:
            scan["min_height"] = float(np.finfo(np.float32).tiny)
            self.get_logger().warning(
                "the default min_height leaves out every point at or below z = 0; set it"
            )
        stages = [{"op": "transform", "from": ["cloud", "pose"]}, scan]
        inputs = [{"name": "cloud", "type": "cloud"}, {"name": "pose", "type": "tensor"}]
        compiled = Pipeline.of(stages, inputs=inputs).compile(self.runtime)
        compiled.plan(Format((1, 1), XYZ), Format((4, 4), np.dtype(np.float32)))  # refuses wrong values now
        self.compiled = compiled
        self.values = values

    def process(self, cloud: DeviceCloud) -> LaserScan:
        header = cloud.header
        frame = self.values["target_frame"] or header.frame_id
        pose = np.eye(4)
        if not same(frame, header.frame_id):
            pose = self.frames.lookup(frame, header.frame_id, header.stamp)
        inputs = (cloud, self.runtime.borrow(pose.astype(np.float32)))
        ranges = self.compiled.on_device(*inputs)["laser_scan"]
        port = self.compiled.current_plan(*inputs).outputs["laser_scan"]
        scan = to_message(ranges, port, Header(stamp=header.stamp, frame_id=frame))
        scan.scan_time = self.values["scan_time"]
        return scan


def main() -> None:
    run(PointCloudToLaserScan)


if __name__ == "__main__":
    main()
