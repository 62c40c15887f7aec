"""Runs a node inside a test: messages go in, and what it publishes comes back.

with Harness(Invert) as node:
    result = node.send(image_message(pixels, "rgb8"))
np.testing.assert_array_equal(image_pixels(result), ~pixels)
"""

import contextlib
import os
import time
from collections.abc import Callable, Mapping
from typing import Any
from unittest import mock

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image

from accel_ros.errors import AccelError, InputError
from accel_ros.formats import messages
from accel_ros.ros import AcceleratedLifecycleNode, AcceleratedNode, HostImage, options
from accel_ros.ros.conversion import conversion_for
from accel_ros.ros.flow.loop import Flow
from accel_ros.ros.transport import qos

__all__ = ["Harness", "image_message", "image_pixels"]

_OFFER = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)  # it suits any subscription


def image_message(pixels: np.ndarray, encoding: str) -> Image:
    """An Image of rows x columns (x channels) of pixels, with an empty header."""
    message = conversion_for(Image).to_message(HostImage(pixels, encoding))
    message.data = bytes(message.data)
    return message


def image_pixels(message: Image) -> np.ndarray:
    return messages.pixels(message)


class Harness:
    """A running node, which no other process can see. A lifecycle node is configured and activated.

    `make_node` takes no arguments, as for `run`. `timeout` is in seconds, for each `send`.
    """

    def __init__(
        self,
        make_node: Callable[[], AcceleratedNode],
        parameters: Mapping[str, Any] | None = None,
        timeout: float = 60.0,
    ) -> None:
        self.timeout = timeout
        self._errors: list[Exception] = []
        self._ends: dict[Flow, tuple[list[Any], list[list[Any]]]] = {}
        with contextlib.ExitStack() as opened:
            context = rclpy.Context()
            with mock.patch.dict(os.environ, ROS_AUTOMATIC_DISCOVERY_RANGE="OFF", ROS_LOCALHOST_ONLY=""):
                rclpy.init(args=[], context=context)
            opened.callback(context.try_shutdown)
            self._peer = rclpy.create_node("harness", context=context)
            opened.callback(self._peer.destroy_node)
            overrides = [Parameter(name, value=value) for name, value in (parameters or {}).items()]
            with options.given(arguments={"context": context, "parameter_overrides": overrides}):
                self.node = make_node()
            opened.callback(self.node.destroy_node)
            if isinstance(self.node, AcceleratedLifecycleNode):
                self.node.trigger_configure()
                if self.node.engine is None:
                    raise AccelError("the node failed to configure; its log says why")
                self.node.trigger_activate()
            self._executor = opened.enter_context(SingleThreadedExecutor(context=context))
            for member in (self._peer, *self.node.members):
                self._executor.add_node(member)
            self._opened = opened.pop_all()

    def send(self, *inputs: Any) -> Any:
        """Publishes a message on each input of the node's first `accelerate` that takes their types.

        Returns the output's message, or None if there was none; with several outputs, a tuple of those.
        An exception in `process` is raised here, where the running node would only report it.
        """
        flow = self._flow_for(inputs)
        publishers, received = self._ends.get(flow) or self._connect(flow)
        processed = flow.processed
        published = [output.published for output in flow.outputs]
        for publisher, message in zip(publishers, inputs, strict=True):
            publisher.publish(message)
        self._spin(lambda: self._errors or flow.processed > processed, "process the messages; do they pair?")
        if self._errors:
            raise self._errors.pop()
        results = []
        for output, before, arrived in zip(flow.outputs, published, received, strict=True):
            self._spin(lambda o=output, b=before, a=arrived: len(a) >= o.published - b, "publish")
            results.append(arrived[-1] if output.published > before else None)
            arrived.clear()
        return results[0] if len(results) == 1 else tuple(results)

    def close(self) -> None:
        self._opened.close()

    def __enter__(self) -> "Harness":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _flow_for(self, inputs: tuple[Any, ...]) -> Flow:
        given = [type(message) for message in inputs]
        flows = {flow: [source.message_type for source in flow.inputs] for flow in self.node.running_flows}
        for flow, types in flows.items():
            if types == given:
                return flow
        taken = " or ".join(", ".join(kind.__name__ for kind in types) for types in flows.values())
        raise InputError(f"the node takes {taken or 'nothing'}, not {', '.join(k.__name__ for k in given)}")

    def _connect(self, flow: Flow) -> tuple[list[Any], list[list[Any]]]:
        peer = self._peer
        flow.on_reject = self._errors.append
        publishers = [peer.create_publisher(each.message_type, each.topic, _OFFER) for each in flow.inputs]
        received: list[list[Any]] = [[] for _ in flow.outputs]
        for output, arrived in zip(flow.outputs, received, strict=True):
            profile = qos.profile(10, qos.matching(peer.get_publishers_info_by_topic(output.topic)))
            peer.create_subscription(output.message_type, output.topic, arrived.append, profile)
        self._spin(lambda: all(publisher.get_subscription_count() for publisher in publishers), "subscribe")
        self._ends[flow] = publishers, received
        return publishers, received

    def _spin(self, is_done: Callable[..., object], what: str) -> None:
        give_up = time.monotonic() + self.timeout
        while not is_done():
            if time.monotonic() > give_up:
                raise AccelError(f"within {self.timeout:g} s, the node did not {what}")
            self._executor.spin_once(timeout_sec=0.005)
