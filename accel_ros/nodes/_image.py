"""What the image nodes share: image_transport's topics, and a pipeline that follows its input."""

from collections.abc import Callable
from posixpath import dirname, join
from typing import Any

import numpy as np
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from accel_ros.formats import compressed, messages
from accel_ros.geometry.camera import Calibration
from accel_ros.nodes._ignored import warn_of_ignored_parameters
from accel_ros.nodes._image_output import ImageOutput, Results
from accel_ros.pipeline import CompiledPipeline, Pipeline
from accel_ros.pipeline.codegen.interpreter import generic_kernel
from accel_ros.ros import AcceleratedNode, DeviceImage
from accel_ros.ros.flow.output import Output
from accel_ros.stages.image.image_proc import UNCALIBRATED, Algorithms, Stages

_OTHER_TRANSPORTS = ("theora", "zstd", "ffmpeg")
INPUTS = ("image", "colour")


class ImageNode(AcceleratedNode):
    """A subclass declares its settings, inputs and outputs, and then calls `start`."""

    aligns_inputs = False

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.settings: dict[str, Any] = {}
        self._sources: list[tuple[type, str]] = []
        self._sinks: list[Output] = []
        self._cameras: set[str] = set()  # the CameraInfo topics that are spoken for
        self._compiled: dict[str, tuple[object, CompiledPipeline]] = {}

    def setting(self, name: str, default: Any, description: str, **limits: Any) -> None:
        """A parameter that may change at any time. `settings` holds its value."""
        self.parameter(name, default, description, **limits)
        self.on_parameters(self.settings.update, name)

    def algorithm(self, algorithms: Algorithms) -> None:
        """A parameter that picks an algorithm by its number. `settings` holds the algorithm's name."""
        name = algorithms.parameter

        def choose(values: dict[str, Any]) -> None:
            self.settings[name], warning = algorithms.choose(values[name])
            if warning:
                self.get_logger().warning(warning)

        self.parameter(name, algorithms.default, f"One of {algorithms.listed}")
        self.on_parameters(choose, name)

    def log_defaults(self, upstream: str, **theirs: object) -> None:
        """Says where this node, left to its defaults, differs from the one in image_pipeline."""
        for name, value in theirs.items():
            if name not in self._parameter_overrides:
                ours = self.settings.get(name, self.get_parameter(name).value)
                self.get_logger().info(f'"{name}" defaults to {ours} here, and to {value} in {upstream}')

    def image_input(self, topic: str, transport_parameter: str = "image_transport") -> None:
        choices = ("raw", *compressed.TRANSPORTS, *_OTHER_TRANSPORTS)
        transport = self.parameter(
            transport_parameter, "raw", "How images arrive", choices=choices, fixed=True
        )
        if transport in _OTHER_TRANSPORTS:
            self.get_logger().warning(f'the transport "{transport}" is not implemented; using "raw"')
            transport = "raw"
        if transport == "raw":
            self.plain_input(Image, topic)
        else:
            self.plain_input(CompressedImage, f"{self.resolve_topic_name(topic)}/{transport}")

    def camera_input(self, image_topic: str) -> None:
        self.plain_input(CameraInfo, self.sibling(image_topic))

    def plain_input(self, message_type: type, topic: str) -> None:
        self._sources.append((message_type, topic))
        if message_type is CameraInfo:
            self._cameras.add(self.resolve_topic_name(topic))

    def image_output(self, topic: str, with_camera: bool = False) -> ImageOutput:
        if "jpeg_quality" not in self.settings:
            self.setting("compressed_format", "jpeg", "Of the compressed topics", choices=("jpeg", "png"))
            self.setting("jpeg_quality", 95, "Of the compressed topics", bounds=(1, 100))
        resolved = self.resolve_topic_name(topic)
        return ImageOutput(
            self.plain_output(Image, topic),
            self.plain_output(CompressedImage, f"{resolved}/compressed"),
            self.plain_output(CompressedImage, f"{resolved}/compressedDepth"),
            self.plain_output(CameraInfo, self._camera_topic(resolved)) if with_camera else None,
            self.settings,
        )

    def plain_output(self, message_type: type, topic: str) -> Output:
        self._sinks.append(self.output(message_type, topic))
        return self._sinks[-1]

    def start(self, process: Callable[..., Results], slop: float = 0.0) -> None:
        """While an output has a listener, calls `process` with the inputs in the order of their making."""

        def step(*inputs: Any) -> list[Any]:
            results = process(*map(self._decoded, inputs))
            return [results.get(output) for output in self._sinks]

        generic_kernel(self.runtime)  # now, so that no frame waits for it and `strict` fails at the start
        types, topics = zip(*self._sources, strict=True)
        self.accelerate(types, topics, [Image] * len(self._sinks), self._sinks, step, lazy=True, slop=slop)
        warn_of_ignored_parameters(self)

    def apply(
        self, stages: Stages, *images: DeviceImage, camera: Calibration | None = None, slot: str = ""
    ) -> Any:
        """The result of the stages; with none, the image. Each slot keeps its latest compiled pipeline."""
        if not stages:
            return images[0]
        if slot not in self._compiled or self._compiled[slot][0] != (stages, camera):
            pipeline = Pipeline.of(stages, inputs=INPUTS[: len(images)])
            self._compiled[slot] = (stages, camera), pipeline.compile(self.runtime, camera, background=True)
        (result,) = self._compiled[slot][1].on_device(*images).values()
        self.status.values["tuned"] = all(compiled.tuned for _, compiled in self._compiled.values())
        return result

    def resample(self, stages: Stages, image: DeviceImage, camera: Calibration | None = None) -> DeviceImage:
        """As `apply`, but also for the types that stages lack."""
        if stages and image.dtype in (np.int32, np.float64):
            return self._resample_wide(stages, image, camera)
        return self.apply(stages, image, camera=camera)

    def _resample_wide(self, stages: Stages, image: DeviceImage, camera: Calibration | None) -> DeviceImage:
        """Stages lack 32-bit integers and doubles. These are moved as 16-bit pieces, or mixed as floats."""

        def run(pixels: np.ndarray) -> np.ndarray:
            result = self.apply(stages, self.runtime.borrow(pixels).as_image(), camera=camera)
            return result.download()

        pixels = image.download()
        if all(stage.get("interpolation", "nearest") == "nearest" for stage in stages):
            channels = np.split(np.atleast_3d(pixels), image.channels, axis=2)
            moved = [run(np.ascontiguousarray(channel).view(np.uint16)) for channel in channels]
            result = np.dstack(moved).view(image.dtype)
        else:
            self.status.warn(f"{image.encoding} is interpolated as float32, which keeps seven digits")
            result = run(pixels.astype(np.float32)).astype(np.float64)
            if image.dtype == np.int32:
                result = result.round().clip(-(2**31), 2**31 - 1).astype(np.int32)
        return self.runtime.borrow(result).as_image(image.encoding, image.header)

    def camera_if_calibrated(self, info: CameraInfo, image: DeviceImage) -> Calibration | None:
        """For work that an uncalibrated camera may have too. A calibration of another size is refused."""
        if any(info.k):
            return messages.fitted(info, image.format)
        self.status.warn(UNCALIBRATED)
        return None

    def _camera_topic(self, image_topic: str) -> str:
        beside = join(dirname(image_topic), "camera_info")
        topic = beside
        if self.resolve_topic_name(beside) in self._cameras:
            topic = f"{image_topic}/camera_info"
            self.get_logger().info(f"{beside} describes other images, so that of {image_topic} is {topic}")
        self._cameras.add(self.resolve_topic_name(topic))
        return topic

    def _decoded(self, value: Any) -> Any:
        if not isinstance(value, CompressedImage):
            return value
        frame = compressed.decode(value)
        return self.runtime.borrow(frame.pixels).as_image(frame.encoding, value.header)


def camera_info(camera: Calibration | None, image: DeviceImage) -> CameraInfo:
    return CameraInfo(**messages.info_fields(camera, image.format))
