"""The base class of every accelerated node."""

from __future__ import annotations

import contextlib
import math
import os
import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import InvalidHandle, ParameterException
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.time_source import TimeSource
from sensor_msgs.msg import CameraInfo

from accel_ros.errors import AccelError, InputError, suggest
from accel_ros.ros.engine import Engine
from accel_ros.ros.flow.loop import Flow
from accel_ros.ros.flow.output import Output
from accel_ros.ros.parameters import Apply, Parameters
from accel_ros.ros.process import tuning
from accel_ros.ros.status import Status, forward_library_log
from accel_ros.runtime import Runtime

REFRESH_SECONDS = 0.5  # a match wakes the node sooner. Each wake costs rclpy a millisecond.
REFRESHES_A_REPORT, REFRESHES_A_SWEEP = 2, 10
TYPO_LIKENESS = 0.85  # a parameter file may serve many nodes, so a name less alike is taken for another's
_INHERITED = ("use_sim_time", "device", "strict", "deadline", "queue_size", "handles")  # from a container


@dataclass(frozen=True)
class Placement:
    """What a container or the runner tells a node, whose own constructor takes no arguments."""

    engine: Engine | None = None
    options: dict[str, Any] = field(default_factory=dict)  # for rclpy's Node
    restored: dict[str, list[Parameter]] = field(default_factory=dict)  # by the node's full name


placement: ContextVar[Placement | None] = ContextVar("placement", default=None)


