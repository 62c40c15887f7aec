"""The base class of every accelerated node."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from typing import Any, TypeAlias

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.exceptions import ParameterException
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile
from rclpy.time_source import TimeSource
from sensor_msgs.msg import CameraInfo

from accel_ros.errors import InputError, suggest
from accel_ros.ros.endpoints import Endpoints
from accel_ros.ros.engine import Engine
from accel_ros.ros.flow.input import Topic
from accel_ros.ros.flow.loop import Flow, Task
from accel_ros.ros.flow.output import Output
from accel_ros.ros.options import INHERITED, CommonParameters, current, given
from accel_ros.ros.parameters import Apply, Parameters
from accel_ros.ros.status import Status, forward_library_log
from accel_ros.ros.transport import qos as policies
from accel_ros.runtime import Runtime

TYPO_LIKENESS = 0.85  # a parameter file may serve many nodes, so a name less alike is taken for another's
Qos: TypeAlias = QoSProfile | int | None


class AcceleratedNode(Node):
    """An rclpy node with a runtime. It does device selection, transport and diagnostics for its subclass."""

    _starts_active = True
    aligns_inputs = True  # False saves a copy of each message on a CPU, if no kernel casts it to vectors

    def __init__(self, node_name: str, **options: Any) -> None:
        forward_library_log()
        node_options = current()
        callback_lock = threading.Lock()
        self._locked_group = _LockedGroup(callback_lock)
        self.housekeeping = MutuallyExclusiveCallbackGroup()
        try:
            super().__init__(node_name, **(options | node_options.arguments))
        except ParameterException as error:  # rclpy declares `use_sim_time` itself
            raise InputError(str(error)) from None
        restored = node_options.restored.get(self.get_fully_qualified_name(), [])
        self._parameter_overrides.update({parameter.name: parameter for parameter in restored})
        self.status = Status(self.get_logger())
        self._components: list[AcceleratedNode] = []  # a container's nodes
        self._settings = Parameters(self)
        self._common = CommonParameters(self.parameter)
        self.queue_size = self._common.queue_size
        self._shared = None  # a container's engine
        if node_options.engine is not None and node_options.engine.runtime.strict == self._common.strict:
            self._shared = node_options.engine
        self._spelling_checked = bool(node_options.arguments)  # a container checks its components'
        self._endpoints = Endpoints(
            self, self.status, self._common, callback_lock, self.housekeeping, self._check_spelling
        )
        if self._starts_active:
            self._open()
            self._endpoints.set_active(True)

    @property
    def runtime(self) -> Runtime:
        return self._endpoints.context.engine.runtime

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
        qos: Qos | Sequence[Qos] = None,
    ) -> Flow:
        """Calls `process` with a value for each input, and publishes what it returns for each output.

        Inputs pair when their stamps are within `slop` seconds. A `lazy` flow subscribes only while an
        output has a listener. `on_reset` is called before the first frame after time has jumped back.
        An input's QoS follows its publishers, unless `qos` gives a profile or a depth, for all or for each.
        """
        inputs = _listed(input_types, input_topics)
        if not inputs or not 0 <= slop < math.inf:
            raise InputError("accelerate needs an input, and a slop of 0 or more seconds")
        profiles = list(qos) if isinstance(qos, Sequence) else [qos] * len(inputs)
        if len(profiles) != len(inputs):
            raise InputError(f"accelerate got {len(profiles)} QoS profiles for {len(inputs)} inputs")
        topics = []
        camera = next((topic for kind, topic in inputs if kind is not CameraInfo), None)
        for (kind, topic), profile in zip(inputs, profiles, strict=True):
            if kind is not CameraInfo:
                camera = topic
            elif topic == "camera_info" and camera is not None:
                topic = self.sibling(camera)
            topics.append(Topic(kind, topic, self._policies(topic, "subscription", profile)))
        outputs = [
            topic if isinstance(topic, Output) else self.output(kind, topic)
            for kind, topic in _listed(output_types, output_topics)
        ]
        task = Task(process, on_reset, lazy, slop, self.aligns_inputs)
        flow = Flow(self._endpoints.context, topics, outputs, task)
        self._endpoints.flows.append(flow)
        self._endpoints.graph_changed()  # subscribes once the node spins, by when the subclass is ready
        return flow

    def output(self, message_type: type, topic: str, qos: Qos = None) -> Output:
        """A publisher that gives accelerated subscribers handles. By default it is reliable and volatile."""
        fixed = self._policies(topic, "publisher", qos)
        output = Output(self._endpoints.context, message_type, topic, fixed)
        self._endpoints.outputs.append(output)
        return output

    def sibling(self, image_topic: str, name: str = "camera_info") -> str:
        """The topic `name` beside the resolved `image_topic`, unless the user has remapped `name`."""
        if self.is_remapped(name):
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
        any_type: bool = False,
    ) -> Any:
        """Declares a parameter and returns its value.

        It has its default's type, unless that is None or `any_type` is set. A `fixed` one cannot change.
        """
        return self._settings.declare(name, default, description, choices, bounds, fixed, any_type)

    def on_parameters(self, apply: Apply, *names: str) -> None:
        """Calls `apply` with these parameters by name, now and at each change. An InputError refuses one."""
        self._settings.follow(apply, names)

    def destroy_node(self) -> None:
        if hasattr(self, "_endpoints"):  # Kilted also destroys a node whose constructor raised
            for flow in self.running_flows:
                flow.close()
            for component in self._components:
                component.destroy_node()
            self._close(timeout=2)
        super().destroy_node()

    # The rest is for this package alone.

    @property
    def default_callback_group(self) -> MutuallyExclusiveCallbackGroup:
        return self._locked_group

    def create_subscription(self, msg_type: Any, topic: str, callback: Any, *more: Any, **named: Any) -> Any:
        # If /clock waited for `process`, one slow node would hold up its container's executor.
        if isinstance(getattr(callback, "__self__", None), TimeSource):
            named["callback_group"] = self.housekeeping
        return super().create_subscription(msg_type, topic, callback, *more, **named)

    @property
    def active(self) -> bool:
        return self._endpoints.context.active

    @property
    def engine(self) -> Engine | None:
        return self._endpoints.context.opened

    @property
    def members(self) -> list[AcceleratedNode]:
        """This node, and its components if it is a container."""
        return [self, *self._components]

    @property
    def owns_engine(self) -> bool:
        return self._shared is None

    @property
    def running_flows(self) -> list[Flow]:
        return [flow for member in self.members for flow in member._endpoints.flows if not flow.closed]

    def is_remapped(self, topic: str) -> bool:
        return self.resolve_topic_name(topic) != self.resolve_topic_name(topic, only_expand=True)

    def forget_parameters(self, prefix: str) -> None:
        """Undeclares them, and drops the values that they were given at the start."""
        self._settings.forget(prefix)

    def load_component(
        self, node_class: Any, rules: Sequence[str], parameters: Sequence[Parameter]
    ) -> AcceleratedNode:
        """Makes a node on this one's runtime. The process's remappings and parameters are not for it."""
        arguments = {
            "cli_args": ["--ros-args", *(word for rule in rules for word in ("-r", rule))],
            "parameter_overrides": [*map(self.get_parameter, INHERITED), *parameters],
            "use_global_arguments": False,
            "context": self.context,
        }
        has_own_device = any(parameter.name == "device" for parameter in parameters)
        engine = None if has_own_device else self.engine
        with given(engine=engine, arguments=arguments):
            self._components.append(node_class())
        return self._components[-1]

    def unused_parameters(self, likeness: float = 0.0) -> dict[str, str]:
        """A warning for each parameter that was given and not declared, if it is that like a declared one."""
        declared = list(self.get_parameters_by_prefix(""))
        return {
            name: f'the parameter "{name}" is unknown, and has no effect{suggest(name, declared)}'
            for name in self._parameter_overrides
            if name not in declared and not name.startswith("qos_overrides.")
            if get_close_matches(name, declared, 1, likeness)
        }

    def _check_spelling(self) -> None:
        """It runs once the node spins, by when the subclass has declared its parameters."""
        if self.active and not self._spelling_checked:
            self._spelling_checked = True
            for warning in self.unused_parameters(TYPO_LIKENESS).values():
                self.get_logger().warning(warning)

    def _policies(self, topic: str, role: str, qos: Qos) -> dict[str, Any]:
        """The user's overrides come before the author's."""
        return policies.given(qos) | policies.overrides(self, self.resolve_topic_name(topic), role)

    def _open(self) -> None:
        common = self._common
        engine = self._shared or Engine(common.device, common.strict, common.deadline, common.trace)
        self._endpoints.context.opened = engine
        self.status.trace = engine.trace
        self.status.values["device"] = str(engine.runtime.device)
        self.get_logger().info(f"running on {engine.runtime.device}")
        if engine.fallback:
            self.status.warn(f"fell back to {engine.runtime.device}: {engine.fallback}", math.inf)

    def _close(self, timeout: float) -> None:
        self._endpoints.close_flows(timeout)
        if self.engine is not None and self.owns_engine:
            self.engine.close()  # the trace is written before DDS, which may hang, is touched
        self._endpoints.close_outputs()
        self._endpoints.context.opened = self.status.trace = None


class _LockedGroup(MutuallyExclusiveCallbackGroup):
    """The default group. Its callbacks never run during `process`, so that a subclass needs no locks."""

    def __init__(self, callback_lock: threading.Lock) -> None:
        super().__init__()
        self._callback_lock = callback_lock

    def beginning_execution(self, entity: Any) -> bool:
        return super().beginning_execution(entity) and self._callback_lock.acquire()

    def ending_execution(self, entity: Any) -> None:
        self._callback_lock.release()
        super().ending_execution(entity)


def _listed(types: Any, topics: Any) -> list[tuple[type, Any]]:
    topics = [topics] if isinstance(topics, str | Output) else list(topics)
    types = [types] * len(topics) if isinstance(types, type) else list(types)
    if len(types) != len(topics):
        raise InputError(f"accelerate got {len(types)} message types for {len(topics)} topics")
    return list(zip(types, topics, strict=True))
