"""Stands in for depth_image_proc's point_cloud_xyzrgb_radial_node."""

from accel_ros.nodes._depth_cloud import DepthCloudNode
from accel_ros.nodes._image import Stages
from accel_ros.ros import run


class PointCloudXyzrgbRadial(DepthCloudNode):
    kind = "xyzrgb"

    def __init__(self) -> None:
        super().__init__("point_cloud_xyzrgb_radial")
        self.listen("depth/image_raw", "rgb/image_raw")

    def stages(self) -> Stages:
        return [
            {"op": "convert", "from": "colour", "to": "rgb8"},
            {"op": "range_to_cloud", "from": ["image", "convert"]},
        ]


def main() -> None:
    run(PointCloudXyzrgbRadial)


if __name__ == "__main__":
    main()