class AcceleratedNode(Node):
    """An rclpy node with a runtime. It does device selection, transport and diagnostics for its subclass."""

    active = True
    aligns_inputs = True  # False saves a copy of each message on a CPU, if no kernel casts it to vectors

    def __init__(self, node_name: str, **options: Any) -> None:
        advice = tuning.apply()
        forward_library_log()
        placed = placement.get() or Placement()
        self.turn = threading.Lock()
        self._turns = _Turns(self.turn)
        self.housekeeping = MutuallyExclusiveCallbackGroup()
        try:
            super().__init__(node_name, **(options | placed.options))
        except ParameterException as error:  # rclpy declares `use_sim_time` itself
            raise InputError(str(error)) from None
        restored = placed.restored.get(self.get_fully_qualified_name(), [])
        self._parameter_overrides.update({parameter.name: parameter for parameter in restored})
        self.status = Status(self.get_logger())
        self.guests: list[AcceleratedNode] = []  # a container's nodes
        self._flows: list[Flow] = []
        self._outputs: list[Output] = []
        self._engine: Engine | None = None  # early: Kilted also destroys a node whose constructor raised
        self._failure: AccelError | None = None
        self._settings = Parameters(self)
        self._declare_common(placed.engine)
        if advice:
            self.get_logger().warning(advice)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._ticks = 0
        self._check_spelling = not placed.options  # a container checks its guests'
        self._alarm = self.create_guard_condition(self._refresh, self.housekeeping)
        self.create_timer(
            REFRESH_SECONDS, self._tick, self.housekeeping, Clock(clock_type=ClockType.STEADY_TIME)
        )
        if self.active:
            self._open()

    @property
    def runtime(self) -> Runtime:
        return self.engine.runtime

    def accelerate(
        self,
        input_types: type | Sequence[type],
        input_topics: str | Sequence[str],
        output_types: type | Sequence[type],
        output_topics: str | Output | Sequence[str | Output],
        process: Callable[..., Any],
        *,
        lazy: bool = False,
        slop: float = 0.0,
        on_reset: Callable[[], None] | None = None,
    ) -> Flow:
        """Calls `process` with a value for each input, and publishes what it returns for each output.

        Inputs pair when their stamps are within `slop` seconds. A `lazy` flow subscribes only while an
        output has a listener. `on_reset` is called before the first frame after time has jumped back.
        """
        inputs = _listed(input_types, input_topics)
        if not inputs or not 0 <= slop < math.inf:
            raise InputError("accelerate needs an input, and a slop of 0 or more seconds")
        camera = next((topic for kind, topic in inputs if kind is not CameraInfo), None)
        for position, (kind, topic) in enumerate(inputs):
            if kind is not CameraInfo:
                camera = topic
            elif topic == "camera_info" and camera is not None:
                inputs[position] = (kind, self.sibling(camera))
        outputs = [
            topic if isinstance(topic, Output) else self.output(kind, topic)
            for kind, topic in _listed(output_types, output_topics)
        ]
        self._flows.append(Flow(self, inputs, outputs, process, lazy, slop, on_reset))
        self.graph_changed()  # subscribes once the node spins, by when the subclass is ready
        return self._flows[-1]

    def output(self, message_type: type, topic: str) -> Output:
        """A publisher that gives accelerated subscribers handles."""
        self._outputs.append(Output(self, message_type, topic))
        return self._outputs[-1]

    def sibling(self, image_topic: str, name: str = "camera_info") -> str:
        """The topic `name` beside the resolved `image_topic`, unless the user has remapped `name`."""
        if self.resolve_topic_name(name) != self.resolve_topic_name(name, only_expand=True):
            return name
        return f"{self.resolve_topic_name(image_topic).rpartition('/')[0]}/{name}"

    def parameter(
        self,
        name: str,
        default: Any,
        description: str,
        *,
        choices: Sequence[Any] = (),
        bounds: tuple[float, float] | None = None,
        fixed: bool = False,
    ) -> Any:
        """Declares a parameter of its default's type, or of any type if that is None. Returns its value."""
        return self._settings.declare(name, default, description, choices, bounds, fixed)

    def on_parameters(self, apply: Apply, *names: str) -> None:
        """Calls `apply` with these parameters by name, now and at each change. An InputError refuses one."""
        self._settings.follow(apply, names)

    def destroy_node(self) -> None:
        flows = list(self._flows)
        for guest in self.guests:
            guest.destroy_node()
        for flow in flows:
            flow.close()
        for flow in flows:
            flow.thread.join(timeout=5)
        self._close()
        super().destroy_node()

    # The rest is for this package alone.

    @property
    def default_callback_group(self) -> MutuallyExclusiveCallbackGroup:
        return self._turns

    def create_subscription(self, msg_type: Any, topic: str, callback: Any, *more: Any, **named: Any) -> Any:
        # If /clock took turns with `process`, one slow node would hold up its container's executor.
        if isinstance(getattr(callback, "__self__", None), TimeSource):
            named["callback_group"] = self.housekeeping
        return super().create_subscription(msg_type, topic, callback, *more, **named)

    @property
    def has_engine(self) -> bool:
        return self._engine is not None

    @property
    def engine(self) -> Engine:
        if self._engine is None:
            raise AccelError("the node has no runtime until it is configured")
        return self._engine

    @property
    def owns_engine(self) -> bool:
        return self._shared is None

    def host(self, node_class: Any, rules: Sequence[str], parameters: Sequence[Parameter]) -> None:
        """Makes a guest on this node's runtime. The process's remappings and parameters are not for it."""
        options = {
            "cli_args": ["--ros-args", *(word for rule in rules for word in ("-r", rule))],
            "parameter_overrides": [*map(self.get_parameter, _INHERITED), *parameters],
            "use_global_arguments": False,
        }
        shared = self.engine if all(parameter.name != "device" for parameter in parameters) else None
        token = placement.set(replace(placement.get() or Placement(), engine=shared, options=options))
        try:
            self.guests.append(node_class())
        finally:
            placement.reset(token)

    def unused_parameters(self, likeness: float = 0.0) -> dict[str, str]:
        """A warning for each parameter that was given and not declared, if it is that like a declared one."""
        declared = list(self.get_parameters_by_prefix(""))
        return {
            name: f'the parameter "{name}" is unknown, and has no effect{suggest(name, declared)}'
            for name in self._parameter_overrides
            if name not in declared and not name.startswith("qos_overrides.")
            if get_close_matches(name, declared, 1, likeness)
        }

    def graph_changed(self, _event: object = None) -> None:
        """Asks for a refresh soon. Any thread may call it."""
        with contextlib.suppress(InvalidHandle):
            self._alarm.trigger()

    def fail(self, error: AccelError) -> None:
        """Raises `error` from the executor's `spin`."""
        self._failure = error
        self.graph_changed()

    def _declare_common(self, shared: Engine | None) -> None:
        self._engine_options = (
            self.parameter("device", "", "A device selector, such as auto, cpu or gpu", fixed=True),
            self.parameter("strict", False, "Exit rather than use another device or compile", fixed=True),
            self.parameter(
                "deadline", 20.0, "Seconds that a kernel may run; 0 for ever", bounds=(0, 1e6), fixed=True
            ),
            self.parameter("trace", "", "A file to write a Perfetto timeline to", fixed=True),
        )
        self._shared = shared if shared and shared.runtime.strict == self._engine_options[1] else None
        self.queue_size = self.parameter(
            "queue_size", 10, "Frames that may wait on each topic", bounds=(1, 100), fixed=True
        )
        handles = self.parameter("handles", True, "Pass handles to and from accelerated nodes", fixed=True)
        # A handle would go round the access control of SROS 2.
        self.handles = handles and os.environ.get("ROS_SECURITY_ENABLE") != "true"

    def _open(self) -> None:
        self._engine = engine = self._shared or Engine(*self._engine_options)
        self.status.trace = engine.trace
        self.status.values["device"] = str(engine.runtime.device)
        self.get_logger().info(f"running on {engine.runtime.device}")
        if engine.fallback:
            self.status.warn(f"fell back to {engine.runtime.device}: {engine.fallback}", math.inf)

    def _close(self) -> None:
        while self._flows:
            self._flows.pop().close()
        while self._outputs:
            self._outputs.pop().close()
        if self._engine is not None and self.owns_engine:
            self._engine.close()
        self._engine = self.status.trace = None

    def _refresh(self) -> None:
        if self._failure is not None:
            raise self._failure
        self._flows = [flow for flow in self._flows if not flow.closed]
        for output in self._outputs:
            output.refresh()
        for flow in self._flows:
            flow.refresh()

    def _tick(self) -> None:
        self._refresh()
        self._ticks += 1
        if self._check_spelling and self.active:  # by now the subclass has declared its parameters
            self._check_spelling = False
            for warning in self.unused_parameters(TYPO_LIKENESS).values():
                self.get_logger().warning(warning)
        if self._ticks % REFRESHES_A_REPORT == 0:
            links = {f"in {source.topic}": source.transport for flow in self._flows for source in flow.inputs}
            links |= {f"out {output.topic}": output.transport for output in self._outputs}
            report = DiagnosticArray(status=[self.status.report(self.get_fully_qualified_name(), links)])
            report.header.stamp = self.get_clock().now().to_msg()
            self._diagnostics.publish(report)
        if self._ticks % REFRESHES_A_SWEEP == 0:
            tuning.sweep()


class _Turns(MutuallyExclusiveCallbackGroup):
    """The default group. Its callbacks take turns with `process`, so that a subclass needs no locks."""

    def __init__(self, turn: threading.Lock) -> None:
        super().__init__()
        self._turn = turn

    def beginning_execution(self, entity: Any) -> bool:
        return super().beginning_execution(entity) and self._turn.acquire()

    def ending_execution(self, entity: Any) -> None:
        self._turn.release()
        super().ending_execution(entity)


def _listed(types: Any, topics: Any) -> list[tuple[type, Any]]:
    topics = [topics] if isinstance(topics, str | Output) else list(topics)
    types = [types] * len(topics) if isinstance(types, type) else list(types)
    if len(types) != len(topics):
        raise InputError(f"accelerate got {len(types)} message types for {len(topics)} topics")
    return list(zip(types, topics, strict=True))
