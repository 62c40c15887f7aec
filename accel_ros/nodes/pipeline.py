"""Runs a pipeline file on topics. Each input and output gets the message type of its kind."""

import re
from collections.abc import Sequence
from posixpath import dirname, join
from typing import Any

from rclpy.parameter import Parameter
from sensor_msgs.msg import CameraInfo, PointCloud2
from std_msgs.msg import Float32MultiArray, Header

from accel_ros.errors import InputError
from accel_ros.formats import messages
from accel_ros.formats.images import HostArray
from accel_ros.formats.results import Result, kind_of, overlay_picture
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format
from accel_ros.geometry.points import POINTS
from accel_ros.nodes import _stage_parameters
from accel_ros.nodes._image import ImageNode, Results, camera_info
from accel_ros.nodes._image_output import ImageOutput
from accel_ros.pipeline import CompiledPipeline, Pipeline
from accel_ros.pipeline.language.rehearsal import fault_with
from accel_ros.pipeline.tools import prebuild
from accel_ros.ros import run
from accel_ros.ros.flow.output import Output
from accel_ros.ros.messages.results import message_type, to_message
from accel_ros.runtime import DeviceArray, DeviceImage
from accel_ros.runtime.cloud import DeviceCloud
from accel_ros.runtime.plan import Port

MAX_CAMERAS = 4  # that share the topics and each keep their compiled pipeline
DRAWN = ("detections", "classify", "argmax")  # the stages whose results have an overlay


class PipelineNode(ImageNode):
    pipeline: Pipeline  # with the parameters' options
    _file: Pipeline

    def __init__(self) -> None:
        super().__init__("pipeline")
        self._by_cameras: dict[tuple[tuple[str, Calibration], ...], CompiledPipeline] = {}
        self._last_inputs: tuple[list[Format], dict[str, Calibration]] | None = None
        self.parameter("pipeline", "", "A file or package/name. Setting it again reads the file again.")
        self.on_parameters(self._read, "pipeline")
        self._adopt_file()
        self.add_post_set_parameters_callback(self._start_afresh)
        wanted = self.parameter("use_camera_info", False, "Carry it even if no stage needs it", fixed=True)
        slop = self.parameter(
            "slop", 0.0, "Seconds that paired stamps may differ by", bounds=(0, 60), fixed=True
        )
        first = self.pipeline.inputs[0]
        self._calibrated = list(self.pipeline.camera_inputs)  # the inputs whose CameraInfo is taken
        if wanted and first not in self._calibrated and self.pipeline.input_types[first] == "image":
            self._calibrated.insert(0, first)
        self._subscribe()
        self._targets = [self._target(topic, kind) for topic, kind in _topics(self.pipeline)]
        self._overlays = {topic: self.image_output(topic) for topic in _overlays(self.pipeline)}
        self.start(self.process, slop)

    def process(self, *values: Any) -> Results:
        count = len(self.pipeline.inputs)
        inputs = [self._on_device(value) for value in values[:count]]
        cameras = self._calibrations(inputs, values[count:])
        compiled = self._compiled_for(cameras)
        results = compiled.on_device(*inputs)
        plan = compiled.current_plan(*inputs)
        self._last_inputs = [port.format for port in plan.inputs.values()], cameras
        self.status.values["tuned"] = compiled.tuned
        header = getattr(inputs[0], "header", None) or Header()
        published: Results = {}
        for target, name in zip(self._targets, self.pipeline.outputs, strict=True):
            published |= _publishable(target, results[name], plan.outputs[name], header)
        for topic, name in _overlays(self.pipeline).items():
            overlay = self._overlays.get(topic)  # A file that was read again may draw more than the first.
            if overlay and overlay.listening:
                published |= overlay.of(self._drawn(results[name], plan.outputs[name], inputs[0]))
        return published

    def _calibrations(self, inputs: Sequence[Any], infos: Sequence[CameraInfo]) -> dict[str, Calibration]:
        """By the input's name. An uncalibrated camera is an error only if a stage needs the calibration."""
        cameras = {}
        for name, info in zip(self._calibrated, infos, strict=True):
            image = inputs[self.pipeline.inputs.index(name)]
            if name in self.pipeline.camera_inputs:
                cameras[name] = messages.fitted(info, image.format)
            elif camera := self.camera_if_calibrated(info, image):
                cameras[name] = camera
        return cameras

    def _drawn(self, values: DeviceArray, port: Port, image: Any) -> DeviceImage:
        source = HostArray(self.runtime.memory.read(image), image.encoding)
        result = Result(
            values.download(), port.format.encoding, port.kind, details=port.details, source=source
        )
        return self.runtime.borrow(overlay_picture(result)).as_image("rgb8", image.header)

    def _subscribe(self) -> None:
        for position, (name, kind) in enumerate(self.pipeline.input_types.items()):
            if kind == "image":
                self.image_input(name, f"{name}_transport" if position else "image_transport")
            else:
                self.plain_input(message_type(kind_of(kind).type), name)
        for name in self._calibrated[:1]:
            self.camera_input(name)
        for name in self._calibrated[1:]:
            self.plain_input(CameraInfo, self._further_camera_info(name))

    def _further_camera_info(self, name: str) -> str:
        """The sibling of the input's topic, unless another input has it or NAME/camera_info is remapped."""
        own = f"{name}/camera_info"
        sibling = join(dirname(self.resolve_topic_name(name)), "camera_info")
        return own if self.is_remapped(own) or sibling in self._cameras else sibling

    def _target(self, topic: str, kind: str) -> ImageOutput | Output:
        if kind == "image":
            return self.image_output(topic, with_camera=bool(self._calibrated))
        return self.plain_output(message_type(kind_of(kind).type), topic)

    def _on_device(self, value: Any) -> DeviceArray:
        if not isinstance(value, Float32MultiArray):
            return value
        return self.runtime.upload(messages.tensor(value))

    def _compiled_for(self, cameras: dict[str, Calibration]) -> CompiledPipeline:
        key = tuple(cameras.items())
        compiled = self._by_cameras.pop(key, None)
        compiled = compiled or self.pipeline.compile(self.runtime, cameras, background=True)
        self._by_cameras[key] = compiled
        if len(self._by_cameras) > MAX_CAMERAS:
            del self._by_cameras[next(iter(self._by_cameras))]
        return compiled

    def _read(self, values: dict[str, Any]) -> None:
        """Only checks the file. It comes into force once the parameter has been set."""
        if not values["pipeline"]:
            raise InputError('the parameter "pipeline" is not set; give it a file, or package/name')
        pipeline = Pipeline.load(values["pipeline"])
        for name in (*pipeline.inputs, *dict(_topics(pipeline))):
            if not re.fullmatch(r"[A-Za-z_]\w*(/[A-Za-z_]\w*)*", name, re.ASCII):
                raise InputError(f'"{name}" cannot be the name of a topic; use letters, digits and _')
        if old := getattr(self, "pipeline", None):
            same_inputs = list(pipeline.input_types.items()) == list(old.input_types.items())
            has_cameras = set(pipeline.camera_inputs) <= set(self._calibrated)
            if not (same_inputs and has_cameras and _topics(pipeline) == _topics(old)):
                raise InputError(f"{values['pipeline']} needs other topics than this node has; restart it")
        self._file = pipeline

    def _start_afresh(self, changes: list[Parameter]) -> None:
        """A file that is read again brings its own stages, with its own values."""
        if any(change.name == "pipeline" for change in changes):
            self.forget_parameters(_stage_parameters.PREFIX)
            self._adopt_file()

    def _adopt_file(self) -> None:
        self.pipeline = self._file
        _stage_parameters.StageParameters(self, self._file, self._use)

    def _use(self, pipeline: Pipeline) -> None:
        """Refuses options that the stream's frames would fail on."""
        if pipeline.graph.nodes != self.pipeline.graph.nodes:
            if self._last_inputs is None:
                _check_without_frames(pipeline, self.pipeline)
            else:
                formats, cameras = self._last_inputs
                pipeline.compile(self.runtime, cameras).plan(*formats)
        self.pipeline = pipeline
        self._by_cameras.clear()


