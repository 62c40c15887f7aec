"""Crops `input` into `output`, as pcl_ros's CropBox does."""

from typing import Any

from accel_ros.nodes._cloud_filter import CloudFilter
from accel_ros.ros import run
from accel_ros.stages.cloud import DeviceCloud, crop_box
from accel_ros.stages.cloud.crop import box_of

_DEFAULT_BOX = ([-1.0] * 3, [1.0] * 3)


class CropBox(CloudFilter):
    def __init__(self) -> None:
        super().__init__("crop_box")
        settings: dict[str, tuple[Any, str]] = {
            **{f"min_{axis}": (-1.0, f"Where the box starts along {axis}") for axis in "xyz"},
            **{f"max_{axis}": (1.0, f"Where the box ends along {axis}") for axis in "xyz"},
            "negative": (False, "Keep the points outside the box instead"),
            "keep_organized": (False, "Keep the cloud's shape, with NaN for the points that go"),
        }
        for name, (default, description) in settings.items():
            self.parameter(name, default, description)
        self.on_parameters(self.configure, *settings)
        self.start(self.process)

    def configure(self, values: dict[str, Any]) -> None:
        low, high = ([values[f"{end}_{axis}"] for axis in "xyz"] for end in ("min", "max"))
        box_of(low, high)
        self.box = (low, high)
        self.values = values
        self._checked = False

    def process(self, cloud: DeviceCloud) -> DeviceCloud:
        values = self.values
        result = crop_box(
            cloud, *self.box, negative=values["negative"], keep_organized=values["keep_organized"]
        )
        if cloud.size and not self._checked and self.box == _DEFAULT_BOX and not values["negative"]:
            self._checked = True
            if (kept := crop_box(cloud, *self.box).size) < cloud.size / 2:
                self.status.warn(
                    f"the default box, 1 m each way, discards {1 - kept / cloud.size:.0%} of the cloud; "
                    "set min_x to max_z"
                )
        return result


def main() -> None:
    run(CropBox)


if __name__ == "__main__":
    main()
