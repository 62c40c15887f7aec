"""Blends the frames of `first` and `second` that have nearly the same stamp."""

from sensor_msgs.msg import Image

from accel_ros import AccelError
from accel_ros.ros import AcceleratedNode, DeviceImage, run


class Blend(AcceleratedNode):
    def __init__(self) -> None:
        super().__init__("blend")
        self.blend = self.runtime.kernel("frame_blend/blend")
        self.parameter("weight", 0.5, "The second image's share", bounds=(0, 1))
        slop = self.parameter("slop", 0.01, "Seconds by which stamps may differ", bounds=(0, 10), fixed=True)
        self.accelerate([Image, Image], ["first", "second"], Image, "blended", self.process, slop=slop)

    def process(self, first: DeviceImage, second: DeviceImage) -> DeviceImage:
        if first.format != second.format:
            raise AccelError(f"cannot blend {first.format} with {second.format}")
        weight = round(256 * self.get_parameter("weight").value)
        result = first.empty_like()
        self.blend(first, second, result, weight, global_size=result.size)
        return result


def main() -> None:
    run(Blend)


if __name__ == "__main__":
    main()
