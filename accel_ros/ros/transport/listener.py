"""A subscription for messages that are no frames, such as poses. It follows its publishers' reliability."""

from collections.abc import Callable
from typing import Any

from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.qos import DurabilityPolicy

from accel_ros.ros.transport import qos


class Listener:
    """Its callback never runs during `process`. The user's overrides come before `policies`."""

    def __init__(
        self, node: Any, message_type: type, topic: str, callback: Callable[[Any], None], **policies: Any
    ) -> None:
        self._node = node
        self._type = message_type
        self._topic = topic
        self._callback = callback
        self._fixed = policies | qos.overrides(node, node.resolve_topic_name(topic), "subscription")
        self._subscription: Any = None
        self._policies: dict[str, Any] = {}
        # A subscription must not be destroyed from one of its own events.
        self._guard_condition = node.create_guard_condition(self._refresh, node.housekeeping)
        self._refresh()

    def _refresh(self) -> None:
        node = self._node
        policies = qos.matching(node.get_publishers_info_by_topic(self._topic))
        policies["durability"] = DurabilityPolicy.VOLATILE  # an old pose must not act as a new one
        policies |= self._fixed
        if policies == self._policies:
            return
        if self._subscription is not None:
            node.destroy_subscription(self._subscription)
        events = SubscriptionEventCallbacks(matched=self._wake, incompatible_qos=self._wake)
        self._policies = policies
        profile = qos.profile(node.queue_size, policies)
        self._subscription = node.create_subscription(
            self._type, self._topic, self._callback, profile, event_callbacks=events
        )

    def _wake(self, _event: object) -> None:
        self._guard_condition.trigger()
