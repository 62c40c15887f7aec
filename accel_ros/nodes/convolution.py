"""Filters `image` into `image_filtered`, as OpenCV's filter2D does."""

import math
import re
from typing import Any, get_args

from rclpy.parameter import Parameter
from sensor_msgs.msg import Image

from accel_ros.errors import InputError
from accel_ros.pipeline import Pipeline
from accel_ros.pipeline.language.plane import Border
from accel_ros.ros import AcceleratedNode, DeviceImage, run
from accel_ros.runtime import DeviceArray
from accel_ros.stages.image.convolve import PRESETS
from accel_ros.stages.options import MAX_KERNEL

BORDERS = get_args(Border)
_UNSET: tuple[Any, ...] = (None, "", [])


class Convolution(AcceleratedNode):
    aligns_inputs = False

    def __init__(self) -> None:
        super().__init__("convolution")
        self.parameter(
            "kernel", None, 'Coefficients, row by row: numbers, or text such as "1 2 1; 2 4 2; 1 2 1"'
        )
        self.parameter(
            "kernel_width", 0, "The length of the kernel's rows; 0 if it is square", bounds=(0, MAX_KERNEL)
        )
        self.parameter("preset", "", "A named kernel; gaussian if there is no other", choices=("", *PRESETS))
        self.parameter("border", "reflect101", "What lies outside the image", choices=BORDERS)
        self.add_pre_set_parameters_callback(_replacing)
        self.on_parameters(self.configure, "kernel", "kernel_width", "preset", "border")
        self.accelerate(Image, "image", Image, "image_filtered", self.process)

    def configure(self, values: dict[str, Any]) -> None:
        stage: dict[str, Any] = {"preset": values["preset"] or "gaussian"}
        if values["kernel"] not in _UNSET:
            if values["preset"]:
                raise InputError('set "kernel" or "preset", not both')
            stage = {"kernel": rows_of(values["kernel"], values["kernel_width"])}
        pipeline = Pipeline.of([{"op": "convolve", "border": values["border"], **stage}])
        self.filter = pipeline.compile(self.runtime, background=True)

    def process(self, image: DeviceImage) -> DeviceArray:
        (result,) = self.filter.on_device(image).values()
        self.status.values["tuned"] = self.filter.tuned
        return result


def _replacing(changes: list[Parameter]) -> list[Parameter]:
    """A new kernel clears the preset, and a new preset the kernel."""
    given = {change.name: change.value for change in changes if change.name in ("kernel", "preset")}
    if len(given) == 1 and next(iter(given.values())) not in _UNSET:
        return [*changes, Parameter("preset" if "kernel" in given else "kernel", value="")]
    return changes


def rows_of(kernel: Any, width: int) -> list[list[float]]:
    """The `kernel` parameter as rows. In text, a row ends at a semicolon, a bracket or a line's end."""
    if isinstance(kernel, str):
        rows = [words for row in re.split(r"[;\]\n]", kernel) if (words := re.findall(r"[^\s,\[]+", row))]
    else:
        rows = [kernel if isinstance(kernel, list) else [kernel]]
    numbers = [[_number(word) for word in row] for row in rows]
    if len(numbers) != 1:
        if {len(row) for row in numbers} != {width or max(map(len, numbers), default=0)}:
            raise InputError(f'the rows of "kernel" must all have {width or "the same number of"} values')
        return numbers
    (flat,) = numbers
    side = width or math.isqrt(len(flat))
    if len(flat) % side or not (width or side * side == len(flat)):
        shape = f"rows of {width}" if width else 'a square; set "kernel_width"'
        raise InputError(f'the {len(flat)} values of "kernel" do not make {shape}')
    return [flat[start : start + side] for start in range(0, len(flat), side)]


def _number(word: Any) -> float:
    try:
        if not isinstance(word, bool) and math.isfinite(number := float(word)):
            return number
    except (TypeError, ValueError):
        pass
    raise InputError(f'"kernel" must hold finite numbers, not {word!r}')


def main() -> None:
    run(Convolution)


if __name__ == "__main__":
    main()
