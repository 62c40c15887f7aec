"""The kinds of option that several image stages take, and the doubts that they share about an input."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Generic, Literal, TypeVar

from accel_ros.declarations.document import Value
from accel_ros.errors import InputError
from accel_ros.geometry.encoding import MAX_SIDE, element_type
from accel_ros.pipeline import Plane
from accel_ros.pipeline.language.plane import require_whole_pixels as require_whole_pixels

MAX_KERNEL = 31
Number = TypeVar("Number", int, float)
log = logging.getLogger(__name__)


def finite(value: Value) -> float:
    if not math.isfinite(value.number()) or abs(value.number()) > 3e38:
        raise value.error(f'"{value.key}" must be a finite number, not {value.data}')
    return value.number()


@dataclass(frozen=True)
class _Bounded(Generic[Number]):
    """Reads a number. A node puts a reader's `bounds` in the descriptor of the option's parameter."""

    read: Callable[[Value], Number]
    bounds: tuple[Number, Number]

    def __call__(self, value: Value) -> Number:
        low, high = self.bounds
        if not low <= self.read(value) <= high:
            limits = f"{low} to {high}" if isinstance(low, int) else f"{low:g} to {high:g}"
            raise value.error(f'"{value.key}" must be from {limits}, not {value.data}')
        return self.read(value)


def whole(low: int, high: int = MAX_SIDE) -> Callable[[Value], int]:
    return _Bounded(Value.integer, (low, high))


def between(low: float, high: float) -> Callable[[Value], float]:
    return _Bounded(Value.number, (float(low), float(high)))


def pair(read: Callable[[Value], Number]) -> Callable[[Value], tuple[Number, Number]]:
    def both(value: Value) -> tuple[Number, Number]:
        numbers = [read(item) for item in value.one_or_more()]
        if len(numbers) not in (1, 2):
            raise value.error(f'"{value.key}" is one number, or [across, down]')
        return numbers[0], numbers[-1]

    return both


def _encoding(value: Value) -> str:
    element_type(value.text())
    return value.text()


Type = Literal["uint8", "int8", "uint16", "int16", "float32"]
Real = Annotated[float, finite]
PerChannel = Annotated[tuple[float, ...], lambda value: tuple(map(finite, value.one_or_more()))]
Side = Annotated[int, whole(1)]
Offset = Annotated[int, whole(0)]
Window = Annotated[tuple[int, int], pair(whole(1, MAX_KERNEL))]
Encoding = Annotated[str, _encoding]


def doubt_mixing(image: Plane, verb: str, depths: tuple[str, ...] = ("16UC1",)) -> None:
    """Warns where neighbouring pixels are not samples of one smooth signal."""
    encoding = image.format.encoding
    if encoding.startswith("bayer"):
        log.warning("%s %s mixes its colours; put `debayer` first", verb, encoding)
    elif encoding in depths:
        log.warning(
            "%s %s: if it is depth, edges and holes get depths that were never measured", verb, encoding
        )


def require_grey(image: Plane) -> None:
    if image.format.encoding not in ("mono8", "8UC1"):
        raise InputError(f"takes mono8, not {image.format.encoding}; put `{{op: convert, to: mono8}}` first")
