"""A DDS subscription that a flow's own thread polls.

rclpy's executor takes longer over a message than a small kernel does, and would hand it to a second thread.
So the executor never sees this subscription. The middleware counts its messages on an eventfd, through
rcl's listener callbacks, which rclpy does not wrap. The callback is the C library's `eventfd_write`, whose
arguments are the same (a word of ours, then a count), so no Python runs on the middleware's threads.
"""

import ctypes
import time
from typing import Any

from rclpy.impl.implementation_singleton import rclpy_implementation as _rclpy
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.type_support import check_is_valid_msg_type

from accel_ros.errors import AccelError
from accel_ros.ros.transport.poller import EventFd

_rcl = ctypes.CDLL(_rclpy.__file__)  # its symbols include those of the libraries that it links
_EVENTS = _rclpy.rcl_subscription_event_type_t


class Subscription:
    """`arrival` is signalled for each message, and `graph_change` when a publisher comes or goes."""

    def __init__(
        self, node: Node, message_type: type, topic: str, profile: QoSProfile, graph_change: EventFd
    ) -> None:
        self.profile = profile
        self.created = time.time_ns()
        self.arrival = EventFd()
        self._graph_change = graph_change  # kept open for as long as the middleware may write to it
        self._type = message_type
        check_is_valid_msg_type(message_type)
        with node.handle:
            self._handle = _rclpy.Subscription(node.handle, message_type, topic, profile.get_c_qos_profile())
        self._lost_event = self._event(_EVENTS.RCL_SUBSCRIPTION_MESSAGE_LOST)
        self._matched_event = self._event(_EVENTS.RCL_SUBSCRIPTION_MATCHED)
        self._incompatible_event = self._event(_EVENTS.RCL_SUBSCRIPTION_REQUESTED_INCOMPATIBLE_QOS)
        self._listen(self.arrival, graph_change)
        self._draining = False
        self._untaken = 0  # messages that were signalled, less those that were taken
        self._number: int | None = None
        self._matches = 0  # how many publishers had ever matched when `_number` was last trusted
        # Two lower bounds on the losses. The second is exact, but needs one publisher that numbers them.
        self._reported = self._skipped = self._counted = 0

    @property
    def publishers(self) -> int:
        return self._handle.get_publisher_count()

    def take(self) -> tuple[Any, dict[str, Any]] | None:
        """The oldest message, with its sequence number and time of sending."""
        if not self._draining:
            self._untaken += self.arrival.take()
            self._draining = True
        self._untaken -= 1
        taken = self._handle.take_message(self._type, False)
        if taken is None:
            self._draining = False
            self._untaken += 1
            if self._untaken > 0:  # newer messages pushed them out of the history
                self._reported += self._untaken
                self._untaken = 0
            return None
        number = taken[1]["publication_sequence_number"]
        if number is not None and number - 1 != self._number:
            self._count_skipped(number)
        self._number = number
        return taken

    def ask_for_losses(self) -> None:
        """Asks the middleware about the messages that never reached this process."""
        if self._lost_event is not None and (status := self._lost_event.take_event()):
            self._reported += status.total_count_change

    def new_losses(self) -> int:
        counted = self._counted
        self._counted = max(self._reported, self._skipped)
        return self._counted - counted

    def close(self) -> None:
        self._listen(None, None)
        for handle in (self._lost_event, self._matched_event, self._incompatible_event, self._handle):
            if handle is not None:
                handle.destroy_when_not_in_use()

    def _count_skipped(self, number: int) -> None:
        """Each publisher has numbers of its own, and a message does not say whose it is."""
        status = self._matched_event.take_event() if self._matched_event else None
        matches = self._matches
        self._matches = status.total_count if status and status.current_count == 1 else 0
        if matches and matches == self._matches and self._number is not None and number > self._number:
            self._skipped += number - self._number - 1
        else:
            self._reported = self._skipped = max(self._reported, self._skipped)

    def _event(self, kind: Any) -> Any:
        try:
            return _rclpy.EventHandle(self._handle, kind)
        except _rclpy.UnsupportedEventTypeError:
            return None

    def _listen(self, arrival: EventFd | None, graph_change: EventFd | None) -> None:
        for event in filter(None, (self._matched_event, self._incompatible_event)):
            _set_callback(_rcl.rcl_event_set_callback, event, graph_change)  # these only hasten a refresh
        if not _set_callback(_rcl.rcl_subscription_set_on_new_message_callback, self._handle, arrival):
            raise AccelError("this middleware has no listener callbacks; choose another RMW_IMPLEMENTATION")


def _set_callback(setter: Any, handle: Any, counter: EventFd | None) -> bool:
    """Returns whether the middleware took it."""
    if counter is None:
        return setter(ctypes.c_void_p(handle.pointer), None, None) == 0
    return setter(ctypes.c_void_p(handle.pointer), _rcl.eventfd_write, ctypes.c_void_p(counter.fd)) == 0