def _publishable(target: ImageOutput | Output, result: Any, port: Port, header: Header) -> Results:
    """Images and clouds stay on the device, for handles. Any other kind becomes its message here."""
    if port.frame:
        header = Header(stamp=header.stamp, frame_id=port.frame)
    if isinstance(target, ImageOutput):
        result.header = header
        info = None
        if target.info is not None and target.info.listening:
            info = camera_info(port.camera, result)
            info.header = header
        return target.of(result, info)
    if target.message_type is not PointCloud2:
        return {target: to_message(result, port, header)} if target.listening else {}
    if not isinstance(result, DeviceCloud):
        result = DeviceCloud(result, POINTS[port.kind], result.shape[:2])
    result.header = header
    return {target: result}


def _check_without_frames(new: Pipeline, old: Pipeline) -> None:
    """Raises a fault that the change brings for usual inputs, unless it depends on their size."""
    for encoding in ("rgb8", "mono8", "16UC1", "bayer_rggb8"):
        if not _fault(old, f"640x480:{encoding}"):
            fault = _fault(new, f"640x480:{encoding}")
            if fault and fault == _fault(new, f"648x488:{encoding}"):
                raise InputError(fault)
            return


def _fault(pipeline: Pipeline, image: str) -> str:
    usual = prebuild.DEFAULT_FORMATS | {"image": image}
    formats = prebuild.formats("+".join(usual[kind] for kind in pipeline.input_types.values()), 1)
    return fault_with(pipeline.graph, formats, prebuild.nominal_cameras(pipeline, formats))


def _topics(pipeline: Pipeline) -> list[tuple[str, str]]:
    """Each output's topic and kind."""
    return [(_topic(pipeline, name), kind) for name, kind in pipeline.kinds.items()]


def _overlays(pipeline: Pipeline) -> dict[str, str]:
    """The outputs that can be drawn on the first input, by the topic of that picture."""
    if pipeline.input_types[pipeline.inputs[0]] != "image":
        return {}
    drawn = [node.name for node in pipeline.graph.nodes if node.stage.name in DRAWN]
    return {f"{_topic(pipeline, name)}/overlay": name for name in pipeline.outputs if name in drawn}


def _topic(pipeline: Pipeline, output: str) -> str:
    """A stage's further result, STAGE.KEY, goes on STAGE/KEY."""
    return output.replace(".", "/") if pipeline.names_outputs else "output"


def main() -> None:
    run(PipelineNode)


if __name__ == "__main__":
    main()
