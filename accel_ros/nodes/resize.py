"""Stands in for image_proc's resize_node."""

from typing import Any

from sensor_msgs.msg import CameraInfo

from accel_ros.errors import InputError
from accel_ros.geometry.encoding import MAX_SIDE
from accel_ros.nodes._image import ImageNode, Results, camera_info
from accel_ros.ros import DeviceImage, run
from accel_ros.stages.image import image_proc


class Resize(ImageNode):
    def __init__(self) -> None:
        super().__init__("resize")
        self.algorithm(image_proc.RESIZE)
        self.setting("use_scale", True, "Whether the scales apply, or else width and height")
        for side in ("width", "height"):
            self.setting(f"scale_{side}", 1.0, f"The output's {side} over the input's", bounds=(0, 1e4))
            self.setting(side, -1, "In pixels; -1 for the input's", bounds=(-1, MAX_SIDE))
        self.on_parameters(_check_size, "use_scale", "scale_width", "scale_height", "width", "height")
        self.image_input("image/image_raw")
        self.camera_input("image/image_raw")
        self.resized = self.image_output("resize/image_raw", with_camera=True)
        self.start(self.process)

    def process(self, image: DeviceImage, info: CameraInfo) -> Results:
        camera = self.camera_if_calibrated(info, image)
        result = self.resample(image_proc.resize(self.settings, image.format), image)
        if not (self.resized.info and self.resized.info.listening):  # it costs as much as the launch
            return self.resized.of(result)
        camera = image_proc.resized_camera(self.settings, camera, result.format)
        return self.resized.of(result, camera_info(camera, result))


def _check_size(values: dict[str, Any]) -> None:
    """Launch files often leave zeros in the two parameters that are not in use."""
    prefix = "scale_" if values["use_scale"] else ""
    for name in (f"{prefix}width", f"{prefix}height"):
        if not values[name]:
            raise InputError(f'parameter "{name}" cannot be 0 while "use_scale" is {values["use_scale"]}')


def main() -> None:
    run(Resize)


if __name__ == "__main__":
    main()
