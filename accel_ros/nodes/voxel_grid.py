"""Thins `input` into `output`, as pcl_ros's VoxelGrid does."""

from typing import Any

from accel_ros.errors import InputError
from accel_ros.nodes._cloud_filter import CloudFilter
from accel_ros.ros import run
from accel_ros.stages.cloud import DeviceCloud, Limits, voxel_grid

# These are pcl_ros's, and so is the surprise that they keep only a slab one metre high.
_DEFAULT_LIMITS = Limits("z", 0.0, 1.0)
_DEFAULT_MIN_POINTS = 2


class VoxelGrid(CloudFilter):
    def __init__(self) -> None:
        super().__init__("voxel_grid")
        settings = {
            "leaf_size": (0.01, "A voxel's width in metres", (1e-6, 1e6)),
            "min_points_per_voxel": (_DEFAULT_MIN_POINTS, "Emptier voxels are dropped", (0, 100_000)),
            "filter_field_name": (
                _DEFAULT_LIMITS.field,
                'The field that the limits apply to; "" for none',
                None,
            ),
            "filter_limit_min": (_DEFAULT_LIMITS.low, "The least value of that field", None),
            "filter_limit_max": (_DEFAULT_LIMITS.high, "The greatest value of that field", None),
            "filter_limit_negative": (False, "Keep the points outside the limits instead", None),
        }
        for name, (default, description, bounds) in settings.items():
            self.parameter(name, default, description, bounds=bounds)
        self.on_parameters(self.configure, *settings)
        self.start(self.process)

    def configure(self, values: dict[str, Any]) -> None:
        leaf, min_points, *rest = values.values()
        limits = Limits(*rest)
        if limits.field and not limits.low <= limits.high:
            raise InputError(f"filter_limit_min is {limits.low:g}, and filter_limit_max only {limits.high:g}")
        self.leaf = leaf
        self.min_points = min_points
        self.limits = limits if limits.field else None
        self._checked = False

    def process(self, cloud: DeviceCloud) -> DeviceCloud:
        result = voxel_grid(cloud, self.leaf, min_points=self.min_points, limits=self.limits)
        if cloud.size and not self._checked:
            self._checked = True
            self._warn_of_defaults(cloud, result.size)
        return result

    def _warn_of_defaults(self, cloud: DeviceCloud, kept: int) -> None:
        whole, within = (voxel_grid(cloud, self.leaf, limits=limits).size for limits in (None, self.limits))
        if self.limits == _DEFAULT_LIMITS and within < whole / 2:
            self.status.warn(
                f"the default limits, z from 0 to 1, discard {1 - within / whole:.0%} of the cloud; "
                'set filter_limit_min and filter_limit_max, or filter_field_name to ""'
            )
        if self.min_points == _DEFAULT_MIN_POINTS and kept < within / 2:
            self.status.warn(
                f"the default min_points_per_voxel, 2, discards {1 - kept / within:.0%} of the voxels; "
                "set it to 1, or raise leaf_size"
            )


def main() -> None:
    run(VoxelGrid)


if __name__ == "__main__":
    main()
