"""Clouds and tensors beside images, and how a stage of hand-written kernels makes any of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np

from accel_ros.geometry.encoding import Format
from accel_ros.pipeline.language.plane import Plane
from accel_ros.pipeline.language.variable import Opaque, Variable, counter
from accel_ros.pipeline.language.work import Work

__all__ = ["Cloud", "Tensor", "Variable", "Work", "counter", "made_by", "on_host"]

Result = TypeVar("Result", bound=Variable)


@dataclass(eq=False)
class Tensor(Plane):
    """Numbers of any shape, such as a network's output, a histogram or a scan's ranges."""

    kind: ClassVar[str] = "tensor"


@dataclass(eq=False)
class Cloud(Variable):
    """Points of a structured type, which kernels take as bytes.

    An organised cloud is height x width points and has no count. Any other is 1 x capacity, and its count
    stays on the device, so scans of different lengths share a plan. Its memory may end at the count.
    """

    kind: ClassVar[str] = "cloud"

    @classmethod
    def unorganised(cls, point: np.dtype, capacity: int) -> Cloud:
        """A result with room for `capacity` points. The stage's kernels must write its count."""
        return cls(Format((1, capacity), point), count=counter())

    @property
    def point(self) -> np.dtype:
        return self.format.dtype

    @property
    def capacity(self) -> int:
        return math.prod(self.format.shape)

    def like(self) -> Cloud:
        """A result with a point for each point of this cloud."""
        return Cloud(self.format, count=self.count)

    def offset(self, field: str) -> int:
        fields: Any = self.point.fields
        return fields[field][1]


def made_by(
    record: Callable[[Work], None], inputs: Iterable[Variable], result: Result, *more: Variable
) -> Result:
    """Says that the commands which `record` gives to a `Work` read `inputs`, and fill `result` and `more`."""
    reads = _with_counts(inputs)
    writes = tuple(variable for variable in _with_counts((result, *more)) if variable not in reads)
    opaque = Opaque(record, reads, writes)
    for variable in writes:
        variable.opaque = opaque
    return result


def on_host(
    function: Callable[..., None], inputs: Iterable[Variable], result: Result, *more: Variable
) -> Result:
    """A step in Python. For each frame, `function` gets the inputs and then the results as device arrays."""
    inputs = tuple(inputs)
    return made_by(lambda work: work.call(function, inputs, (result, *more)), inputs, result, *more)


def _with_counts(variables: Iterable[Variable]) -> tuple[Variable, ...]:
    found = []
    for variable in variables:
        found.append(variable.memory)
        if variable.count is not None:
            found.append(variable.count)
    return tuple(dict.fromkeys(found))
