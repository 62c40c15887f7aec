"""Keeps a node's flows and outputs in step with the ROS graph, and reports on them."""

import contextlib
import threading
import time
from collections.abc import Callable

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import InvalidHandle
from rclpy.node import Node

from accel_ros.ros.context import Context
from accel_ros.ros.flow.loop import Flow
from accel_ros.ros.flow.output import Output
from accel_ros.ros.options import CommonParameters
from accel_ros.ros.status import Status

REFRESH_SECONDS = 0.5  # a match wakes the node sooner. Each wake costs rclpy a millisecond.
REFRESHES_A_REPORT = 2


class Endpoints:
    """`on_tick` is called at each regular refresh."""

    def __init__(
        self,
        node: Node,
        status: Status,
        common: CommonParameters,
        callback_lock: threading.Lock,
        housekeeping: MutuallyExclusiveCallbackGroup,
        on_tick: Callable[[], None],
    ) -> None:
        self.flows: list[Flow] = []
        self.outputs: list[Output] = []
        self.context = Context(
            node=node,
            status=status,
            queue_size=common.queue_size,
            waits=common.overload == "wait",
            handles=common.handles,
            callback_lock=callback_lock,
            housekeeping=housekeeping,
            graph_changed=self.graph_changed,
            fail=self._fail,
        )
        self._on_tick = on_tick
        self._failure: Exception | None = None
        self._ticks = 0
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._guard_condition = node.create_guard_condition(self._refresh, housekeeping)
        node.create_timer(REFRESH_SECONDS, self._tick, housekeeping, Clock(clock_type=ClockType.STEADY_TIME))

    def graph_changed(self, _event: object = None) -> None:
        """Asks for a refresh soon. Any thread may call it."""
        with contextlib.suppress(InvalidHandle):
            self._guard_condition.trigger()

    def set_active(self, active: bool) -> None:
        self.context.active = active
        self.graph_changed()

    def close_flows(self, timeout: float) -> None:
        """Gives the frames that are being processed `timeout` seconds to finish."""
        for flow in self.flows:
            flow.close()
        give_up = time.monotonic() + timeout
        while self.flows:
            self.flows.pop().thread.join(max(0, give_up - time.monotonic()))

    def close_outputs(self) -> None:
        while self.outputs:
            self.outputs.pop().close()

    def _fail(self, error: Exception) -> None:
        self._failure = error
        self.graph_changed()

    def _refresh(self) -> None:
        if self._failure is not None:
            raise self._failure
        self.flows = [flow for flow in self.flows if not flow.closed]
        for output in self.outputs:
            with contextlib.suppress(OSError):  # out of descriptors; the next refresh tries again
                output.refresh()
        for flow in self.flows:
            flow.refresh()

    def _tick(self) -> None:
        self._refresh()
        self._on_tick()
        self._ticks += 1
        if self._ticks % REFRESHES_A_REPORT == 0:
            self._report()

    def _report(self) -> None:
        node = self.context.node
        inputs = [source for flow in self.flows for source in flow.inputs]
        topics = {f"in {source.topic}": source.transport for source in inputs}
        topics |= {f"out {output.topic}": output.transport for output in self.outputs}
        topics |= {f"frames {source.topic}": str(source.ledger) for source in inputs if not source.is_latched}
        report = DiagnosticArray(status=[self.context.status.report(node.get_fully_qualified_name(), topics)])
        report.header.stamp = node.get_clock().now().to_msg()
        self._diagnostics.publish(report)
