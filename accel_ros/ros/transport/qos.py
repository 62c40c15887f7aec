"""Chooses QoS that connects, and lets the `qos_overrides` parameters overrule it."""

from collections.abc import Sequence
from typing import Any

from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, HistoryPolicy, LivelinessPolicy, QoSProfile, ReliabilityPolicy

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

    found = {}
    for policy, kind in _WORDS.items():
        words = [member.name.lower() for member in kind if member.name != "UNKNOWN"]
        if word := read(policy, "", choices=["", *words]):
            found[policy] = kind[word.upper()]
    if depth := read("depth", 0, bounds=(0, 1 << 30)):
        found["depth"] = depth
    for policy in _DURATIONS:
        if nanoseconds := read(policy, 0, bounds=(0, (1 << 63) - 1)):
            found[policy] = Duration(nanoseconds=nanoseconds)
    return found


def matching(publishers: Sequence[Any], latch: bool) -> dict[str, Any]:
    """The strongest policies that every publisher offers. Only with `latch` do old messages come."""
    offers = [publisher.qos_profile for publisher in publishers]
    reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
    latched = latch and offers and all(o.durability == DurabilityPolicy.TRANSIENT_LOCAL for o in offers)
    return {
        "reliability": ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
        "durability": DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
    }


def profile(depth: int, policies: dict[str, Any]) -> QoSProfile:
    return QoSProfile(**{"history": HistoryPolicy.KEEP_LAST, "depth": depth, **policies})


def is_latched(policies: dict[str, Any]) -> bool:
    return policies.get("durability") == DurabilityPolicy.TRANSIENT_LOCAL
