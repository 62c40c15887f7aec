"""A model's outputs, with what the stages that decode them need to know of the model."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np

from accel_ros.declarations import document
from accel_ros.declarations.document import Value
from accel_ros.errors import InputError
from accel_ros.geometry.placement import Placement
from accel_ros.pipeline.language.ports import Tensor
from accel_ros.pipeline.language.stage import path

MAX_CLASSES = 1 << 16


@dataclass(eq=False)
class Output(Tensor):
    name: str = "the input"
    operator: str = ""  # the last one that it went through
    metadata: Mapping[str, str] = field(default_factory=dict, repr=False)
    channels_last: bool = False  # whether the model's image is 1xHxWxC
    siblings: tuple[Output, ...] = field(default=(), repr=False)  # all the model's outputs, in order
    is_suppressed: bool = False  # whether the model drops overlapping boxes itself
    on_blank: Callable[[], np.ndarray] | None = field(
        default=None, repr=False
    )  # its values for a blank image

    @classmethod
    def of(cls, tensor: Tensor) -> Output:
        """Any tensor, such as one that a `python` stage made, can stand in for a model's output."""
        if isinstance(tensor, Output):
            return tensor
        return cls(tensor.format, base=tensor, placement=tensor.placement)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.format.shape

    def placed(self) -> Placement:
        if self.placement is None:
            raise InputError(f"{self} was not computed from an image, so it has no place in one")
        return self.placement

    def literal(self, key: str) -> Any:
        """An entry of the metadata, which exporters write as Python. None if it is absent or is not."""
        try:
            return ast.literal_eval(self.metadata.get(key, "None"))
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return None

    def class_names(self) -> tuple[str, ...]:
        """From the metadata's `names`, a list or a dict by number. A class with no name has its number."""
        names = self.literal("names")
        if isinstance(names, list | tuple):
            return tuple(map(str, names))
        if not isinstance(names, dict) or not all(str(key).isdecimal() for key in names):
            return ()
        numbered = {int(key): str(name) for key, name in names.items() if int(key) < MAX_CLASSES}
        return tuple(numbered.get(label, str(label)) for label in range(max(numbered, default=-1) + 1))

    def __str__(self) -> str:
        return f'"{self.name}" ({self.format})'


def _names(value: Value) -> tuple[str, ...]:
    if isinstance(value.data, list):
        return tuple(str(item.plain()) for item in value.items())
    return tuple(line.strip() for line in document.read_text(path(value)).strip().splitlines())


Names = Annotated[tuple[str, ...], _names]  # a list, or a file with one name a line
