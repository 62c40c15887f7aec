"""Stands in for depth_image_proc's point_cloud_xyzrgb_node."""

from typing import Any

from accel_ros.errors import InputError
from accel_ros.formats import messages
from accel_ros.geometry.points import XYZRGB
from accel_ros.nodes._depth_cloud import DepthCloudNode
from accel_ros.nodes._image import INPUTS, Results, Stages
from accel_ros.ros import DeviceImage, run
from accel_ros.runtime.cloud import DeviceCloud


class PointCloudXyzrgb(DepthCloudNode):
    def __init__(self) -> None:
        super().__init__("point_cloud_xyzrgb")
        self.setting("invalid_depth", 0.0, "Metres to use where depth is missing; 0 for NaN")
        self.listen("depth_registered/image_rect", "rgb/image_rect_color")

    def process(self, *inputs: Any) -> Results:
        """The colour may have another size than the depth, so it has a pipeline of its own."""
        depth, colour, info = inputs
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
