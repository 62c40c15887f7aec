"""All that a flow, an input or an output may use of its node."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from rclpy.callback_groups import CallbackGroup
from rclpy.node import Node

from accel_ros.errors import AccelError
from accel_ros.ros.engine import Engine
from accel_ros.ros.status import Status


@dataclass
class Context:
    node: Node  # as rclpy knows it: for names, the graph and endpoints
    status: Status
    queue_size: int
    waits: bool  # whether `overload` is "wait"
    handles: bool
    callback_lock: threading.Lock  # held by `process`, and by each callback of the node's default group
    housekeeping: CallbackGroup  # for callbacks that may run during `process`
    graph_changed: Callable[..., None]  # asks for a refresh soon, from any thread
    fail: Callable[[Exception], None]  # raises an error from the executor's `spin`
    active: bool = False
    opened: Engine | None = None

    @property
    def engine(self) -> Engine:
        if self.opened is None:
            raise AccelError("the node has no runtime until it is configured")
        return self.opened
