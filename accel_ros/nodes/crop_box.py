"""Crops `input` into `output`, as pcl_ros's CropBox does."""

from typing import Any

from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from accel_ros.nodes._frames import Frames
from accel_ros.ros import AcceleratedNode, run
from accel_ros.stages.cloud import DeviceCloud, crop_box, transform
from accel_ros.stages.cloud.crop import check_box

_DEFAULT_BOX = ([-1.0] * 3, [1.0] * 3)


class CropBox(AcceleratedNode):
    def __init__(self) -> None:
        super().__init__("crop_box")
        settings: dict[str, tuple[Any, str]] = {
            **{f"min_{axis}": (-1.0, f"Where the box starts along {axis}") for axis in "xyz"},
            **{f"max_{axis}": (1.0, f"Where the box ends along {axis}") for axis in "xyz"},
            "negative": (False, "Keep the points outside the box instead"),
            "keep_organized": (False, "Keep the cloud's shape, with NaN for the points that go"),
            "input_frame": ("", "The box's frame, if it is not the cloud's"),
            "output_frame": ("", "The result's frame, if it is not the cloud's"),
        }
        for name, (default, description) in settings.items():
            self.parameter(name, default, description)
        self.on_parameters(self.configure, *settings)
        self.frames = Frames(self)
        self.runtime.kernel("accel_ros/cloud")  # now, so that no frame waits for it
        self.accelerate(
            PointCloud2, "input", PointCloud2, "output", self.process, on_reset=self.frames.forget
        )

    def configure(self, values: dict[str, Any]) -> None:
        low, high = ([values[f"{end}_{axis}"] for axis in "xyz"] for end in ("min", "max"))
        check_box(low, high)
        self.box, self.values, self._checked = (low, high), values, False

    def process(self, cloud: DeviceCloud) -> DeviceCloud:
        values, own_frame = self.values, cloud.header.frame_id
        cloud = self._in_frame(cloud, values["input_frame"] or own_frame)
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
        return self._in_frame(result, values["output_frame"] or own_frame)

    def _in_frame(self, cloud: DeviceCloud, frame: str) -> DeviceCloud:
        if frame == cloud.header.frame_id:
            return cloud
        moved = transform(cloud, self.frames.lookup(frame, cloud.header.frame_id, cloud.header.stamp))
        moved.header = Header(stamp=cloud.header.stamp, frame_id=frame)
        return moved


def main() -> None:
    run(CropBox)


if __name__ == "__main__":
    main()
