"""Stands in for image_proc's crop_decimate_node."""

from copy import deepcopy

from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from accel_ros.errors import InputError
from accel_ros.geometry.encoding import MAX_SIDE
from accel_ros.nodes._image import INEXACT, INTERPOLATIONS, ImageNode, Results, Stages
from accel_ros.ros import DeviceImage, run
from accel_ros.stages.image.geometry import MAX_DECIMATION


class CropDecimate(ImageNode):
    def __init__(self) -> None:
        super().__init__("crop_decimate")
        for axis, side in (("x", "width"), ("y", "height")):
            self.setting(f"offset_{axis}", 0, "Where the region starts", bounds=(0, MAX_SIDE))
            self.setting(side, 0, "Of the region; 0 for all the rest", bounds=(0, MAX_SIDE))
            self.setting(f"decimation_{axis}", 1, "How many pixels become one", bounds=(1, MAX_SIDE))
        self.setting("target_frame_id", "", "The output's frame; the input's if empty")
        self.algorithm("interpolation", 0, INTERPOLATIONS, **INEXACT)
        self.log_defaults("image_proc", queue_size=5)
        self.image_input("in/image_raw")
        self.camera_input("in/image_raw")
        self.cropped = self.image_output("out/image_raw", with_camera=True)
        self.start(self.process)

    def process(self, image: DeviceImage, info: CameraInfo) -> Results:
        if self.camera_if_calibrated(info, image) is None:
            info = CameraInfo(width=image.width, height=image.height)
        x, width = self._span(image, "x", "width")
        y, height = self._span(image, "y", "height")
        crop = [{"op": "crop", "x": x, "y": y, "width": width, "height": height}]
        whole = (width, height) == (image.width, image.height)
        stages = ([] if whole else crop) + self._decimation(image, width, height)
        header = Header(
            stamp=image.header.stamp, frame_id=self.settings["target_frame_id"] or image.header.frame_id
        )
        result = self.resample(stages, image, width // self.settings["decimation_x"])
        info = deepcopy(info)
        info.header = header
        if stages:  # K and P stay; the region and the binning say what was done
            across, down = info.binning_x or 1, info.binning_y or 1
            info.roi.x_offset += x * across
            info.roi.y_offset += y * down
            info.roi.width, info.roi.height = width * across, height * down
            info.roi.do_rectify |= not whole
            info.binning_x = across * self.settings["decimation_x"]
            info.binning_y = down * self.settings["decimation_y"]
        return self.cropped.of(result.as_image(result.encoding, header), info)

    def _span(self, image: DeviceImage, axis: str, side: str) -> tuple[int, int]:
        """The region's start and length along one axis."""
        start, length, limit = self.settings[f"offset_{axis}"], self.settings[side], getattr(image, side)
        if image.encoding.startswith("bayer"):  # an odd offset would change the pattern
            start, length = start & ~1, length & ~1
        if start >= limit:
            raise InputError(f"offset_{axis} is {start}, outside the image's {side} of {limit}")
        return start, min(length or limit, limit - start)

    def _decimation(self, image: DeviceImage, width: int, height: int) -> Stages:
        x, y = self.settings["decimation_x"], self.settings["decimation_y"]
        size = {"width": width // x, "height": height // y}
        stages: Stages = []
        if image.encoding.startswith("bayer") and x * y > 1:
            if x % 2 or y % 2:
                raise InputError(f"a Bayer image needs an even decimation, not {x} by {y}")
            stages.append({"op": "debayer", "method": "half", "to": f"bgr{8 * image.dtype.itemsize}"})
            x, y = x // 2, y // 2
        if x * y > 1 and self.settings["interpolation"] == "nearest":
            if max(x, y) <= MAX_DECIMATION:
                stages.append({"op": "decimate", "x": x, "y": y})
            else:
                stages.append({"op": "crop", "width": size["width"] * x, "height": size["height"] * y})
                stages.append({"op": "resize", "interpolation": "nearest", **size})
        elif x * y > 1:
            stages.append({"op": "resize", "interpolation": self.settings["interpolation"], **size})
        return stages


def main() -> None:
    run(CropDecimate)


if __name__ == "__main__":
    main()
