"""Stands in for image_proc's debayer_node."""

from accel_ros.nodes._image import ImageNode, Results, Stages
from accel_ros.ros import DeviceImage, run

ALGORITHMS = ("bilinear", "EdgeAware", "EdgeAwareWeighted", "VNG")


class Debayer(ImageNode):
    def __init__(self) -> None:
        super().__init__("debayer")
        self.algorithm("debayer", 0, ALGORITHMS, lacking=ALGORITHMS[1:])
        self.log_defaults("image_proc", debayer="VNG")
        self.image_input("image_raw")
        self.mono, self.colour = self.image_output("image_mono"), self.image_output("image_color")
        self.start(self.process)

    def process(self, image: DeviceImage) -> Results:
        results: Results = {}
        if self.mono.listening:
            results |= self.mono.of(self.apply(_stages(image, "mono", ("mono",)), image, slot="mono"))
        if self.colour.listening:
            if image.encoding.startswith("mono"):
                self.status.warn(
                    f"{self.colour.raw.topic} has a listener, but the camera is {image.encoding}"
                )
            results |= self.colour.of(self.apply(_stages(image, "bgr", ("mono", "rgb", "bgr")), image))
        return results


def _stages(image: DeviceImage, to: str, unless: tuple[str, ...]) -> Stages:
    op = "debayer" if image.encoding.startswith("bayer") else "convert"
    return [] if image.encoding.startswith(unless) else [{"op": op, "to": f"{to}{8 * image.dtype.itemsize}"}]


def main() -> None:
    run(Debayer)


if __name__ == "__main__":
    main()
