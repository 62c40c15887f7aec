"""Stands in for depth_image_proc's point_cloud_xyzi_radial_node."""

from accel_ros.nodes._depth_cloud import DepthCloudNode
from accel_ros.nodes._image import Stages
from accel_ros.ros import run


class PointCloudXyziRadial(DepthCloudNode):
    kind = "xyzi"

    def __init__(self) -> None:
        super().__init__("point_cloud_xyzi_radial")
        self.listen("depth/image_raw", "intensity/image_raw")

    def stages(self) -> Stages:
        return [{"op": "range_to_cloud"}, {"op": "add_intensity", "from": ["range_to_cloud", "colour"]}]


def main() -> None:
    run(PointCloudXyziRadial)


if __name__ == "__main__":
    main()
