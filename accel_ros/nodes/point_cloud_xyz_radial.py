"""Stands in for depth_image_proc's point_cloud_xyz_radial_node."""

from accel_ros.nodes._depth_cloud import DepthCloudNode
from accel_ros.nodes._image import Stages
from accel_ros.ros import run


class PointCloudXyzRadial(DepthCloudNode):
    kind = "xyz"

    def __init__(self) -> None:
        super().__init__("point_cloud_xyz_radial")
        self.listen("depth/image_raw")

    def stages(self) -> Stages:
        return [{"op": "range_to_cloud"}]


def main() -> None:
    run(PointCloudXyzRadial)


if __name__ == "__main__":
    main()
