"""Stands in for stereo_image_proc's point_cloud_node."""

from sensor_msgs.msg import CameraInfo, PointCloud2
from stereo_msgs.msg import DisparityImage

from accel_ros.formats import messages
from accel_ros.geometry.points import XYZ_PADDED, XYZRGB
from accel_ros.nodes._image import INPUTS, ImageNode, Results
from accel_ros.nodes._stereo import declare_slop
from accel_ros.ros import DeviceImage, run
from accel_ros.ros.messages.disparity import Disparities
from accel_ros.runtime.cloud import DeviceCloud
from accel_ros.stages.depth.stereo.disparity import baseline


class PointCloud(ImageNode):
    def __init__(self) -> None:
        super().__init__("point_cloud_node")
        self.setting("use_color", True, "Give each point the left image's colour")
        self.setting("avoid_point_cloud_padding", False, "Has no effect: a point takes 16 bytes")
        slop = declare_slop(self)
        self.plain_input(DisparityImage, "disparity")
        self.image_input("left/image_rect_color")
        self.camera_input("left/image_rect_color")
        self.plain_input(CameraInfo, "right/camera_info")
        self.points = self.plain_output(PointCloud2, "points2")
        self.start(self.process, slop)

    def process(
        self, disparities: Disparities, colour: DeviceImage, left_info: CameraInfo, right_info: CameraInfo
    ) -> Results:
        image = disparities.image
        left = messages.fitted(left_info, image.format)
        right = messages.fitted(right_info, image.format)
        # The difference of the principal points has already been taken off the disparities.
        to_depth = {
            "op": "disparity_to_depth",
            "baseline": baseline(left, right),
            "min_disparity": disparities.details["min_disparity"],
        }
        if not self.settings["use_color"]:
            points = self.apply([to_depth, {"op": "depth_to_cloud"}], image, camera=left)
            return {self.points: DeviceCloud(points, XYZ_PADDED, image.shape)}
        stages = [
            to_depth,
            {"op": "convert", "from": INPUTS[1], "to": "rgb8"},
            {"op": "depth_to_cloud", "from": ["disparity_to_depth", "convert"]},
        ]
        return {self.points: DeviceCloud(self.apply(stages, image, colour, camera=left), XYZRGB, image.shape)}


def main() -> None:
    run(PointCloud)


if __name__ == "__main__":
    main()
