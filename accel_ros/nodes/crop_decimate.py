"""Stands in for image_proc's crop_decimate_node."""

from copy import deepcopy

from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from accel_ros.geometry.encoding import MAX_SIDE
from accel_ros.nodes._image import ImageNode, Results
from accel_ros.ros import DeviceImage, run
from accel_ros.stages.image import image_proc


class CropDecimate(ImageNode):
    def __init__(self) -> None:
        super().__init__("crop_decimate")
        for axis, side in (("x", "width"), ("y", "height")):
            self.setting(f"offset_{axis}", 0, "Where the region starts", bounds=(0, MAX_SIDE))
            self.setting(side, 0, "Of the region; 0 for all the rest", bounds=(0, MAX_SIDE))
            self.setting(f"decimation_{axis}", 1, "How many pixels become one", bounds=(1, MAX_SIDE))
        self.setting("target_frame_id", "", "The output's frame; the input's if empty")
        self.algorithm(image_proc.CROP_DECIMATE)
        self.log_defaults("image_proc", queue_size=5)
        self.image_input("in/image_raw")
        self.camera_input("in/image_raw")
        self.cropped = self.image_output("out/image_raw", with_camera=True)
        self.start(self.process)

    def process(self, image: DeviceImage, info: CameraInfo) -> Results:
        if self.camera_if_calibrated(info, image) is None:
            info = CameraInfo(width=image.width, height=image.height)
        result = self.resample(image_proc.crop_decimate(self.settings, image.format), image)
        frame_id = self.settings["target_frame_id"] or image.header.frame_id
        info = deepcopy(info)
        info.header = Header(stamp=image.header.stamp, frame_id=frame_id)
        roi = info.roi
        region = (roi.x_offset, roi.y_offset, roi.width, roi.height)
        window = image_proc.Window((info.binning_x, info.binning_y), region, roi.do_rectify)
        window = image_proc.cropped_window(self.settings, image.format, window)
        info.binning_x, info.binning_y = window.binning
        roi.x_offset, roi.y_offset, roi.width, roi.height = window.roi
        roi.do_rectify = window.do_rectify
        return self.cropped.of(result.as_image(result.encoding, info.header), info)


def main() -> None:
    run(CropDecimate)


if __name__ == "__main__":
    main()
