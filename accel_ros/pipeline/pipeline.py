"""A pipeline, from its file to its results."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from accel_ros.declarations import document
from accel_ros.declarations.manifest import NAME
from accel_ros.errors import DeviceError, InputError
from accel_ros.formats import calibration
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline.codegen.interpreter import generic_kernel
from accel_ros.pipeline.language import graph
from accel_ros.pipeline.language.trace import trace
from accel_ros.pipeline.schedule import Schedule
from accel_ros.runtime import DeviceArray, DeviceImage, Runtime
from accel_ros.runtime.devices import select
from accel_ros.workspace import index

KEPT_SCHEDULES = 4  # each holds its tables, so those of sizes that have gone by must go too
_format_of = attrgetter("format")


class Pipeline:
    """Stages and the images that flow between them. It is tied to no device and no image size."""

    def __init__(self, source: document.Value) -> None:
        self.graph = graph.parse(source)
        self.inputs, self.outputs, self.kinds = self.graph.inputs, self.graph.outputs, self.graph.kinds
        self.names_outputs = self.graph.names_outputs
        self.needs_camera = any(node.stage.needs_camera for node in self.graph.nodes)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Pipeline:
        """From a file, or from a manifest's `package/name`."""
        if re.fullmatch(f"{NAME}/{NAME}", str(path)) and not Path(path).exists():
            path = index.pipeline(str(path)).file
        return cls(document.read(Path(path)))

    @classmethod
    def of(
        cls,
        stages: Sequence[Mapping[str, Any]],
        outputs: Sequence[str] | None = None,
        inputs: Sequence[str] | None = None,
    ) -> Pipeline:
        """From what the file would hold, as lists and dicts."""
        return cls(
            document.wrap({"format": graph.FORMAT, "stages": stages, "outputs": outputs, "inputs": inputs})
        )

    def compile(
        self,
        runtime: Runtime,
        camera_info: str | os.PathLike[str] | Calibration | None = None,
        fuse: bool = True,
        background: bool = False,
    ) -> CompiledPipeline:
        """With `background`, a call never waits for the compiler: it uses the generic kernel meanwhile."""
        if camera_info is not None and not isinstance(camera_info, Calibration):
            camera_info = calibration.read(Path(camera_info))
        return CompiledPipeline(self, runtime, camera_info, fuse, background)


class CompiledPipeline:
    """A pipeline on a device. It plans for each input format when it first meets it. Threads may share it."""

    def __init__(
        self, pipeline: Pipeline, runtime: Runtime, camera: Calibration | None, fuse: bool, background: bool
    ) -> None:
        self.pipeline, self.runtime = pipeline, runtime
        self._camera, self._fuse, self._background = camera, fuse, background
        self._runtimes = _runtimes(pipeline.graph, runtime)
        self._schedules: dict[tuple[Format, ...], Schedule] = {}
        self._planning = threading.Lock()
        self._latest: Schedule | None = None
        if background:  # so that the first frames do not wait for it
            for each in self._runtimes.values():
                generic_kernel(each)

    def __call__(
        self, *images: np.ndarray, encoding: str | Sequence[str | None] | None = None, **named: np.ndarray
    ) -> Any:
        """The result, or a dict of them by name where there are several. Later calls leave it alone."""
        if named:
            wanted = self.pipeline.inputs[len(images) :]
            if set(named) != set(wanted):
                raise InputError(
                    f"the pipeline takes {', '.join(self.pipeline.inputs)}, not {', '.join(named)}"
                )
            images += tuple(named[name] for name in wanted)
        encodings = [encoding] * len(images) if encoding is None or isinstance(encoding, str) else encoding
        if len(encodings) != len(images):
            raise InputError(f"{len(images)} image(s) came with {len(encodings)} encoding(s)")
        runtime, arrays = self.runtime, [_array(image) for image in images]
        formats = tuple(
            Format.of(a.shape, a.dtype.newbyteorder("="), e) for a, e in zip(arrays, encodings, strict=True)
        )
        schedule = self._schedule(formats)
        inputs = [
            DeviceImage(runtime, runtime.borrow(a).lease, f) for a, f in zip(arrays, formats, strict=True)
        ]
        results = {name: runtime.memory.read(array) for name, array in schedule(inputs).items()}
        return results if len(results) > 1 else results[self.pipeline.outputs[0]]

    def on_device(self, *images: DeviceImage) -> dict[str, DeviceArray]:
        """Queues the work and returns its results by name. Images keep the first input's header."""
        try:
            formats = tuple(map(_format_of, images))
        except AttributeError:
            example = "runtime.upload(array).as_image(encoding)"
            raise InputError(f"on_device takes device images, such as {example}") from None
        results = self._schedule(formats)(images)
        for result in results.values():
            if isinstance(result, DeviceImage):
                result.header = images[0].header
        return results

    def cameras(self, *formats: Format) -> dict[str, Calibration]:
        """The calibration of each output that has one."""
        outputs = self._schedule(formats).trace.outputs
        return {name: plane.camera for name, plane in outputs.items() if plane.camera}

    def plan(self, *formats: Format) -> Schedule:
        """The schedule for such inputs, with nothing loaded or compiled yet."""
        return Schedule(trace(self.pipeline.graph, formats, self._camera), self._runtimes, self._fuse)

    @property
    def tuned(self) -> bool:
        """False while the latest input format runs, even in part, on the generic kernel."""
        return self._latest is not None and all(launch.tuned for launch in self._latest.launches)

    def _schedule(self, formats: tuple[Format, ...]) -> Schedule:
        schedule = self._schedules.get(formats)
        if schedule is None:
            with self._planning:
                schedule = self._schedules.get(formats) or self.plan(*formats).load(self._background)
                self._schedules = dict([*self._schedules.items(), (formats, schedule)][-KEPT_SCHEDULES:])
        self._latest = schedule
        return schedule


def _array(image: Any) -> np.ndarray:
    array = np.asarray(image)
    if not array.ndim:  # such as the None of a failed cv2.imread, or an encoding without its keyword
        raise InputError(f"an image must be an ndarray, not {type(image).__name__}")
    return array


def _runtimes(stages: graph.Graph, home: Runtime) -> dict[str | None, Runtime]:
    by_device = {home.device: home}
    runtimes: dict[str | None, Runtime] = {None: home}
    for node in stages.nodes:
        if node.device not in runtimes:
            try:
                device = select(node.device)
            except DeviceError as error:
                raise DeviceError(str(node.origin.error(str(error)))) from None
            if device not in by_device:
                by_device[device] = Runtime(device, strict=home.strict, deadline=home.deadline)
            runtimes[node.device] = by_device[device]
    return runtimes
