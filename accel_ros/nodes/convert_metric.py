"""Stands in for depth_image_proc's convert_metric_node."""

from accel_ros.nodes._image import ImageNode, Results
from accel_ros.ros import DeviceImage, run


class ConvertMetric(ImageNode):
    def __init__(self) -> None:
        super().__init__("convert_metric")
        self.image_input("image_raw")
        self.converted = self.image_output("image")
        self.start(self.process)

    def process(self, depth: DeviceImage) -> Results:
        return self.converted.of(self.apply([{"op": "convert_metric"}], depth))


def main() -> None:
    run(ConvertMetric)


if __name__ == "__main__":
    main()
