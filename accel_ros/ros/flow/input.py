"""One subscribed topic: handles while every publisher offers them, and messages over DDS otherwise."""

import errno
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sensor_msgs.msg import CameraInfo

from accel_ros.ros.context import Context
from accel_ros.ros.conversion import conversion_for
from accel_ros.ros.flow.ledger import Ledger
from accel_ros.ros.transport import qos, route
from accel_ros.ros.transport.poller import EventFd, Poller
from accel_ros.ros.transport.protocol import LinkRequest, Packed, address, header_of
from accel_ros.ros.transport.route import MAX_TWINS, Overlap, Route, Twin
from accel_ros.ros.transport.subscription import Subscription
from accel_ros.ros.transport.writer import Link, connect

Gid = tuple[int, ...]
OUT_OF_DESCRIPTORS = (errno.EMFILE, errno.ENFILE)


class Topic(NamedTuple):
    message_type: type
    name: str  # as the node gave it, for rclpy would remap a resolved name again
    policies: dict[str, Any]  # those that do not follow the publishers


@dataclass(eq=False, slots=True)
class Frame:
    stamp: int  # nanoseconds
    frame_id: str
    header: Any
    value: Any
    on_device: bool  # or else `value` is still a message
    arrived: float = field(default_factory=time.monotonic)


