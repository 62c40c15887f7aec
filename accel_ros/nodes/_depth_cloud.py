"""What the stand-ins for depth_image_proc's cloud nodes share."""

from typing import Any

from sensor_msgs.msg import PointCloud2

from accel_ros.formats import messages
from accel_ros.geometry.points import POINTS
from accel_ros.nodes._image import ImageNode, Results, Stages
from accel_ros.runtime.cloud import DeviceCloud

SLOP = 0.1  # seconds, where depth_image_proc has no limit


class DepthCloudNode(ImageNode):
    """Publishes the points of `kind` that `stages` make. The calibration is the last topic's."""

    kind: str

    def stages(self) -> Stages:
        raise NotImplementedError

    def listen(self, depth_topic: str, other_topic: str | None = None) -> None:
        self.log_defaults("depth_image_proc", queue_size=5)
        self.image_input(depth_topic, "depth_image_transport")
        slop = 0.0
        if other_topic:
            self.image_input(other_topic)
            slop = self._declare_slop()
        self.camera_input(other_topic or depth_topic)
        self.points = self.plain_output(PointCloud2, "points")
        self.start(self.process, slop)

    def process(self, *inputs: Any) -> Results:
        *images, info = inputs
        points = self.apply(self.stages(), *images, camera=messages.fitted(info, images[-1].format))
        return {self.points: DeviceCloud(points, POINTS[self.kind], images[0].shape)}

    def _declare_slop(self) -> float:
        exact = self.parameter("exact_sync", False, "Pair only equal stamps", fixed=True)
        slop = self.parameter(
            "slop", SLOP, "Seconds that paired stamps may differ by", bounds=(0, 60), fixed=True
        )
        if exact:
            return 0.0
        self.log_defaults("depth_image_proc", slop="no limit")
        return slop
