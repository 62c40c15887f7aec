"""Runs one group on one device: on its own kernel if that is at hand, and on the generic one until then."""

from __future__ import annotations

import logging
import threading
import weakref
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from accel_ros.errors import AccelError, CompileError
from accel_ros.pipeline.codegen.group import Group, Tile
from accel_ros.pipeline.codegen.interpreter import Interpreter
from accel_ros.pipeline.fusion import planner, tuning
from accel_ros.pipeline.language.plane import Plane
from accel_ros.runtime import DeviceArray, DeviceImage, Kernel, Runtime

log = logging.getLogger(__name__)
_compiling = threading.Lock()  # one background compiler at a time leaves the cores to the stream


def allocate(runtime: Runtime, plane: Plane) -> DeviceArray:
    if plane.format.encoding and not plane.partial:
        return runtime.empty_image(plane.format)
    return runtime.empty(plane.format.shape, plane.dtype)


class Launch:
    def __init__(self, runtime: Runtime, group: Group, tile: Tile | None = None) -> None:
        self.runtime, self.group = runtime, group
        self.name = "+".join(node.name for node in group.nodes)
        device = runtime.device
        try:
            tile = tile or tuning.stored(device, group)
            self.code = planner.generate(group, device.limits, tile, device.compute_units)
        except AccelError as error:
            raise group.nodes[0].origin.error(str(error)) from None
        self._kernel: Kernel | None = None

    @property
    def tuned(self) -> bool:
        return self._kernel is not None or self.group.opaque

    def load(self, background: bool = False) -> None:
        """Gets ready to run. The group's own kernel may follow later."""
        if opaque := self.group.writes[0].opaque:
            self._opaque = opaque.bind(self.runtime)
            return
        if self.code is None:
            log.warning("%s is too large to compile, so it runs on the slower generic kernel", self.name)
        elif kernel := self.runtime.generated(self.code.source):
            self._adopt(kernel)
        elif self.runtime.strict:
            log.warning(
                "%s has no artefact, so under `strict` it runs on the slower generic kernel. "
                "Declare the pipeline in a manifest to have it built.",
                self.name,
            )
        elif not background:
            self._compile()
        if self._kernel is None:
            self._interpreters  # noqa: B018 (loads now, so that a failure shows before the first frame)
            if self.code and background and not self.runtime.strict:
                # Python must wait for this thread: ending the process under a compiler aborts it.
                threading.Thread(target=_compile_if_wanted, args=(weakref.ref(self),), daemon=False).start()

    def __call__(self, reads: Sequence[DeviceArray]) -> list[DeviceArray]:
        runtime, group, code = self.runtime, self.group, self.code
        if opaque := group.writes[0].opaque:
            result = self._opaque(
                *(runtime.aligned(reads[group.reads.index(plane)]) for plane in opaque.inputs)
            )
            format = group.writes[0].format
            return [DeviceImage(runtime, result.lease, format) if format.encoding else result]
        if self._kernel is None or code is None:
            return self._interpret(reads)
        writes = [allocate(runtime, plane) for plane in group.writes]
        arguments = [self._sizes, *reads, *writes]
        if code.scratch_bytes:
            arguments.append(runtime.empty(code.scratch_bytes, np.uint8))
        self._kernel.enqueue(arguments, self._size, self._group)
        return writes

    def _interpret(self, reads: Sequence[DeviceArray]) -> list[DeviceArray]:
        values = dict(zip(self.group.reads, reads, strict=True))
        last_reader = {source: plane for plane in self.group.steps for source in plane.sources}
        for plane, interpreter in self._interpreters.items():
            values[plane] = allocate(self.runtime, plane)
            interpreter([values[source] for source in plane.sources], values[plane])
            for source in plane.sources:
                if last_reader[source] is plane and source not in self.group.writes:
                    del values[source]
        return [values[plane] for plane in self.group.writes]

    @cached_property
    def _interpreters(self) -> dict[Plane, Interpreter]:
        return {plane: Interpreter(self.runtime, plane) for plane in self.group.steps}

    def _compile(self) -> None:
        assert self.code is not None
        try:
            self._adopt(self.runtime.generate(self.name, self.code.source))
        except CompileError as error:
            log.warning("%s stays on the slower generic kernel: %s", self.name, error)

    def _adopt(self, kernel: Kernel) -> None:
        assert self.code is not None
        (across, down), threads = self.code.groups, self.code.threads
        sizes, by_value = np.array(self.code.sizes, np.int32), kernel.entry.arguments[0].space == "private"
        self._sizes = sizes.tobytes() if by_value else self.runtime.upload(sizes)
        threads = kernel.group_size(threads, across * down)
        self._size, self._group = (across * threads, down), (threads, 1)
        self._kernel = kernel  # last: another thread may be launching


def _compile_if_wanted(reference: weakref.ref[Launch]) -> None:
    """A slider that is dragged leaves many pipelines behind, and only the last needs its kernel."""
    with _compiling:
        if (launch := reference()) and threading.main_thread().is_alive():
            launch._compile()