class Input:
    """Only its flow's thread uses it, so it needs no locks."""

    def __init__(self, context: Context, topic: Topic, poller: Poller, graph_change: EventFd) -> None:
        self.topic = context.node.resolve_topic_name(topic.name)
        self.message_type = topic.message_type
        self.conversion = conversion_for(topic.message_type)
        self.is_latched = topic.message_type is CameraInfo  # its messages serve many frames
        self.ledger = Ledger(self.topic, context.status)
        self.transport = "idle"
        self.publishers = 0
        self.heard_at: float | None = None
        self.has_news = False
        self.is_behind = False  # whether a writer waits for room to send a newer frame than any that was read
        self.links: dict[Gid, Link] = {}
        self._context = context
        self._engine = context.engine
        self._name = topic.name
        self._fixed_policies = topic.policies
        self._poller = poller
        self._graph_change = graph_change
        self._frames: list[Frame] = []
        self._subscriptions: list[Subscription] = []  # two while the QoS changes, the older first
        self._seen: dict[tuple[int, int | None], int] = {}  # when each message's subscription was created
        self._closed_overlaps: deque[Overlap] = deque(maxlen=16)  # DDS may yet bring their twins
        self._twins_skipped = 0  # DDS lost them, but a link brought them
        self._departed: set[Gid] = set()  # DDS lists a killed publisher until its lease runs out
        self._failures: dict[Gid, list[str]] = {}
        self._connected: object = None  # the route that suffices
        self._connected_at = 0.0

    def read(self, limit: int) -> list[Frame]:
        """Up to `limit` of the frames that have arrived. `has_news` stays true if there may be more."""
        frames = self._frames
        has_more = True
        while has_more and len(frames) < limit:
            has_more = self._fetch()
        self._frames = frames[limit:]
        self.has_news = has_more or len(frames) > limit
        return frames[:limit]

    def refresh(self) -> None:
        """Follows the graph."""
        publishers = self._find_publishers()
        self.publishers = len(publishers)
        policies = qos.matching(list(publishers.values()))
        if self._context.waits:
            policies |= qos.keeping_all()
        policies |= self._fixed_policies
        offers, why_not = self._offers(publishers, policies)
        wanted = route.preferred([gid in offers for gid in publishers])
        if wanted == Route.HANDLES:
            self._link(offers)
            connected = all(link.ready for link in self.links.values()) and not self._messages_are_due()
        else:
            self._subscribe(policies)
            connected = self._subscriptions[-1].publishers >= len(publishers)
        self._close_old_route(wanted, connected)
        if self._subscriptions:
            self.transport = f"DDS ({self._subscriptions[-1].profile.reliability.name.lower()}{why_not})"
            self._subscriptions[0].ask_for_losses()
        else:
            self.transport = ", ".join(sorted({link.transport for link in self.links.values()}))
        self.has_news = True

    def close(self) -> None:
        """Stops listening. What has arrived can still be read."""
        self._unlink()
        self._unsubscribe(keep=0)
        self._seen.clear()
        self.transport = "idle"

    def _fetch(self) -> bool:
        """Takes at most one message, and then all handles, among which is that message's twin.

        Returns whether there was a message.
        """
        taken = self._take_message() if self._subscriptions else None
        for link in self.links.values():
            link.read()
        is_new = taken is not None and not self._is_repeat(*taken)
        self.is_behind = False
        for link in self.links.values():
            if link.overlap.leads:
                self._add_handles(link.overlap.frames)
                self.is_behind |= link.behind
        if taken is not None and is_new:
            self._add_message(taken[0])
        return taken is not None

    def _take_message(self) -> tuple[Any, dict[str, Any], Subscription] | None:
        for subscription in self._subscriptions:
            while True:
                try:
                    taken = subscription.take()
                    break
                except UnicodeError as error:
                    self.ledger.unreadable(f"its text is not UTF-8: {error}")
            if taken is not None:
                return *taken, subscription
        lost = self._subscriptions[0].new_losses()
        for newer in self._subscriptions[1:]:
            newer.new_losses()  # they are the same frames
        if lost and not self.is_latched:
            self.ledger.lose(lost - self._twins_skipped, f"DDS lost them on {self.topic}")
        self._twins_skipped = 0
        return None

    def _is_repeat(self, message: Any, info: dict[str, Any], subscription: Subscription) -> bool:
        """Whether an earlier subscription or a link has brought this message."""
        identity = (info["source_timestamp"], info["publication_sequence_number"])
        if self._seen.setdefault(identity, subscription.created) != subscription.created:
            return True
        if len(self._seen) > MAX_TWINS:
            del self._seen[next(iter(self._seen))]
        if not (self.links or self._closed_overlaps):
            return False
        twin = Twin(*identity, _fields(getattr(message, "header", None)))
        for overlap in (*(link.overlap for link in self.links.values()), *self._closed_overlaps):
            skipped = overlap.cancel(twin)
            if skipped is not None:
                self._twins_skipped += sum(each.sent > subscription.created for each in skipped)
                return True
        return False

    def _add_handles(self, handles: list[Packed]) -> None:
        if handles:
            self.heard_at = time.monotonic()
        for array, details, (sec, nanosec, frame_id), _ in handles:
            header = header_of(sec, nanosec, frame_id)
            try:
                value = self.conversion.unpack(array, details, header)
            except Exception as error:
                self.ledger.unreadable(f"a bad handle: {error}")
            else:
                self.ledger.received += 1
                self._frames.append(Frame(sec * 10**9 + nanosec, frame_id, header, value, on_device=True))
        handles.clear()

    def _add_message(self, message: Any) -> None:
        self.heard_at = time.monotonic()
        self.ledger.received += 1
        header = getattr(message, "header", None)
        sec, nanosec, frame_id = _fields(header)
        self._frames.append(Frame(sec * 10**9 + nanosec, frame_id, header, message, on_device=False))

    def _note_news(self) -> None:
        self.has_news = True

    def _messages_are_due(self) -> bool:
        return self.has_news and not all(link.overlap.leads for link in self.links.values())

    def _find_publishers(self) -> dict[Gid, Any]:
        for gid, link in list(self.links.items()):
            if link.ended:
                self._forget(gid)
                if link.failure:
                    self._failures.setdefault(gid, []).append(link.failure)
                    self._context.status.warn(f"cannot share memory on {self.topic}: {link.failure}")
                else:
                    self._departed.add(gid)
        found = self._context.node.get_publishers_info_by_topic(self._name)
        listed = {tuple(publisher.endpoint_gid): publisher for publisher in found}
        self._departed &= listed.keys()
        return {gid: publisher for gid, publisher in listed.items() if gid not in self._departed}

    def _offers(self, publishers: dict[Gid, Any], policies: dict[str, Any]) -> tuple[dict[Gid, Link], str]:
        """A link to each publisher, or else the reason why one has none. Only DDS replays old messages."""
        context = self._context
        if not (self.conversion.shareable and context.handles) or qos.is_latched(policies):
            return {}, ""
        offers = dict(self.links)
        domain = context.node.context.get_domain_id()
        for gid in publishers.keys() - offers.keys():
            failures = self._failures.get(gid, [])
            if len(failures) > 1:  # first of the device's memory, then of the host's
                return {}, f"; {failures[-1]}"
            device_uuid = "" if failures else self._engine.sharing.device_uuid
            request = LinkRequest(2 * context.queue_size + 2, context.waits, device_uuid)
            where = address(domain, self.topic, self.message_type.__name__, gid)
            try:
                offers[gid] = connect(where, self._engine, self.ledger, request)
            except PermissionError:
                return {}, "; a publisher is of another user"
            except OSError as error:
                if error.errno in OUT_OF_DESCRIPTORS:
                    raise
                return {}, "; a publisher is ordinary or on another host"
        return offers, ""

    def _link(self, offers: dict[Gid, Link]) -> None:
        for gid in offers.keys() - self.links.keys():
            link = self.links[gid] = offers[gid]
            link.overlap.leads = not self._subscriptions
            self._poller.watch(link.fd, self._note_news)
            link.start()

    def _subscribe(self, policies: dict[str, Any]) -> None:
        context = self._context
        profile = qos.profile(context.queue_size, policies)
        if not self._subscriptions or self._subscriptions[-1].profile != profile:
            subscription = Subscription(
                context.node, self.message_type, self._name, profile, self._graph_change
            )
            self._subscriptions.append(subscription)
            self._poller.watch(subscription.arrival.fd, self._note_news)

    def _close_old_route(self, wanted: Route, connected: bool) -> None:
        state = (wanted, len(self.links), self._subscriptions[-1:])
        if not connected or state != self._connected:
            self._connected = state if connected else None
            self._connected_at = time.monotonic()
        already_open = Route.NONE
        if self.links:
            already_open |= Route.HANDLES
        if self._subscriptions:
            already_open |= Route.MESSAGES
        connected_seconds = time.monotonic() - self._connected_at
        keep = route.to_keep_open(wanted, already_open, connected_seconds)
        if Route.HANDLES not in keep:
            self._unlink()
        if Route.MESSAGES not in keep:
            self._unsubscribe(keep=0)
        elif connected_seconds > route.OVERLAP_SECONDS or len(self._subscriptions) > 2:
            self._unsubscribe(keep=1)

    def _unlink(self) -> None:
        for gid, link in list(self.links.items()):
            link.close()
            link.read()
            self._forget(gid)

    def _forget(self, gid: Gid) -> None:
        """Drops a link that has ended. If it never took the lead, DDS brings its frames."""
        overlap = self.links.pop(gid).overlap
        if overlap.leads:
            self._add_handles(overlap.frames)
            if self._subscriptions:
                self._closed_overlaps.append(overlap)
        overlap.frames.clear()

    def _unsubscribe(self, keep: int) -> None:
        if len(self._subscriptions) <= keep:
            return
        self._subscriptions[0].ask_for_losses()
        for _ in range(MAX_TWINS):  # a flood must not keep the thread here
            if not self._fetch():
                break
        while len(self._subscriptions) > keep:
            self._subscriptions.pop(0).close()
        if not keep:
            self._closed_overlaps.clear()
            for link in self.links.values():
                link.overlap.leads = True


def _fields(header: Any) -> tuple[int, int, str]:
    if header is None:
        return 0, 0, ""
    stamp = header.stamp
    return stamp.sec, stamp.nanosec, header.frame_id
