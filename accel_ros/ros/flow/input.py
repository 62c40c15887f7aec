"""One subscribed topic: handles while every publisher offers them, and messages over DDS otherwise."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rclpy.event_handler import SubscriptionEventCallbacks

from accel_ros.ros.conversion import conversion_for
from accel_ros.ros.flow.backlog import Frame
from accel_ros.ros.transport import links, qos
from accel_ros.ros.transport.poller import Waiter

if TYPE_CHECKING:
    from accel_ros.ros.node import AcceleratedNode

OVERLAP_SECONDS = 0.4  # both transports run this long at a switch, so that no frame falls between them
Gid = tuple[int, ...]


class Input:
    """`refresh` follows the graph, on the executor's thread. Frames go to `deliver` from any thread."""

    def __init__(
        self,
        node: AcceleratedNode,
        message_type: type,
        topic: str,
        latch: bool,
        deliver: Callable[[Frame], None],
        waiter: Waiter,
    ) -> None:
        self.topic = node.resolve_topic_name(topic)
        self.conversion = conversion_for(message_type)
        self.waiter = waiter
        self.publishers = 0
        self.heard_at: float | None = None
        self._name = topic  # for rclpy, which would remap the resolved name again
        self._node, self._type, self._latch, self._deliver = node, message_type, latch, deliver
        self._overrides = qos.overrides(node, self.topic, "subscription")
        self._subscription: Any = None
        self._policies: dict[str, Any] = {}
        self._sequence: int | None = None
        self._readers: dict[Gid, links.Reader | links.Neighbour] = {}
        self._departed: set[Gid] = set()  # DDS lists a killed publisher until its lease runs out
        self._failures: dict[Gid, list[str]] = {}
        self._why_messages = ""
        self._settled: tuple[str, float] = ("", 0.0)  # the transport that suffices, and since when
        self._overlap = _Overlap()

    @property
    def transport(self) -> str:
        if self._subscription is None:
            return ", ".join(sorted({reader.transport for reader in self._readers.values()})) or "idle"
        return f"DDS ({self._policies['reliability'].name.lower()}{self._why_messages})"

    def refresh(self) -> None:
        publishers = self._publishers()
        self.publishers = len(publishers)
        if self._link(list(publishers)):
            route = "link" if all(reader.ready for reader in self._readers.values()) else ""
        else:
            route = "dds"
            self._subscribe(qos.matching(list(publishers.values()), self._latch) | self._overrides)
        if route != self._settled[0]:
            self._settled = (route, time.monotonic())
        elif route and time.monotonic() - self._settled[1] > OVERLAP_SECONDS:
            (self._unsubscribe if route == "link" else self._unlink)()
        self._overlap.follow(bool(self._readers and self._subscription))

    def close(self) -> None:
        self._unsubscribe()
        self._unlink()

    def _publishers(self) -> dict[Gid, Any]:
        for gid, reader in list(self._readers.items()):
            if reader.ended:
                del self._readers[gid]
                if reader.failure:
                    self._failures.setdefault(gid, []).append(reader.failure)
                    self._node.status.warn(f"cannot share memory on {self.topic}: {reader.failure}")
                else:
                    self._departed.add(gid)
        listed = {tuple(p.endpoint_gid): p for p in self._node.get_publishers_info_by_topic(self._name)}
        self._departed &= listed.keys()
        return {gid: publisher for gid, publisher in listed.items() if gid not in self._departed}

    def _link(self, gids: list[Gid]) -> bool:
        """Connects to all or to none: DDS brings everyone's messages, and does not say whose they are."""
        node, self._why_messages = self._node, ""
        if not (gids and self.conversion.shareable and node.handles) or qos.is_latched(self._overrides):
            return False
        fresh = {}
        for gid in set(gids) - self._readers.keys():
            failures = self._failures.get(gid, [])
            if len(failures) > 1:  # first of the device's memory, then of the host's
                self._why_messages = f"; {failures[-1]}"
                return False
            where = links.address(node.context.get_domain_id(), self.topic, self._type.__name__, gid)
            reach = "" if failures else node.engine.sharing.reach
            try:
                fresh[gid] = links.connect(where, node.engine, self, 2 * node.queue_size + 2, reach)
            except OSError as error:
                other = (
                    "of another user" if isinstance(error, PermissionError) else "ordinary or on another host"
                )
                self._why_messages = f"; a publisher is {other}"
                return False
        self._readers |= fresh
        self._overlap.follow(self._subscription is not None)
        for reader in fresh.values():
            reader.start()
        return True

    def _unlink(self) -> None:
        while self._readers:
            self._readers.popitem()[1].close()

    def _subscribe(self, policies: dict[str, Any]) -> None:
        if self._subscription is None or policies != self._policies:
            self._unsubscribe()
            self._overlap.follow(bool(self._readers))
            node, self._policies = self._node, policies
            events = SubscriptionEventCallbacks(
                matched=node.graph_changed, incompatible_qos=node.graph_changed
            )
            self._subscription = node.create_subscription(
                self._type,
                self._name,
                self._take,
                qos.profile(node.queue_size, policies),
                callback_group=node.housekeeping,
                event_callbacks=events,
            )

    def _unsubscribe(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
            self._subscription = self._sequence = None

    def _take(self, message: Any, info: dict[str, Any]) -> None:
        last, self._sequence = self._sequence, info["publication_sequence_number"]
        if self.publishers != 1:  # each has numbers of its own
            self._sequence = None
        elif last and self._sequence and not self._latch and not self._readers:
            self._node.status.drop(self._sequence - last - 1, f"DDS lost them on {self.topic}")
        self._arrive("dds", getattr(message, "header", None), message, converted=False)

    def receive(self, parcel: links.Parcel) -> None:
        header = parcel.header()
        self._arrive(
            "link", header, self.conversion.unpack(parcel.array, parcel.details, header), converted=True
        )

    def missed(self, frames: int) -> None:
        self._node.status.drop(frames, f"this node held too many of those on {self.topic}")

    def reject(self, why: str) -> None:
        self._node.status.reject(f"rejected a frame on {self.topic}: {why}")

    def _arrive(self, route: str, header: Any, value: Any, converted: bool) -> None:
        self.heard_at = time.monotonic()
        stamp = header.stamp.sec * 10**9 + header.stamp.nanosec if header else 0
        if not self._overlap.is_repeat(route, (stamp, header and header.frame_id)):
            self._deliver(Frame(stamp, header, value, converted))


class _Overlap:
    """While both transports run, each frame that one of them brings cancels its twin on the other."""

    def __init__(self) -> None:
        self._unmatched: list[tuple[str, object]] = []
        self._running = False
        self._ran_at = 0.0
        self._lock = threading.Lock()

    def follow(self, running: bool) -> None:
        with self._lock:
            if running or self._running:
                self._ran_at = time.monotonic()
            elif time.monotonic() - self._ran_at > 4 * OVERLAP_SECONDS:  # the slower twins have all come
                self._unmatched.clear()
            self._running = running

    def is_repeat(self, route: str, identity: object) -> bool:
        with self._lock:
            twin = ("dds" if route == "link" else "link", identity)
            if twin in self._unmatched:
                self._unmatched.remove(twin)
                return True
            if self._running:
                self._unmatched.append((route, identity))
            return False
