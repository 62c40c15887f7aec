"""Declares parameters with descriptors, and applies their changes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.exceptions import ParameterException
from rclpy.node import Node
from rclpy.parameter import Parameter

from accel_ros.errors import AccelError, InputError, suggest

Apply = Callable[[dict[str, Any]], object]
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", list: "a list"}


class Parameters:
    """rclpy's own typing refuses 1 for a double, so numbers and lists are checked here."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._checks: dict[str, Callable[[Any], Any]] = {}
        self.followers: list[tuple[Apply, Sequence[str]]] = []
        node.add_on_set_parameters_callback(self._change)

    def declare(
        self,
        name: str,
        default: Any,
        description: str,
        choices: Sequence[Any],
        bounds: tuple[float, float] | None,
        fixed: bool,
        any_type: bool,
    ) -> Any:
        kind = next((kind for kind in _KINDS if isinstance(default, kind) and not any_type), None)

        def check(value: Any) -> Any:
            value = value.tolist() if hasattr(value, "tolist") else value
            if kind is float and type(value) is int:
                value = float(value)
            if kind is not None and type(value) is not kind:
                raise InputError(f'parameter "{name}" must be {_KINDS[kind]}, not {value!r}')
            if choices and value not in choices:
                raise InputError(f'parameter "{name}" cannot be "{value}"{suggest(value, choices)}')
            if bounds and type(value) in (int, float) and not bounds[0] <= value <= bounds[1]:
                raise InputError(f'parameter "{name}" must be from {bounds[0]} to {bounds[1]}, not {value}')
            return value

        descriptor = ParameterDescriptor(description=description, read_only=fixed)
        descriptor.dynamic_typing = kind not in (bool, int, str)
        if choices:
            descriptor.additional_constraints = f"one of {', '.join(str(c) for c in choices if c != '')}"
        if bounds and (kind or type(bounds[0])) is float:
            low, high = map(float, bounds)
            descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
        elif bounds and all(map(math.isfinite, bounds)):
            descriptor.integer_range = [IntegerRange(from_value=int(bounds[0]), to_value=int(bounds[1]))]
        if not self._node.has_parameter(name):  # a lifecycle node may be configured again
            check(self._node._parameter_overrides.get(name, Parameter(name, value=default)).value)
            try:
                self._node.declare_parameter(name, default, descriptor)
            except ParameterException as error:
                raise InputError(f'parameter "{name}": {error}') from None
        self._checks[name] = check
        return self._value(name, {})

    def follow(self, apply: Apply, names: Sequence[str]) -> None:
        apply({name: self._value(name, {}) for name in names})
        self.followers.append((apply, names))

    def forget(self, prefix: str) -> None:
        names = {name for name in self._checks if name.startswith(prefix)}
        self.followers = [follower for follower in self.followers if names.isdisjoint(follower[1])]
        for name in names:
            del self._checks[name]
            if self._node.has_parameter(name):
                self._node.undeclare_parameter(name)
        for name in [name for name in self._node._parameter_overrides if name.startswith(prefix)]:
            del self._node._parameter_overrides[name]

    def _value(self, name: str, changes: dict[str, Any]) -> Any:
        value = changes[name] if name in changes else self._node.get_parameter_or(name).value
        return self._checks[name](value) if name in self._checks else value

    def _change(self, parameters: list[Parameter]) -> SetParametersResult:
        changes = {parameter.name: parameter.value for parameter in parameters}
        applied = []
        try:
            for name in changes:
                self._value(name, changes)
            for apply, names in self.followers:
                if not changes.keys().isdisjoint(names):
                    apply({name: self._value(name, changes) for name in names})
                    applied.append((apply, names))
        except AccelError as error:
            for apply, names in applied:
                apply({name: self._value(name, {}) for name in names})
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)
