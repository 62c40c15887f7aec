"""Stands in for image_proc's rectify_node."""

from sensor_msgs.msg import CameraInfo

from accel_ros.formats import messages
from accel_ros.nodes._image import INTERPOLATIONS, ImageNode, Results
from accel_ros.ros import DeviceImage, run


class Rectify(ImageNode):
    def __init__(self) -> None:
        super().__init__("rectify")
        self.algorithm("interpolation", 1, INTERPOLATIONS[:5], lanczos="cubic")
        self.log_defaults("image_proc", queue_size=5)
        self.image_input("image")
        self.camera_input("image")
        self.rectified = self.image_output("image_rect")
        self.start(self.process)

    def process(self, image: DeviceImage, info: CameraInfo) -> Results:
        camera = messages.fitted(info, image.format)
        if any(info.d):  # image_proc takes a camera with no distortion to be rectified already
            interpolation = self.settings["interpolation"].replace("area", "linear")  # as in OpenCV's remap
            stage = {"op": "rectify", "interpolation": interpolation, "outside": "nan"}
            if image.dtype.kind != "f":
                stage["outside"] = "black"
            image = self.resample([stage], image, image.width, camera)
        return self.rectified.of(image)


def main() -> None:
    run(Rectify)


if __name__ == "__main__":
    main()
