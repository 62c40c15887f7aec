"""Stands in for image_proc's rectify_node."""

from sensor_msgs.msg import CameraInfo

from accel_ros.formats import messages
from accel_ros.nodes._image import ImageNode, Results
from accel_ros.ros import DeviceImage, run
from accel_ros.stages.image import image_proc


class Rectify(ImageNode):
    def __init__(self) -> None:
        super().__init__("rectify")
        self.algorithm(image_proc.RECTIFY)
        self.log_defaults("image_proc", queue_size=5)
        self.image_input("image")
        self.camera_input("image")
        self.rectified = self.image_output("image_rect")
        self.start(self.process)

    def process(self, image: DeviceImage, info: CameraInfo) -> Results:
        camera = messages.fitted(info, image.format)
        stages = image_proc.rectify(self.settings, image.format, camera)
        return self.rectified.of(self.resample(stages, image, camera))


def main() -> None:
    run(Rectify)


if __name__ == "__main__":
    main()
