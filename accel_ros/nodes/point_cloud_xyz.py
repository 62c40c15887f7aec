"""Stands in for depth_image_proc's point_cloud_xyz_node."""

from accel_ros.nodes._depth_cloud import DepthCloudNode
from accel_ros.nodes._image import Stages
from accel_ros.ros import run


class PointCloudXyz(DepthCloudNode):
    kind = "xyz"

    def __init__(self) -> None:
        super().__init__("point_cloud_xyz")
        self.setting("invalid_depth", 0.0, "Metres to use where depth is missing; 0 for NaN")
        self.listen("image_rect")

    def stages(self) -> Stages:
        return [{"op": "depth_to_cloud", "invalid_depth": self.settings["invalid_depth"]}]


def main() -> None:
    run(PointCloudXyz)


if __name__ == "__main__":
    main()
