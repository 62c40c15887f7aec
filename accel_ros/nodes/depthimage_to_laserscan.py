"""Stands in for depthimage_to_laserscan's node."""

from functools import lru_cache, partial
from typing import Any

from sensor_msgs.msg import CameraInfo, Image, LaserScan
from std_msgs.msg import Header

from accel_ros.errors import InputError
from accel_ros.formats import messages
from accel_ros.pipeline import Pipeline
from accel_ros.ros import AcceleratedNode, DeviceImage, run
from accel_ros.ros.messages.results import to_message

_OPTIONS = {
    "scan_height": (1, "The rows around the optical centre that are searched"),
    "range_min": (0.45, "Nearer points are left out; metres"),
    "range_max": (10.0, "Further points are left out"),
}
_OTHERS = {
    "output_frame": ("camera_depth_frame", "The name of the scan's frame, whose x axis is the optical axis"),
    "scan_time": (0.033, "For the message's field of that name"),
}


class DepthImageToLaserScan(AcceleratedNode):
    def __init__(self) -> None:
        super().__init__("depthimage_to_laserscan")
        for name, (default, description) in (_OPTIONS | _OTHERS).items():
            self.parameter(name, default, description)
        self.on_parameters(self.configure, *_OPTIONS, *_OTHERS)
        self.runtime.kernel("accel_ros/cloud_scan")  # now, so that no frame waits for it
        self.accelerate([Image, CameraInfo], ["depth", "depth_camera_info"], LaserScan, "scan", self.process)

    def configure(self, values: dict[str, Any]) -> None:
        if not values["range_min"] <= values["range_max"]:
            raise InputError(
                f"range_min is {values['range_min']:g}, and range_max only {values['range_max']:g}"
            )
        pipeline = Pipeline.of([{"op": "depth_to_scan", **{name: values[name] for name in _OPTIONS}}])
        self.compile = lru_cache(maxsize=4)(partial(pipeline.compile, self.runtime))
        self.values = values

    def process(self, depth: DeviceImage, info: CameraInfo) -> LaserScan:
        compiled = self.compile(messages.fitted(info, depth.format))
        ranges = compiled.on_device(depth)["depth_to_scan"]
        header = Header(
            stamp=depth.header.stamp, frame_id=self.values["output_frame"] or depth.header.frame_id
        )
        scan = to_message(ranges, compiled.current_plan(depth).outputs["depth_to_scan"], header)
        scan.scan_time = self.values["scan_time"]
        return scan


def main() -> None:
    run(DepthImageToLaserScan)


if __name__ == "__main__":
    main()
