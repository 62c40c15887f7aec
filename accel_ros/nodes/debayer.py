"""Stands in for image_proc's debayer_node."""

from accel_ros.nodes._image import ImageNode, Results, Stages
from accel_ros.ros import DeviceImage, run

ALGORITHMS = ("bilinear", "edge_aware", "edge_aware_weighted", "VNG")


class Debayer(ImageNode):
    def __init__(self) -> None:
        super().__init__("debayer")
        self.algorithm("debayer", 0, ALGORITHMS, edge_aware_weighted="edge_aware", VNG="edge_aware")
        self.log_defaults("image_proc", debayer="VNG")
        self.image_input("image_raw")
        self.mono = self.image_output("image_mono")
        self.colour = self.image_output("image_color")
        self.start(self.process)

    def process(self, image: DeviceImage) -> Results:
        results: Results = {}
        if self.mono.listening:
            results |= self.mono.of(self.apply(_stages(image, "mono", "bilinear"), image, slot="mono"))
        if self.colour.listening:
            if image.encoding.startswith("mono"):
                self.status.warn(
                    f"{self.colour.raw.topic} has a listener, but the camera is {image.encoding}"
                )
            results |= self.colour.of(self.apply(_stages(image, "bgr", self.settings["debayer"]), image))
        return results


def _stages(image: DeviceImage, colours: str, method: str) -> Stages:
    """A grey image goes out as it is on both topics, and a colour image on the colour topic."""
    to = f"{colours}{8 * image.dtype.itemsize}"
    if image.encoding.startswith("bayer"):
        return [{"op": "debayer", "to": to, "method": method}]
    if image.encoding.startswith("mono") or (colours == "bgr" and image.encoding.startswith(("rgb", "bgr"))):
        return []
    return [{"op": "convert", "to": to}]


def main() -> None:
    run(Debayer)


if __name__ == "__main__":
    main()
