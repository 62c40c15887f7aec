"""Removes the points that have few neighbours, as pcl_ros's RadiusOutlierRemoval does."""

from typing import Any

from accel_ros.nodes._cloud_filter import CloudFilter
from accel_ros.ros import run
from accel_ros.stages.cloud import DeviceCloud
from accel_ros.stages.cloud.functions import apply


class RadiusOutlierRemoval(CloudFilter):
    def __init__(self) -> None:
        super().__init__("radius_outlier_removal")
        self.parameter("radius_search", 0.1, "Metres within which neighbours count", bounds=(1e-6, 1e6))
        self.parameter("min_neighbors", 5, "The other points that a point needs there", bounds=(0, 10_000))
        self.values: dict[str, Any] = {}
        self.on_parameters(self.values.update, "radius_search", "min_neighbors")
        self.runtime.kernel("accel_ros/cloud_radius")  # now, so that no frame waits for it
        self.start(self.process)

    def process(self, cloud: DeviceCloud) -> DeviceCloud:
        radius = self.values["radius_search"]
        return apply("radius_outliers", cloud, radius=radius, min_neighbours=self.values["min_neighbors"])


def main() -> None:
    run(RadiusOutlierRemoval)


if __name__ == "__main__":
    main()
