"""Stands in for image_proc's debayer_node."""

from accel_ros.nodes._image import ImageNode, Results
from accel_ros.ros import DeviceImage, run
from accel_ros.stages.image import image_proc


class Debayer(ImageNode):
    def __init__(self) -> None:
        super().__init__("debayer")
        self.algorithm(image_proc.DEBAYER)
        self.log_defaults("image_proc", debayer="VNG")
        self.image_input("image_raw")
        self.mono = self.image_output("image_mono")
        self.colour = self.image_output("image_color")
        self.start(self.process)

    def process(self, image: DeviceImage) -> Results:
        results: Results = {}
        if self.mono.listening:
            stages = image_proc.debayer_to_mono(image.format)
            results |= self.mono.of(self.apply(stages, image, slot="mono"))
        if self.colour.listening:
            if image.encoding.startswith("mono"):
                self.status.warn(
                    f"{self.colour.raw.topic} has a listener, but the camera is {image.encoding}"
                )
            stages = image_proc.debayer_to_colour(self.settings, image.format)
            results |= self.colour.of(self.apply(stages, image))
        return results


def main() -> None:
    run(Debayer)


if __name__ == "__main__":
    main()
