"""Stands in for image_proc's resize_node."""

from sensor_msgs.msg import CameraInfo

from accel_ros.geometry.encoding import MAX_SIDE
from accel_ros.nodes._image import INTERPOLATIONS, ImageNode, Results, camera_info
from accel_ros.ros import DeviceImage, run


class Resize(ImageNode):
    def __init__(self) -> None:
        super().__init__("resize")
        self.algorithm("interpolation", 1, INTERPOLATIONS)
        self.setting("use_scale", True, "Whether the scales apply, or else width and height")
        for side in ("width", "height"):
            self.setting(f"scale_{side}", 1.0, f"The output's {side} over the input's", bounds=(1e-4, 1e4))
            self.setting(side, -1, "In pixels; -1 for the input's", bounds=(-1, MAX_SIDE))
        self.image_input("image/image_raw")
        self.camera_input("image/image_raw")
        self.resized = self.image_output("resize/image_raw", with_camera=True)
        self.start(self.process)

    def process(self, image: DeviceImage, info: CameraInfo) -> Results:
        settings, camera = self.settings, self.camera_if_calibrated(info, image)
        scale = (settings["scale_width"], settings["scale_height"]) if settings["use_scale"] else None
        size = {s: getattr(image, s) if settings[s] == -1 else settings[s] for s in ("width", "height")}
        stage = {
            "op": "resize",
            "interpolation": settings["interpolation"],
            **({"scale": scale} if scale else size),
        }
        result = self.apply([stage], image)
        if not (self.resized.info and self.resized.info.listening):  # it costs as much as the launch
            return self.resized.of(result)
        camera = camera and camera.resized(result.width, result.height, scale)
        return self.resized.of(result, camera_info(camera, result))


def main() -> None:
    run(Resize)


if __name__ == "__main__":
    main()
