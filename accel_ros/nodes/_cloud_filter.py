"""What the stand-ins for pcl_ros's filters share: their topics, and the frames that they work in."""

from collections.abc import Callable
from typing import Any

from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from accel_ros.nodes._frames import Frames, same
from accel_ros.nodes._ignored import warn_of_ignored_parameters
from accel_ros.ros import AcceleratedNode
from accel_ros.stages.cloud import DeviceCloud, transform


class CloudFilter(AcceleratedNode):
    """A subclass declares its parameters, and then calls `start`."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.frames = Frames(self)
        self._frame_ids: dict[str, Any] = {}
        self.parameter("input_frame", "", "The frame to filter in, if it is not the cloud's")
        self.parameter("output_frame", "", "The result's frame, if it is not the cloud's")
        self.on_parameters(self._frame_ids.update, "input_frame", "output_frame")

    def start(self, apply: Callable[[DeviceCloud], DeviceCloud]) -> None:
        def process(cloud: DeviceCloud) -> DeviceCloud:
            own_frame = cloud.header.frame_id
            result = apply(self._in_frame(cloud, self._frame_ids["input_frame"] or own_frame))
            return self._in_frame(result, self._frame_ids["output_frame"] or own_frame)

        self.runtime.kernel("accel_ros/cloud")  # now, so that no frame waits for it
        self.accelerate(PointCloud2, "input", PointCloud2, "output", process, on_reset=self.frames.forget)
        warn_of_ignored_parameters(self)

    def _in_frame(self, cloud: DeviceCloud, frame: str) -> DeviceCloud:
        if same(frame, cloud.header.frame_id):
            return cloud
        moved = transform(cloud, self.frames.lookup(frame, cloud.header.frame_id, cloud.header.stamp))
        moved.header = Header(stamp=cloud.header.stamp, frame_id=frame)
        return moved
