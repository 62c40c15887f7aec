"""One published topic: handles for accelerated subscribers, and messages while an ordinary one listens."""

from __future__ import annotations

import copy
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from rclpy.event_handler import PublisherEventCallbacks
from std_msgs.msg import Header

from accel_ros.errors import InputError
from accel_ros.ros.context import Context
from accel_ros.ros.conversion import conversion_for
from accel_ros.ros.flow.claim import Claim
from accel_ros.ros.transport import qos
from accel_ros.ros.transport.protocol import Packed, address
from accel_ros.ros.transport.writer import Writer
from accel_ros.runtime import DeviceArray


@dataclass(slots=True)
class Outgoing:
    """A result on its way out."""

    output: Output
    header: Any
    value: Any  # a message, or what becomes one; None if `array` and `details` stand for it
    array: Any = None
    details: Any = None
    claim: Claim | None = None
    as_message: bool = False
    as_handle: Packed | None = None
    is_linked: bool = False

    def settle(self) -> None:
        if self.claim is not None:
            self.array = self.claim.array()


class Output:
    """A flow calls `prepare`, `hand_over` while the kernels are queued, and `send` once they are done."""

    def __init__(self, context: Context, message_type: type, topic: str, policies: dict[str, Any]) -> None:
        self.topic = context.node.resolve_topic_name(topic)
        self._name = topic  # for rclpy, which would remap the resolved name again
        self._context = context
        self.message_type = message_type
        self._conversion = conversion_for(message_type)
        self._latched = qos.is_latched(policies)
        self._others = self._publishers_of_node_name()
        self._publisher = context.node.create_publisher(
            message_type,
            topic,
            qos.profile(context.queue_size, policies),
            callback_group=context.housekeeping,
            event_callbacks=PublisherEventCallbacks(matched=context.graph_changed),
        )
        self.published = 0  # the sequence number of the last message
        self._writer: Writer | None = None
        self._closed = False
        self._lock = threading.Lock()
        self.refresh()

    @property
    def listening(self) -> bool:
        """Whether anything that is published now would reach anyone."""
        return self._is_linked() or self._wants_messages()

    @property
    def exporting(self) -> bool:
        return self._writer is not None and bool(self._writer.other_process)

    @property
    def transport(self) -> str:
        kinds = {link.transport for link in self._writer.subscribers} if self._writer else set()
        if self._wants_messages():
            kinds.add("DDS")
        return ", ".join(sorted(kinds)) or "no subscriber"

    def buffer(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """Memory for a driver to fill and publish once, which subscribers read with no copy."""
        return self._context.engine.sharing.host_empty(shape, dtype)

    def publish(self, value: Any) -> None:
        """Publishes a message, or anything that `process` may return for this topic."""
        outgoing = self.prepare(value, None, ())
        outgoing.settle()
        self.hand_over(outgoing)
        self.send(outgoing)

    def prepare(self, value: Any, header: Any, inputs: Sequence[Any]) -> Outgoing:
        """Checks a result, which gets `header` if it has none. `inputs` are read-only, so need no claim."""
        own = getattr(value, "header", None)
        if own is not None and (header is None or own.frame_id or own.stamp.sec or own.stamp.nanosec):
            header = own
        outgoing = Outgoing(self, header, value, is_linked=self._is_linked())
        if not isinstance(value, self.message_type) and (parts := self._conversion.pack(value)):
            outgoing.array, outgoing.details = parts
            if outgoing.is_linked:
                outgoing.value = None
                if isinstance(outgoing.array, DeviceArray) and not _is_among(outgoing.array, inputs):
                    outgoing.claim = Claim(outgoing.array)
                    outgoing.array = None
            return outgoing
        if not isinstance(value, self.message_type):
            value = self._conversion.to_message(value)
        if not isinstance(value, self.message_type):
            raise InputError(f"{self.topic} takes a {self.message_type.__name__}, not {type(value).__name__}")
        if header is not None and getattr(value, "header", header) is not header:
            value = copy.copy(value)  # the node may keep its message, and return it for the next frame too
            value.header = header
        outgoing.value = value
        return outgoing

    def hand_over(self, outgoing: Outgoing) -> None:
        """Serves the subscribers on this runtime, which need not wait for the device."""
        if self._closed or not self._context.active:
            return
        outgoing.as_message = self._wants_messages()
        if outgoing.is_linked and self._writer is not None:
            outgoing.as_handle = self._packed(outgoing)
            self._writer.hand_over(outgoing.as_handle)

    def send(self, outgoing: Outgoing) -> None:
        """Serves everyone else."""
        status = self._context.status
        with self._lock:
            if outgoing.as_handle is not None and self._writer is not None and self._writer.other_process:
                start = time.perf_counter()
                self._writer.send(outgoing.as_handle)
                status.took("publish", start, time.perf_counter())
            if outgoing.as_message and not self._closed:
                start = time.perf_counter()
                message = self._message(outgoing)
                downloaded = time.perf_counter()
                self._publisher.publish(message)
                self.published += 1
                status.took("download", start, downloaded)
                status.took("publish", downloaded, time.perf_counter())

    def refresh(self) -> None:
        """Starts to offer handles, once the graph has shown which of the topic's publishers is this one."""
        context = self._context
        wanted = self._writer is None and self._conversion.shareable and context.handles
        if wanted and len(own := self._publishers_of_node_name() - self._others) == 1:
            where = address(
                context.node.context.get_domain_id(), self.topic, self.message_type.__name__, own.pop()
            )
            self._writer = Writer(where, context.engine, context.graph_changed)

    def close(self) -> None:
        self._closed = True
        if self._writer is not None:
            self._writer.close()  # first, for a `send` may be waiting for a reader
        with self._lock:
            self._writer = None
            self._context.node.destroy_publisher(self._publisher)

    def _is_linked(self) -> bool:
        writer = self._writer
        return writer is not None and bool(writer.other_process or writer.intra_process)

    def _wants_messages(self) -> bool:
        return self._latched or (not self._closed and self._publisher.get_subscription_count() > 0)

    def _publishers_of_node_name(self) -> set[tuple[int, ...]]:
        node = self._context.node
        name = (node.get_name(), node.get_namespace())
        publishers = node.get_publishers_info_by_topic(self._name)
        return {tuple(p.endpoint_gid) for p in publishers if (p.node_name, p.node_namespace) == name}

    def _packed(self, outgoing: Outgoing) -> Packed:
        parts = (outgoing.array, outgoing.details)
        if outgoing.array is None:  # the node may write to its message again
            value = self._conversion.to_device(self._context.engine.runtime, copy.deepcopy(outgoing.value))
            if (shared := self._conversion.pack(value)) is None:
                raise InputError(f"this {self.message_type.__name__} cannot be shared")
            parts = shared
        twin = (time.time_ns(), self.published + 1) if outgoing.as_message else (0, 0)
        header = outgoing.header or Header()
        stamp = header.stamp
        return Packed(*parts, (stamp.sec, stamp.nanosec, header.frame_id), twin)

    def _message(self, outgoing: Outgoing) -> Any:
        value = outgoing.value
        if isinstance(value, self.message_type):
            return value
        if value is None:
            value = self._conversion.unpack(outgoing.array, outgoing.details, outgoing.header)
        message = self._conversion.to_message(value)
        if outgoing.header is not None and hasattr(message, "header"):
            message.header = outgoing.header
        return message


def _is_among(array: DeviceArray, inputs: Sequence[Any]) -> bool:
    return array.lease in [value.lease for value in inputs if isinstance(value, DeviceArray)]
