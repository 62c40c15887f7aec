"""What `accelerate` makes: inputs, a thread that processes them, and outputs."""

from __future__ import annotations

import contextlib
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from sensor_msgs.msg import CameraInfo

from accel_ros.errors import AccelError, DeviceError, InputError, StrictError
from accel_ros.ros.flow.backlog import Frame, Inbox, Job
from accel_ros.ros.flow.input import Input
from accel_ros.ros.flow.output import Output
from accel_ros.ros.status import speaker
from accel_ros.runtime import DeviceArray

if TYPE_CHECKING:
    from accel_ros.ros.node import AcceleratedNode

SILENCE_SECONDS = 3.0


class Flow:
    """It has one frame on the device at a time, so flows that share a device take turns there."""

    def __init__(
        self,
        node: AcceleratedNode,
        inputs: Sequence[tuple[type, str]],
        outputs: Sequence[Output],
        process: Callable[..., Any],
        lazy: bool,
        slop: float,
        on_reset: Callable[[], None] | None,
    ) -> None:
        self.outputs = tuple(outputs)
        self._node, self._process, self._lazy, self._on_reset = node, process, lazy, on_reset
        self._is_setting = [kind is CameraInfo for kind, _ in inputs]
        self._is_setting[0] &= not all(self._is_setting)
        self._inbox = Inbox(self._is_setting, node.queue_size, slop, node.status.drop)
        self.inputs = tuple(
            Input(node, kind, topic, kind is CameraInfo, partial(self._arrive, position), self._inbox.waiter)
            for position, (kind, topic) in enumerate(inputs)
        )
        self._epoch = 0
        self._open_since: float | None = None
        self.closed = False
        self.thread = threading.Thread(target=self._work, name=node.get_name(), daemon=True)
        self.thread.start()

    def refresh(self) -> None:
        """Subscribes or unsubscribes to suit the graph, and says what is missing."""
        wanted = not self._lazy or not self.outputs or any(output.listening for output in self.outputs)
        if not (wanted and self._node.active):
            self._pause()
            return
        self._open_since = self._open_since or time.monotonic()
        for source in self.inputs:
            source.refresh()
        self._complain(self._open_since)

    def close(self) -> None:
        """Stops for good. The outputs belong to the node, and stay."""
        self.closed = True
        self._pause()
        self._inbox.close()

    def _pause(self) -> None:
        self._open_since = None
        for source in self.inputs:
            source.close()
        self._inbox.clear()

    def _complain(self, since: float) -> None:
        long_ago, warn = time.monotonic() - SILENCE_SECONDS, self._node.status.warn
        if since > long_ago:
            return
        silent = [
            source
            for source, setting in zip(self.inputs, self._is_setting, strict=True)
            if source.heard_at is None or (source.heard_at < long_ago and not setting)
        ]
        for source in silent:
            cause = f"it has {source.publishers or 'no'} publisher{'s' * (source.publishers > 1)}"
            warn(f"nothing is arriving on {source.topic}: {cause}", seconds=1.5)
        if not silent and self._inbox.paired_at < long_ago:
            topics = " and ".join(source.topic for source in self.inputs)
            warn(f"the stamps on {topics} never pair", seconds=1.5)

    def _arrive(self, position: int, frame: Frame) -> None:
        if not (frame.converted or self._node.runtime.device.shares_host_memory) and self._inbox.empty:
            # It is next, so its upload can overlap the work on the frame before. A fault shows again then.
            with contextlib.suppress(Exception):
                self._convert(self.inputs[position], frame)
        self._inbox.put(position, frame)

    def _convert(self, source: Input, frame: Frame) -> None:
        if type(frame.value) is CameraInfo:
            return
        node = self._node
        with contextlib.nullcontext() if frame.converted else node.status.phase("upload"):
            if not frame.converted:
                frame.value, frame.converted = source.conversion.to_device(node.runtime, frame.value), True
            # A node on this runtime may hand over borrowed memory too.
            if node.aligns_inputs and isinstance(frame.value, DeviceArray):
                frame.value = node.runtime.aligned(frame.value)

    def _work(self) -> None:
        node = self._node
        speaker.set(node.status)
        while job := self._inbox.take():
            try:
                self._run(job)
            except (DeviceError, StrictError) as error:
                node.fail(error)
                return
            except Exception as error:
                if self.closed or not node.context.ok():
                    return
                self._reject(error)
            del job  # or its frames would stay held until the next ones come

    def _run(self, job: Job) -> None:
        node = self._node
        for source, frame in zip(self.inputs, job.frames, strict=True):
            self._convert(source, frame)
        exporting = any(output.exporting for output in self.outputs)
        with node.status.phase("compute"):
            with node.turn, node.engine.sharing.allocating() if exporting else contextlib.nullcontext():
                if self.closed:
                    return
                packed = self._results(job)
            events = _last_events(
                [*(frame.value for frame in job.frames), *(getattr(p, "array", None) for _, p in packed)]
            )
            job.frames.clear()
            begun = [(output, output.begin(item)) for output, item in packed]
            for event in events:
                node.runtime.queues.wait(event)
        for output, outgoing in begun:
            output.finish(outgoing)
        node.status.count("processed")

    def _results(self, job: Job) -> list[tuple[Output, Any]]:
        if job.epoch != self._epoch:
            self._epoch = job.epoch
            if self._on_reset is not None:
                self._on_reset()
        results = self._process(*(frame.value for frame in job.frames))
        if results is None or not self.outputs:
            return []
        results = results if isinstance(results, tuple | list) else [results]
        if len(results) != len(self.outputs):
            raise InputError(f"process returned {len(results)} values for {len(self.outputs)} outputs")
        header = job.frames[self._is_setting.index(False)].header
        given = zip(self.outputs, results, strict=True)
        return [(output, output.pack(value, header)) for output, value in given if value is not None]

    def _reject(self, error: Exception) -> None:
        why = str(error)
        if not isinstance(error, AccelError):  # a bug, so say where
            place = traceback.extract_tb(error.__traceback__)[-1]
            why = f"{type(error).__name__} at {place.filename}:{place.lineno}: {error}"
        self.inputs[self._is_setting.index(False)].reject(why)


def _last_events(values: list[Any]) -> list[Any]:
    events = (value.block.event for value in values if isinstance(value, DeviceArray))
    return list({id(event): event for event in events}.values())
