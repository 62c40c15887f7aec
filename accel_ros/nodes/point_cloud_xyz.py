"""Stands in for depth_image_proc's point_cloud_xyz_node."""

from sensor_msgs.msg import CameraInfo, PointCloud2

from accel_ros.formats import messages
from accel_ros.geometry.points import XYZ_PADDED
from accel_ros.nodes._image import ImageNode, Results
from accel_ros.ros import DeviceImage, run
from accel_ros.runtime.cloud import DeviceCloud


class PointCloudXyz(ImageNode):
    def __init__(self) -> None:
        super().__init__("point_cloud_xyz")
        self.setting("invalid_depth", 0.0, "Metres to use where depth is missing; 0 for NaN")
        self.log_defaults("depth_image_proc", queue_size=5)
        self.image_input("image_rect", "depth_image_transport")
        self.camera_input("image_rect")
        self.points = self.plain_output(PointCloud2, "points")
        self.start(self.process)

    def process(self, depth: DeviceImage, info: CameraInfo) -> Results:
        stage = {"op": "depth_to_cloud", "invalid_depth": self.settings["invalid_depth"]}
        points = self.apply([stage], depth, camera=messages.fitted(info, depth.format))
        return {self.points: DeviceCloud(points, XYZ_PADDED, depth.shape)}


def main() -> None:
    run(PointCloudXyz)


if __name__ == "__main__":
    main()
