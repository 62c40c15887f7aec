"""What `accelerate` makes: one thread that polls the inputs, pairs their frames, runs and publishes."""

import contextlib
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from accel_ros.errors import AccelError, DeviceError, InputError, SignatureError, StrictError, causes
from accel_ros.ros.context import Context
from accel_ros.ros.engine import FrameTimer
from accel_ros.ros.flow.backlog import Backlog
from accel_ros.ros.flow.input import OUT_OF_DESCRIPTORS, Frame, Input, Topic
from accel_ros.ros.flow.output import Outgoing, Output
from accel_ros.ros.status import current_status
from accel_ros.ros.transport.poller import EventFd, Poller
from accel_ros.runtime import DeviceArray

SILENCE_SECONDS = 3.0
IDLE_SECONDS = 0.001  # a longer poll was a sleep
MAX_MISFITS = 3  # frames that may fail on a kernel's signature, before any has worked, under `strict`


@dataclass(frozen=True)
class Task:
    """What the node's author gave to `accelerate`, besides the topics."""

    process: Callable[..., Any]
    on_reset: Callable[[], None] | None
    lazy: bool
    slop: float
    aligns_inputs: bool


class Flow:
    """It has one frame on the device at a time, so flows that share a device take turns there.

    Other threads only call `refresh` and `close`, which leave a note for the flow's own thread.
    """

    def __init__(
        self, context: Context, topics: Sequence[Topic], outputs: Sequence[Output], task: Task
    ) -> None:
        self.closed = False
        self.outputs = tuple(outputs)
        self.on_reject: Callable[[Exception], None] | None = None  # for accel_ros.testing
        self._context = context
        self._engine = context.engine
        self._task = task
        self._poller = Poller()
        self._graph_change = EventFd()
        self._poller.watch(self._graph_change.fd, self._note_graph_change)
        self._refresh_due = False
        self._open_since: float | None = None
        self.inputs = tuple(Input(context, topic, self._poller, self._graph_change) for topic in topics)
        if all(source.is_latched for source in self.inputs):
            self.inputs[0].is_latched = False
        is_latched = [source.is_latched for source in self.inputs]
        self._backlog = Backlog(is_latched, context.queue_size, task.slop, context.waits, self._drop)
        self._streams = [source for source in self.inputs if not source.is_latched]
        self._misfits = 0
        self._uploads_ahead = not self._engine.runtime.device.shares_host_memory
        self._allocation = contextlib.ExitStack()
        self.thread = threading.Thread(target=self._work, name=context.node.get_name(), daemon=True)
        self.thread.start()

    @property
    def processed(self) -> int:
        return self._streams[0].ledger.processed

    def refresh(self) -> None:
        """Has the flow subscribe or unsubscribe to suit the graph."""
        self._graph_change.signal()

    def close(self) -> None:
        """Stops for good. The outputs belong to the node, and stay."""
        self.closed = True
        self._graph_change.signal()

    def _loop(self) -> None:
        while not self.closed:
            self._poll(self._backlog.timeout)
            if self._refresh_due:
                self._follow_graph()
            if group := self._backlog.take():
                try:
                    self._run(group)
                except Exception as error:
                    self._reject(error)

    def _poll(self, timeout: float | None) -> None:
        """Moves the frames that have arrived into the backlog, as far as it has room."""
        backlog = self._backlog
        for position, source in enumerate(self.inputs):
            if source.has_news and backlog.room(position):
                timeout = 0
        before = time.monotonic()
        self._poller.wait(timeout)
        if time.monotonic() - before > IDLE_SECONDS:
            backlog.note_idle()
        for position, source in enumerate(self.inputs):
            if source.has_news:
                lost = source.ledger.lost
                for frame in source.read(backlog.room(position)):
                    backlog.add(position, frame)
                if source.is_behind:
                    backlog.shed(keep=0)
                elif source.ledger.lost > lost and len(backlog.ready) >= self._context.queue_size:
                    backlog.shed(keep=1)

    def _run(self, group: list[Frame]) -> None:
        status = self._context.status
        frames = group.copy()
        group.clear()  # or its frames would stay held until the next ones come
        header = frames[self._backlog.streams[0]].header
        values = list(map(self._on_device, self.inputs, frames))
        timer = FrameTimer(self._engine)
        results = self._process(values, header)
        for outgoing in results:
            outgoing.settle()
            values.append(outgoing.array)
        timer.queued(values)
        del frames, values
        for outgoing in results:
            outgoing.output.hand_over(outgoing)
        if self._uploads_ahead:
            self._upload_next()
        status.took("compute", *timer.wait())
        for outgoing in results:
            outgoing.output.send(outgoing)
        for source in self._streams:
            source.ledger.processed += 1
        status.count("processed")

    def _on_device(self, source: Input, frame: Frame) -> Any:
        if source.is_latched:
            return frame.value
        runtime = self._engine.runtime
        start = time.perf_counter()
        was_on_device = frame.on_device
        if not was_on_device:
            frame.value = source.conversion.to_device(runtime, frame.value)
            frame.on_device = True
        # A node on this runtime may hand over borrowed memory too.
        if self._task.aligns_inputs and isinstance(frame.value, DeviceArray):
            frame.value = runtime.aligned(frame.value)
        if not was_on_device:
            self._context.status.took("upload", start, time.perf_counter())
        return frame.value

    def _upload_next(self) -> None:
        """The next frame's upload overlaps this one's kernels. A fault in it shows again in its turn."""
        self._poll(0)
        if self._backlog.ready:
            with contextlib.suppress(Exception):
                for source, frame in zip(self._streams, self._backlog.ready[0], strict=True):
                    self._on_device(source, frame)

    def _process(self, values: list[Any], header: Any) -> list[Outgoing]:
        """Calls the node's own code, which queues the kernels."""
        task = self._task
        with self._context.callback_lock:
            if self.closed:
                return []
            if self._backlog.jumped and task.on_reset is not None:
                task.on_reset()
            results = task.process(*values)
            if results is None or not self.outputs:
                return []
            if not isinstance(results, tuple | list):
                results = [results]
            if len(results) != len(self.outputs):
                raise InputError(f"process returned {len(results)} values for {len(self.outputs)} outputs")
            return [
                output.prepare(result, header, values)
                for output, result in zip(self.outputs, results, strict=True)
                if result is not None
            ]

    def _reject(self, error: Exception) -> None:
        """Goes on after a fault of one frame, and raises any that every frame would meet."""
        lacks_descriptors = any(getattr(each, "errno", 0) in OUT_OF_DESCRIPTORS for each in causes(error))
        if isinstance(error, DeviceError | StrictError) and not lacks_descriptors:
            raise error
        if self.closed or not self._context.node.context.ok():
            raise error
        first = self._streams[0]
        is_misfit = any(isinstance(each, SignatureError) for each in causes(error))
        if is_misfit and self._engine.runtime.strict and not self.processed:
            self._misfits += 1
            if self._misfits == MAX_MISFITS:
                raise StrictError(
                    f"no frame on {first.topic} fits the installed kernel: {error}. "
                    "Is its bundle of another version than this node?"
                )
        why = str(error)
        if not isinstance(error, AccelError):  # a bug, so say where
            place = traceback.extract_tb(error.__traceback__)[-1]
            why = f"{type(error).__name__} at {place.filename}:{place.lineno}: {error}"
        for source in self._streams:
            source.ledger.rejected += 1
        self._context.status.reject(f"rejected a frame on {first.topic}: {why}")
        if self.on_reject is not None:
            self.on_reject(error)

    def _drop(self, positions: Sequence[int], why: str) -> None:
        for position in positions:
            self.inputs[position].ledger.dropped += 1
        if self._open_since is None:  # nobody wants them
            self._context.status.count("dropped")
        else:
            self._context.status.drop(1, why)

    def _work(self) -> None:
        current_status.set(self._context.status)
        try:
            self._loop()
        except Exception as error:
            if not self.closed and self._context.node.context.ok():
                self._context.fail(error)
        finally:
            with contextlib.suppress(Exception):  # ROS may have been shut down under this thread
                self._pause()
            self._allocation.close()
            self._poller.close()

    def _note_graph_change(self) -> None:
        self._refresh_due = True

    def _follow_graph(self) -> None:
        self._refresh_due = False
        has_listener = not self.outputs or any(output.listening for output in self.outputs)
        if self.closed or not self._context.active or (self._task.lazy and not has_listener):
            self._pause()
            return
        self._open_since = self._open_since or time.monotonic()
        self._allocation.close()
        if any(output.exporting for output in self.outputs):  # so that results need no copy
            self._allocation.enter_context(self._engine.sharing.allocating())
        for source in self.inputs:
            try:
                source.refresh()
            except OSError as error:  # the next refresh tries again
                self._context.status.warn(f"cannot connect to {source.topic}: {error.strerror}")
        if time.monotonic() - self._open_since > SILENCE_SECONDS:
            self._say_what_is_missing()

    def _pause(self) -> None:
        self._open_since = None
        for position, source in enumerate(self.inputs):
            source.close()
            for frame in source.read(sys.maxsize):
                self._backlog.add(position, frame)
        self._backlog.clear()

    def _say_what_is_missing(self) -> None:
        long_ago = time.monotonic() - SILENCE_SECONDS
        if self._backlog.paired_at > long_ago and all(source.heard_at for source in self.inputs):
            return
        if self._context.waits and self._backlog.ready and all(source.heard_at for source in self.inputs):
            return  # the inputs are not read while the backlog is full
        self._backlog.give_up_overtaken()
        warn = self._context.status.warn
        silent = [
            source
            for source in self.inputs
            if source.heard_at is None or (source.heard_at < long_ago and not source.is_latched)
        ]
        for source in silent:
            cause = f"it has {source.publishers or 'no'} publisher{'s' * (source.publishers > 1)}"
            warn(f"nothing is arriving on {source.topic}: {cause}", seconds=1.5)
        if not silent:
            topics = " and ".join(source.topic for source in self.inputs)
            warn(f"the stamps on {topics} never pair", seconds=1.5)
