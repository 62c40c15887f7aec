"""Stands in for depth_image_proc's point_cloud_xyzrgb_node."""

from sensor_msgs.msg import CameraInfo, PointCloud2

from accel_ros.errors import InputError
from accel_ros.formats import messages
from accel_ros.geometry.points import XYZRGB
from accel_ros.nodes._image import INPUTS, ImageNode, Results, Stages
from accel_ros.ros import DeviceImage, run
from accel_ros.runtime.cloud import DeviceCloud


class PointCloudXyzrgb(ImageNode):
    def __init__(self) -> None:
        super().__init__("point_cloud_xyzrgb")
        self.setting("invalid_depth", 0.0, "Metres to use where depth is missing; 0 for NaN")
        exact = self.parameter("exact_sync", False, "Pair only equal stamps", fixed=True)
        slop = self.parameter(
            "slop", 0.1, "Seconds that paired stamps may differ by", bounds=(0, 60), fixed=True
        )
        self.log_defaults("depth_image_proc", queue_size=5, **({} if exact else {"slop": "no limit"}))
        self.image_input("depth_registered/image_rect", "depth_image_transport")
        self.image_input("rgb/image_rect_color")
        self.camera_input("rgb/image_rect_color")
        self.points = self.plain_output(PointCloud2, "points")
        self.start(self.process, slop=0.0 if exact else slop)

    def process(self, depth: DeviceImage, colour: DeviceImage, info: CameraInfo) -> Results:
        if depth.header.frame_id != colour.header.frame_id:
            self.status.warn(
                f'depth is in "{depth.header.frame_id}" but colour is in "{colour.header.frame_id}"'
            )
        camera = messages.fitted(info, colour.format)
        stages: Stages = []
        if colour.encoding not in ("rgb8", "bgr8", "rgba8", "bgra8", "mono8"):
            stages.append({"op": "convert", "to": "rgb8"})
        if (depth.width, depth.height) != (colour.width, colour.height):
            stages += _resizing(colour, depth)
            scale = depth.width / colour.width
            camera = camera.resized(depth.width, depth.height, (scale, scale))
        colour = self.apply(stages, colour, slot="colour")
        stage = {"op": "depth_to_cloud", "from": INPUTS, "invalid_depth": self.settings["invalid_depth"]}
        points = self.apply([stage], depth, colour, camera=camera)
        return {self.points: DeviceCloud(points, XYZRGB, depth.shape)}


def _resizing(colour: DeviceImage, depth: DeviceImage) -> Stages:
    """The two cover the same width, as in depth_image_proc. A Kinect's colour has further rows below."""
    rows = depth.height * colour.width // depth.width
    if not 0 < rows <= colour.height + 1:
        raise InputError(
            f"depth is {depth.format} but colour is {colour.format}, which is too low to cover it; "
            "register one to the other"
        )
    crop = {"op": "crop", "height": min(rows, colour.height)}
    return [crop, {"op": "resize", "width": depth.width, "height": depth.height}]


def main() -> None:
    run(PointCloudXyzrgb)


if __name__ == "__main__":
    main()
