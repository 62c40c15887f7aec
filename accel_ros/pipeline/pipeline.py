"""A pipeline, from its file to its results."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from accel_ros.declarations import document
from accel_ros.declarations.manifest import NAME
from accel_ros.errors import DeviceError, InputError, suggest
from accel_ros.formats import calibration
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline.codegen.interpreter import generic_kernel
from accel_ros.pipeline.fusion.lowering import lower
from accel_ros.pipeline.language import graph
from accel_ros.pipeline.language.rehearsal import rehearse
from accel_ros.pipeline.language.trace import Trace, trace
from accel_ros.runtime import DeviceArray, DeviceImage, Runtime
from accel_ros.runtime.cloud import DeviceCloud
from accel_ros.runtime.devices import select
from accel_ros.runtime.executor import Executor
from accel_ros.runtime.plan import Plan
from accel_ros.workspace import index

Camera = str | os.PathLike[str] | Calibration
PATIENCE = 256  # a plan that this many calls did not need is for a format that the stream has left behind


class Pipeline:
    """Stages and what flows between them. It is tied to no device and no size."""

    def __init__(self, source: document.Value) -> None:
        self.graph = graph.parse(source)
        rehearse(self.graph)
        self.inputs = self.graph.inputs
        self.input_types = self.graph.input_types
        self.outputs = self.graph.outputs
        self.kinds = self.graph.kinds
        self.names_outputs = self.graph.names_outputs
        self.camera_inputs = self.graph.camera_inputs
        self.needs_camera = self.graph.needs_camera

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
        inputs: Sequence[str | Mapping[str, str]] | None = None,
    ) -> Pipeline:
        """From what the file would hold, as lists and dicts."""
        return cls(
            document.wrap({"format": graph.FORMAT, "stages": stages, "outputs": outputs, "inputs": inputs})
        )

    def compile(
        self,
        runtime: Runtime,
        camera_info: Camera | Mapping[str, Camera] | None = None,
        fuse: bool = True,
        background: bool = False,
    ) -> CompiledPipeline:
        """`camera_info` is the first input's calibration or its file, or a dict of those by input name.

        With `background`, a call never waits for the compiler: it uses the generic kernel meanwhile.
        """
        if not isinstance(camera_info, Mapping):
            camera_info = {} if camera_info is None else {self.inputs[0]: camera_info}
        cameras = {}
        for name, camera in camera_info.items():
            if name not in self.inputs:
                raise InputError(f'camera_info names "{name}", which is no input{suggest(name, self.inputs)}')
            cameras[name] = camera if isinstance(camera, Calibration) else calibration.read(Path(camera))
        return CompiledPipeline(self, runtime, cameras, fuse, background)


class CompiledPipeline:
    """A pipeline on a device. It plans for each input format when it first meets it. Threads may share it."""

    def __init__(
        self,
        pipeline: Pipeline,
        runtime: Runtime,
        cameras: Mapping[str, Calibration],
        fuse: bool,
        background: bool,
    ) -> None:
        self.pipeline = pipeline
        self.runtime = runtime
        self.runtimes = _runtimes(pipeline.graph, runtime)
        self._cameras = cameras
        self._fuse = fuse
        self._background = background
        self._types = tuple(pipeline.input_types.values())
        self._executors: dict[tuple[Format, ...], Executor] = {}
        self._latest: tuple[tuple[Format, ...], Executor] | None = None
        self._recent: set[Executor] = set()
        self._calls = 0
        self._planning = threading.Lock()
        if background and "image" in self._types:  # so that the first frames do not wait for it
            for each in self.runtimes.values():
                generic_kernel(each)

    def __call__(
        self, *images: np.ndarray, encoding: str | Sequence[str | None] | None = None, **named: np.ndarray
    ) -> Any:
        """The result, or a dict of them by name where there are several. Later calls leave it alone."""
        if named or len(images) != len(self._types):
            images = self._in_order(images, named)
        if encoding is None or isinstance(encoding, str):
            encoding = (encoding,) * len(images)
        elif len(encoding) != len(images):
            raise InputError(f"{len(images)} image(s) came with {len(encoding)} encoding(s)")
        inputs: list[Any] = list(map(self._on_device, images, self._types, encoding))
        results = self._executor(tuple(map(_format, inputs)))(inputs)
        if len(results) > 1:
            return {name: _on_host(array) for name, array in results.items()}
        return _on_host(results.popitem()[1])

    def on_device(self, *images: DeviceArray) -> dict[str, DeviceArray]:
        """Queues the work and gives its results by name. Images and clouds keep the first input's header."""
        results = self._executor(tuple(map(_format, images)))(images)
        header = getattr(images[0], "header", None)
        for result in results.values():
            if isinstance(result, (DeviceImage, DeviceCloud)):
                result.header = header
        return results

    def cameras(self, *formats: Format) -> dict[str, Calibration]:
        """The calibration of each output that has one."""
        outputs = self._executor(formats).plan.outputs
        return {name: port.camera for name, port in outputs.items() if port.camera}

    def current_plan(self, *inputs: DeviceArray) -> Plan:
        """The plan that runs these inputs. It is made once for their formats, so asking is cheap."""
        return self._executor(tuple(map(_format, inputs))).plan

    def plan(self, *formats: Format) -> Plan:
        """A new plan for such inputs, with none of its generated kernels compiled yet."""
        return lower(self.trace(*formats), self.runtimes, self._fuse)

    def trace(self, *formats: Format) -> Trace:
        return trace(self.pipeline.graph, formats, self._cameras)

    @property
    def tuned(self) -> bool:
        """False while the latest input format runs, even in part, on the generic kernel."""
        return self._latest is not None and self._latest[1].compiled

    def _in_order(
        self, first: tuple[np.ndarray, ...], named: Mapping[str, np.ndarray]
    ) -> tuple[np.ndarray, ...]:
        inputs = self.pipeline.inputs
        rest = inputs[len(first) :]
        if len(first) > len(inputs) or set(named) != set(rest):
            given = f"not {', '.join(named)}" if named else f"but got {len(first)}"
            raise InputError(f"the pipeline takes {', '.join(inputs)}, {given}")
        return (*first, *(named[name] for name in rest))

    def _on_device(self, given: Any, type: str, encoding: str | None) -> DeviceArray:
        array = np.asarray(given)
        if not array.ndim:  # such as the None of a failed cv2.imread, or an encoding without its keyword
            raise InputError(f"an input must be an ndarray, not {given.__class__.__name__}")
        if type == "image":
            dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
            format = Format.of(array.shape, dtype, encoding)
            return DeviceImage(self.runtime, self.runtime.borrow(array).lease, format)
        if type == "cloud":
            return DeviceCloud.upload(self.runtime, array)
        if array.dtype == np.float64:  # NumPy's default, which a device may lack
            array = array.astype(np.float32)
        return self.runtime.borrow(array)

    def _executor(self, formats: tuple[Format, ...]) -> Executor:
        latest = self._latest
        if latest is None or latest[0] != formats:  # comparing them is quicker than hashing them
            latest = self._latest = (formats, self._executors.get(formats) or self._bind(formats))
        executor = latest[1]
        self._recent.add(executor)
        self._calls += 1
        if self._calls % PATIENCE == 0:
            self._forget_idle()
        return executor

    def _bind(self, formats: tuple[Format, ...]) -> Executor:
        with self._planning:
            if formats not in self._executors:
                self._executors[formats] = Executor(self.plan(*formats), self.runtimes, self._background)
            executor = self._executors[formats]
            while len(self._executors) > 1 and self._table_bytes() > self.runtime.memory.pool.cap // 4:
                del self._executors[next(iter(self._executors))]
            self._recent.intersection_update(self._executors.values())
            return executor

    def _table_bytes(self) -> int:
        return sum(executor.plan.table_bytes for executor in self._executors.values())

    def _forget_idle(self) -> None:
        with self._planning:
            kept = self._executors.items()
            self._executors = {formats: executor for formats, executor in kept if executor in self._recent}
            self._recent = set()


def _format(array: Any) -> Format:
    """What a plan is made for. A cloud's format leaves room for more points."""
    if isinstance(array, (DeviceImage, DeviceCloud)):
        return array.format
    if isinstance(array, DeviceArray) and array.dtype.names is None:
        return Format(array.shape, array.dtype)
    example = "runtime.upload(array).as_image(encoding) or DeviceCloud.upload(runtime, points)"
    raise InputError(f"on_device takes device arrays, such as {example}")


def _on_host(array: DeviceArray) -> np.ndarray:
    if isinstance(array, DeviceCloud):
        points = array.read()
        return points[0] if len(points) == 1 else points
    return array.runtime.memory.read(array)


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
