"""Stands in for stereo_image_proc's disparity_node."""

from collections.abc import Mapping
from typing import Any

from sensor_msgs.msg import CameraInfo
from stereo_msgs.msg import DisparityImage

from accel_ros.errors import InputError
from accel_ros.formats import messages
from accel_ros.geometry.encoding import Format
from accel_ros.nodes._image import ImageNode, Results
from accel_ros.nodes._stereo import declare_slop
from accel_ros.pipeline import CompiledPipeline, Pipeline
from accel_ros.ros import DeviceImage, run
from accel_ros.ros.messages.disparity import Disparities
from accel_ros.stages.depth.stereo.disparity import MAX_WINDOW
from accel_ros.stages.image.image_proc import Algorithms

SIDES = ("left", "right")
# Each one's default, description and bounds are stereo_image_proc's.
PARAMETERS: dict[str, tuple[Any, str, tuple[int, int]]] = {
    "min_disparity": (0, "Pixels at which the search begins", (-2048, 2048)),
    "disparity_range": (64, "How many disparities are searched", (16, 4096)),
    "correlation_window_size": (15, "A block's side; odd", (5, 255)),
    "prefilter_cap": (31, "The bound on a gradient, in block matching", (1, 63)),
    "texture_threshold": (10, "The least sum of gradients in a block", (0, 10000)),
    "uniqueness_ratio": (15.0, "Per cent by which a match must beat the others", (0, 100)),
    "disp12_max_diff": (0, "Pixels that the left-right check allows; 0 for 1", (0, 128)),
    "speckle_size": (100, "Regions of up to so many pixels are removed", (0, 1000)),
    "speckle_range": (4, "Pixels that neighbours in one region may differ by", (0, 31)),
    "P1": (200.0, "The penalty for a step of one pixel, in semi-global matching", (0, 4000)),
    "P2": (400.0, "The penalty for a larger step", (0, 4000)),
    "prefilter_size": (9, "Has no effect, as with OpenCV's default prefilter", (5, 255)),
    "sgbm_mode": (0, "Has no effect: there are always four paths", (0, 3)),
}


class Disparity(ImageNode):
    _matcher: tuple[object, CompiledPipeline] | None = None

    def __init__(self) -> None:
        super().__init__("disparity_node")
        self.algorithm(Algorithms("stereo_algorithm", 0, ("block", "sgm"), {}))
        for name, (default, description, bounds) in PARAMETERS.items():
            self.parameter(name, default, description, bounds=bounds)
        self.on_parameters(self._set_options, *PARAMETERS)
        slop = declare_slop(self)
        for side in SIDES:
            self.image_input(f"{side}/image_rect")
            self.camera_input(f"{side}/image_rect")
        self.disparity = self.plain_output(DisparityImage, "disparity")
        # Planning loads the kernels, so that no frame waits for them and `strict` fails at the start.
        self._pipeline().compile(self.runtime).plan(*[Format.image(64, 8, "mono8")] * 2)
        self.start(self.process, slop)

    def process(
        self, left: DeviceImage, left_info: CameraInfo, right: DeviceImage, right_info: CameraInfo
    ) -> Results:
        cameras = {
            "left": messages.fitted(left_info, left.format),
            "right": messages.fitted(right_info, right.format),
        }
        key = (self.settings["stereo_algorithm"], self._options, cameras)
        if self._matcher is None or self._matcher[0] != key:
            self._matcher = key, self._pipeline().compile(self.runtime, cameras, background=True)
        compiled = self._matcher[1]
        image = compiled.on_device(left, right)["disparity"]
        details = compiled.current_plan(left, right).outputs["disparity"].details
        return {self.disparity: Disparities(image, details, left.header)}

    def _pipeline(self) -> Pipeline:
        stage = {
            "op": "disparity",
            "from": SIDES,
            "method": self.settings["stereo_algorithm"],
            **self._options,
        }
        return Pipeline.of([stage], inputs=SIDES)

    def _set_options(self, values: Mapping[str, Any]) -> None:
        self._options = stage_options(values)


def stage_options(values: Mapping[str, Any]) -> dict[str, Any]:
    """The `disparity` stage's options for stereo_image_proc's parameters."""
    window = values["correlation_window_size"]
    if window % 2 == 0:
        raise InputError(f'parameter "correlation_window_size" must be odd, not {window}')
    # OpenCV's penalties are for a block's costs, and its block smooths as well. Ours are for one pixel's
    # census, so they need a floor. OpenCV's advice, 8 and 32 times the area, gives the stage's defaults.
    scale = 1 / (4 * window**2)
    return {
        "min_disparity": values["min_disparity"],
        "disparities": values["disparity_range"],
        "window": min(window, MAX_WINDOW),
        "prefilter_cap": values["prefilter_cap"],
        "texture_threshold": values["texture_threshold"],
        "uniqueness": round(values["uniqueness_ratio"]),
        "max_difference": values["disp12_max_diff"] or 1,
        "speckle_size": values["speckle_size"],
        "speckle_range": values["speckle_range"],
        "p1": 8 + round(values["P1"] * scale),
        "p2": 32 + round(values["P2"] * scale),
    }


def main() -> None:
    run(Disparity)


if __name__ == "__main__":
    main()
