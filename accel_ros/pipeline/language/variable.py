"""What flows between stages. A variable has a format and an origin, but no memory until it is planned."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

import numpy as np

from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format
from accel_ros.geometry.placement import Move, Placement


@dataclass(frozen=True, eq=False)
class Opaque:
    """Work that the planner cannot look into, and so never fuses. `record` takes a `Work`."""

    record: Callable[[Any], None]
    inputs: tuple[Variable, ...]
    outputs: tuple[Variable, ...]


@dataclass(eq=False)
class Variable:
    """An array on the device: an input, a constant table, scratch memory, or a stage's result."""

    kind: ClassVar[str] = "array"

    format: Format
    _: KW_ONLY
    table: np.ndarray | None = field(default=None, repr=False)
    opaque: Opaque | None = field(default=None, repr=False)
    on_cpu: Opaque | None = field(default=None, repr=False)  # what a CPU runs in place of its expressions
    base: Variable | None = field(default=None, repr=False)  # the variable whose memory this one views
    count: Variable | None = field(default=None, repr=False)  # an int32: how much of the last axis is filled
    camera: Calibration | None = field(default=None, repr=False)
    frame: str | None = None  # the coordinate frame, if a stage has changed it
    details: Mapping[str, Any] = field(default_factory=dict, repr=False)  # plain data for its message
    move: Move | None = field(default=None, repr=False)  # set by a stage that moves pixels, unless it resizes
    placement: Placement | None = field(default=None, repr=False)  # where it lies in the pipeline's input

    @property
    def dtype(self) -> np.dtype:
        return self.format.dtype

    @property
    def memory(self) -> Variable:
        """The variable that owns the bytes."""
        return self if self.base is None else self.base.memory

    @property
    def step(self) -> Variable:
        """The variable that stands for the work that makes this one. Opaque work may make several."""
        owner = self.memory
        return owner.opaque.outputs[0] if owner.opaque else owner

    @property
    def computed(self) -> bool:
        return self.opaque is not None

    @property
    def sources(self) -> tuple[Variable, ...]:
        return self.opaque.inputs if self.opaque else ()

    def view(self, dtype: Any) -> Variable:
        """The same bytes as a flat array of `dtype`, for a kernel that takes such a pointer."""
        dtype = np.dtype(dtype)
        return Variable(Format((self.format.nbytes // dtype.itemsize,), dtype), base=self)


def counter() -> Variable:
    """The count of a result whose length only the device knows."""
    return Variable(Format((1,), np.dtype(np.int32)))
