"""One published topic: handles for accelerated subscribers, and messages while an ordinary one listens."""

from __future__ import annotations

import copy
import sys
import threading
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from rclpy.event_handler import PublisherEventCallbacks
from std_msgs.msg import Header

from accel_ros.errors import InputError
from accel_ros.ros.conversion import conversion_for
from accel_ros.ros.transport import links, qos
from accel_ros.runtime import DeviceArray

if TYPE_CHECKING:
    from accel_ros.ros.node import AcceleratedNode


class Outgoing(NamedTuple):
    packed: Any  # for DDS
    parcel: links.Parcel | None  # for links


class Output:
    def __init__(self, node: AcceleratedNode, message_type: type, topic: str) -> None:
        self.topic = node.resolve_topic_name(topic)
        self._name = topic  # for rclpy, which would remap the resolved name again
        self._node, self._type, self._conversion = node, message_type, conversion_for(message_type)
        policies = qos.overrides(node, self.topic, "publisher")
        self._latched = qos.is_latched(policies)
        self._others = self._namesakes()
        self._publisher = node.create_publisher(
            message_type,
            topic,
            qos.profile(node.queue_size, policies),
            callback_group=node.housekeeping,
            event_callbacks=PublisherEventCallbacks(matched=node.graph_changed),
        )
        self._writer: links.Writer | None = None
        self._sending = threading.Lock()
        self.refresh()

    @property
    def listening(self) -> bool:
        """Whether anything that is published now would reach anyone."""
        return self._linked or self._wants_messages

    @property
    def exporting(self) -> bool:
        return bool(self._writer and self._writer.peers)

    @property
    def transport(self) -> str:
        kinds = {*(self._writer.transports() if self._writer else []), *["DDS"] * self._wants_messages}
        return ", ".join(sorted(kinds)) or "no subscriber"

    def buffer(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """Memory for a driver to fill and publish once, which subscribers read with no copy."""
        return self._node.engine.sharing.host_empty(shape, dtype)

    def publish(self, value: Any) -> None:
        """Publishes a message, or anything that `process` may return for this topic."""
        self.finish(self.begin(self.pack(value, None)))

    def pack(self, value: Any, header: Any) -> Any:
        """A message or a Parcel, which has `header` if the value has none. It does not refer to `value`."""
        own = getattr(value, "header", None)
        if own is not None and (header is None or own.frame_id or own.stamp.sec or own.stamp.nanosec):
            header = own
        if not isinstance(value, self._type):
            if packed := self._conversion.pack(value):
                return _parcel(*packed, header)
            value = self._conversion.to_message(value)
            if not isinstance(value, self._type):
                raise InputError(f"{self.topic} takes a {self._type.__name__}, not {type(value).__name__}")
        if header is not None and getattr(value, "header", header) is not header:
            value = copy.copy(value)  # the node may keep its message, and return it for the next frame too
            value.header = header
        return value

    def begin(self, packed: Any) -> Outgoing:
        """Serves the readers on this runtime, which need not wait for the device."""
        with self._sending:
            if not (self._writer and self._linked and self._node.active):
                return Outgoing(packed, None)
            parcel = self._private(packed)
            self._writer.hand_over(parcel)
            return Outgoing(packed, parcel)

    def finish(self, outgoing: Outgoing) -> None:
        """Serves everyone else."""
        status, packed = self._node.status, outgoing.packed
        with self._sending:
            if self._writer and self._writer.peers and outgoing.parcel:
                with status.phase("publish"):
                    self._writer.send(outgoing.parcel)
            if self._node.active and self._wants_messages:
                with status.phase("download"):
                    message = self._message(packed) if isinstance(packed, links.Parcel) else packed
                with status.phase("publish"):
                    self._publisher.publish(message)

    def refresh(self) -> None:
        """Starts to offer handles, once the graph has shown which of the topic's publishers is this one."""
        node = self._node
        wanted = self._writer is None and self._conversion.shareable and node.handles
        if wanted and len(own := self._namesakes() - self._others) == 1:
            where = links.address(node.context.get_domain_id(), self.topic, self._type.__name__, own.pop())
            self._writer = links.Writer(where, node.engine, node.graph_changed)

    def close(self) -> None:
        with self._sending:
            if self._writer is not None:
                self._writer.close()
                self._writer = None
            self._node.destroy_publisher(self._publisher)

    @property
    def _linked(self) -> bool:
        return bool(self._writer and (self._writer.peers or self._writer.neighbours))

    @property
    def _wants_messages(self) -> bool:
        return self._latched or self._publisher.get_subscription_count() > 0

    def _namesakes(self) -> set[tuple[int, ...]]:
        name = (self._node.get_name(), self._node.get_namespace())
        publishers = self._node.get_publishers_info_by_topic(self._name)
        return {tuple(p.endpoint_gid) for p in publishers if (p.node_name, p.node_namespace) == name}

    def _private(self, packed: Any) -> links.Parcel:
        """A parcel that nobody will write to while readers hold it."""
        if not isinstance(packed, links.Parcel):
            own = copy.deepcopy(packed)
            value = self._conversion.to_device(self._node.runtime, own)
            if (parts := self._conversion.pack(value)) is None:
                raise InputError(f"this {self._type.__name__} cannot be shared")
            return _parcel(*parts, own.header)
        # Two references are the parcel's and the argument's. With more, the node has kept the memory.
        if isinstance(packed.array, DeviceArray) and sys.getrefcount(packed.array.lease) > 2:
            return packed._replace(array=packed.array.copy())
        return packed

    def _message(self, parcel: links.Parcel) -> Any:
        header = parcel.header()
        message = self._conversion.to_message(self._conversion.unpack(parcel.array, parcel.details, header))
        message.header = header
        return message


def _parcel(array: Any, details: Any, header: Any) -> links.Parcel:
    header = header or Header()
    if isinstance(array, DeviceArray):
        array = DeviceArray(array.runtime, array.lease, array.shape, array.dtype)
    return links.Parcel(array, details, header.stamp.sec, header.stamp.nanosec, header.frame_id)
