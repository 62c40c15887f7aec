"""What a node is told from outside: by its container or runner, and by the parameters that all nodes have."""

import contextlib
import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from rclpy.parameter import Parameter

from accel_ros.ros.engine import Engine

# A component takes these from its container.
INHERITED = ("use_sim_time", "device", "strict", "deadline", "queue_size", "overload", "handles")


@dataclass(frozen=True)
class NodeOptions:
    """A node's own constructor takes no arguments, so these reach it through `given` and `current`."""

    engine: Engine | None = None
    arguments: dict[str, Any] = field(default_factory=dict)  # for rclpy's Node
    restored: dict[str, list[Parameter]] = field(default_factory=dict)  # by the node's full name


_options: ContextVar[NodeOptions | None] = ContextVar("node_options", default=None)


def current() -> NodeOptions:
    return _options.get() or NodeOptions()


@contextlib.contextmanager
def given(**changes: Any) -> Iterator[None]:
    """The nodes that are constructed within this get these options."""
    token = _options.set(replace(current(), **changes))
    try:
        yield
    finally:
        _options.reset(token)


class CommonParameters:
    """`declare` is the node's `parameter`."""

    def __init__(self, declare: Callable[..., Any]) -> None:
        def fixed(name: str, default: Any, description: str, **limits: Any) -> Any:
            return declare(name, default, description, fixed=True, **limits)

        self.device = fixed("device", "", "A device selector, such as auto, cpu or gpu")
        self.strict = fixed("strict", False, "Exit rather than use another device or compile")
        self.deadline = fixed("deadline", 20.0, "Seconds that a kernel may run; 0 for ever", bounds=(0, 1e6))
        self.trace = fixed("trace", "", "A file to write a Perfetto timeline to")
        self.queue_size = fixed("queue_size", 10, "Frames that may wait on each topic", bounds=(1, 100))
        self.overload = fixed(
            "overload",
            "newest",
            "Whether a node that falls behind takes the newest frame, or has every frame wait for its turn",
            choices=("newest", "wait"),
        )
        handles = fixed("handles", True, "Pass handles to and from accelerated nodes")
        # A handle would go round the access control of SROS 2.
        self.handles = handles and os.environ.get("ROS_SECURITY_ENABLE") != "true"
