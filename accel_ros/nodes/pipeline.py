"""Runs a pipeline file on image topics."""

import re
from functools import lru_cache, partial
from typing import Any

from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Float32MultiArray

from accel_ros.errors import InputError
from accel_ros.formats import messages
from accel_ros.geometry.points import XYZ_PADDED, XYZRGB
from accel_ros.nodes._image import ImageNode, ImageOutput, Results, camera_info
from accel_ros.pipeline import Pipeline
from accel_ros.ros import run
from accel_ros.ros.messages.results import to_message
from accel_ros.runtime.cloud import DeviceCloud

POINTS = {"xyz": XYZ_PADDED, "xyzrgb": XYZRGB}


class PipelineNode(ImageNode):
    pipeline: Pipeline

    def __init__(self) -> None:
        super().__init__("pipeline")
        self.parameter("pipeline", "", "A file or package/name. Setting it again reads the file again.")
        self.on_parameters(self._load, "pipeline")
        wanted = self.parameter("use_camera_info", False, "Carry it even if no stage needs it", fixed=True)
        self.has_camera = wanted or self.pipeline.needs_camera
        slop = self.parameter(
            "slop", 0.0, "Seconds that paired stamps may differ by", bounds=(0, 60), fixed=True
        )
        for position, name in enumerate(self.pipeline.inputs):
            self.image_input(name, f"{name}_transport" if position else "image_transport")
        if self.has_camera:
            self.camera_input(self.pipeline.inputs[0])
        self.targets = [self._target(topic, kind) for topic, kind in _topics(self.pipeline)]
        self.start(self.process, slop)

    def process(self, *inputs: Any) -> Results:
        images, camera = inputs[: len(self.pipeline.inputs)], None
        if self.pipeline.needs_camera:
            camera = messages.fitted(inputs[-1], images[0].format)
        elif self.has_camera:
            camera = self.camera_if_calibrated(inputs[-1], images[0])
        compiled = self._compile(camera)
        results: dict[str, Any] = compiled.on_device(*images)
        cameras = compiled.cameras(*(image.format for image in images))
        self.status.values["tuned"] = compiled.tuned
        published: Results = {}
        for target, (name, kind) in zip(self.targets, self.pipeline.kinds.items(), strict=True):
            result = results[name]
            if isinstance(target, ImageOutput):
                published |= target.of(
                    result, camera_info(cameras.get(name), result) if target.info else None
                )
            elif kind in POINTS:
                published[target] = DeviceCloud(result, POINTS[kind], result.shape[:2])
            elif target.listening:
                published[target] = to_message(result, compiled.current_plan(*images).outputs[name], None)
        return published

    def _load(self, values: dict[str, Any]) -> None:
        if not values["pipeline"]:
            raise InputError('the parameter "pipeline" is not set; give it a file, or package/name')
        pipeline = Pipeline.load(values["pipeline"])
        for name in (*pipeline.inputs, *dict(_topics(pipeline))):
            if not re.fullmatch(r"[A-Za-z_]\w*(/[A-Za-z_]\w*)*", name, re.ASCII):
                raise InputError(f'"{name}" cannot be the name of a topic; use letters, digits and _')
        if old := getattr(self, "pipeline", None):
            same = (pipeline.inputs, _topics(pipeline)) == (old.inputs, _topics(old))
            if not same or pipeline.needs_camera > self.has_camera:
                raise InputError(f"{values['pipeline']} needs other topics than this node has; restart it")
        self.pipeline = pipeline
        self._compile = lru_cache(maxsize=1)(partial(pipeline.compile, self.runtime, background=True))

    def _target(self, topic: str, kind: str) -> Any:
        if kind == "image":
            return self.image_output(topic, with_camera=self.has_camera)
        return self.plain_output(PointCloud2 if kind in POINTS else Float32MultiArray, topic)


def _topics(pipeline: Pipeline) -> list[tuple[str, str]]:
    """Each output's topic and kind."""
    return [(name if pipeline.names_outputs else "output", kind) for name, kind in pipeline.kinds.items()]


def main() -> None:
    run(PipelineNode)


if __name__ == "__main__":
    main()
