"""Chooses QoS that connects, and lets the `qos_overrides` parameters overrule it."""

from collections.abc import Sequence
from typing import Any

from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, HistoryPolicy, LivelinessPolicy, QoSProfile, ReliabilityPolicy

from accel_ros.errors import InputError
from accel_ros.ros.process.profile import MAX_HISTORY, limits_history

_WORDS = {
    "reliability": ReliabilityPolicy,
    "durability": DurabilityPolicy,
    "history": HistoryPolicy,
    "liveliness": LivelinessPolicy,
}
_DURATIONS = ("deadline", "lifespan", "liveliness_lease_duration")


def overrides(node: Any, topic: str, role: str) -> dict[str, Any]:
    """The policies that the user set for a "publisher" or "subscription" of a resolved topic.

    rclpy's own overriding fixes every policy at the first subscription, but ours follow the publishers.
    """

    def read(policy: str, default: Any, **rules: Any) -> Any:
        description = f"The {role}'s {policy}; the node chooses if this is empty or 0"
        return node.parameter(
            f"qos_overrides.{topic}.{role}.{policy}", default, description, fixed=True, **rules
        )

    found: dict[str, Any] = {}
    for policy, kind in _WORDS.items():
        words = [member.name.lower() for member in kind if member.name != "UNKNOWN"]
        if word := read(policy, "", choices=["", *words]):
            found[policy] = kind[word.upper()]
    if depth := read("depth", 0, bounds=(0, 1 << 30)):
        found = {"history": HistoryPolicy.KEEP_LAST, "depth": depth} | found
    for policy in _DURATIONS:
        if nanoseconds := read(policy, 0, bounds=(0, (1 << 63) - 1)):
            found[policy] = Duration(nanoseconds=nanoseconds)
    return found


def matching(publishers: Sequence[Any]) -> dict[str, Any]:
    """The strongest policies that every publisher offers."""
    offers = [publisher.qos_profile for publisher in publishers]
    policies = {"reliability": ReliabilityPolicy.RELIABLE, "durability": DurabilityPolicy.VOLATILE}
    if any(offer.reliability != ReliabilityPolicy.RELIABLE for offer in offers):
        policies["reliability"] = ReliabilityPolicy.BEST_EFFORT
    if offers and all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers):
        policies["durability"] = DurabilityPolicy.TRANSIENT_LOCAL
    return policies


def given(qos: QoSProfile | int | None) -> dict[str, Any]:
    """The policies that a node's author fixed: all of a profile's, or only a depth."""
    if qos is None:
        return {}
    if isinstance(qos, QoSProfile):
        return {policy: getattr(qos, policy) for policy in (*_WORDS, "depth", *_DURATIONS)}
    if isinstance(qos, int) and qos > 0:
        return {"history": HistoryPolicy.KEEP_LAST, "depth": qos}
    raise InputError(f"qos must be a QoSProfile, a depth of 1 or more, or None, not {qos!r}")


def keeping_all() -> dict[str, Any]:
    """A history that makes a reliable publisher wait, if the middleware would keep that within bounds."""
    if limits_history():
        return {"history": HistoryPolicy.KEEP_ALL}
    return {"depth": MAX_HISTORY}


def profile(depth: int, policies: dict[str, Any]) -> QoSProfile:
    return QoSProfile(**{"history": HistoryPolicy.KEEP_LAST, "depth": depth, **policies})


def is_latched(policies: dict[str, Any]) -> bool:
    return policies.get("durability") == DurabilityPolicy.TRANSIENT_LOCAL
