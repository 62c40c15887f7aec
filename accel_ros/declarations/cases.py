"""The cases that a manifest declares for `accel-ros check`."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any

from accel_ros.declarations.document import Value

MAX_ELEMENTS = 1 << 24
_COMPARISON_KEYS = ("tolerance", "unordered", "known_race")
_FUNCTION = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_]\w*")


@dataclass(frozen=True)
class Filled:
    """An array of seeded random values within `limits`, or over its type's usual range."""

    shape: tuple[int, ...]
    limits: tuple[float, float] | None
    type: str | None  # the signature's by default


@dataclass(frozen=True)
class LocalSize:
    nbytes: int


Numbers = int | float | tuple["Numbers", ...]
Given = Filled | LocalSize | Numbers | None


@dataclass(frozen=True)
class LaunchCase:
    """One call of a kernel, with its arguments by name."""

    place: str
    tolerance: float | None
    entry: str | None
    arguments: tuple[tuple[str, Given], ...]
    global_size: tuple[int, ...] | None  # Halide picks its own
    local_size: tuple[int, ...] | None
    unordered: tuple[str, ...] = ()  # arrays whose rows may come in any order
    known_race: bool = False


@dataclass(frozen=True)
class CallCase:
    """A Python function that takes a runtime, uses the kernel and returns its results."""

    place: str
    tolerance: float | None
    function: str  # "module:name"
    unordered: tuple[str, ...] = ()
    known_race: bool = False


Case = LaunchCase | CallCase


def parse(value: Value) -> tuple[Case, ...]:
    """The value of a kernel's `check` key."""
    return tuple(map(_case, value.one_or_more()))


def _case(value: Value) -> Case:
    if "call" in value.mapping():
        fields = value.fields(["call"], _COMPARISON_KEYS)
        if not _FUNCTION.fullmatch(fields["call"].text()):
            raise fields["call"].error('"call" must have the form module:function')
        return CallCase(value.place, _tolerance(fields), fields["call"].text(), **_freedoms(fields))
    fields = value.fields(["arguments"], ["entry", "global_size", "local_size", *_COMPARISON_KEYS, "call"])
    return LaunchCase(
        place=value.place,
        tolerance=_tolerance(fields),
        entry=fields["entry"].text() if "entry" in fields else None,
        arguments=tuple((name, _given(given)) for name, given in fields["arguments"].mapping().items()),
        global_size=_sizes(fields["global_size"]) if "global_size" in fields else None,
        local_size=_sizes(fields["local_size"]) if "local_size" in fields else None,
        **_freedoms(fields),
    )


def _freedoms(fields: dict[str, Value]) -> dict[str, Any]:
    """What a correct kernel may do differently from one run to the next."""
    unordered = fields["unordered"].one_or_more() if "unordered" in fields else []
    known_race = "known_race" in fields and fields["known_race"].boolean()
    return {"unordered": tuple(name.text() for name in unordered), "known_race": known_race}


def _tolerance(fields: dict[str, Value]) -> float | None:
    if "tolerance" not in fields:
        return None
    if not 0 <= fields["tolerance"].number() < math.inf:
        raise fields["tolerance"].error('"tolerance" must be finite, and zero or more')
    return fields["tolerance"].number()


def _given(value: Value) -> Given:
    if value.data is None:
        return None
    if not isinstance(value.data, dict):
        return _numbers(value)
    if "local" in value.data:
        return LocalSize(math.prod(_sizes(value.fields(["local"])["local"])))
    fields = value.fields(["shape"], ["range", "fill", "type", "local"])
    limits = None
    if "fill" in fields and "range" in fields:
        raise value.error('give "fill" or "range", not both')
    if "fill" in fields:
        limits = (_number(fields["fill"]), _number(fields["fill"]))
    elif "range" in fields:
        ends = [_number(end) for end in fields["range"].items()]
        if len(ends) != 2 or not 0 <= ends[1] - ends[0] < math.inf:
            raise fields["range"].error('"range" must be [lowest, highest], both finite')
        limits = (ends[0], ends[1])
    return Filled(_sizes(fields["shape"]), limits, fields["type"].text() if "type" in fields else None)


def _numbers(value: Value) -> Numbers:
    return tuple(map(_numbers, value.items())) if isinstance(value.data, list) else _number(value)


def _number(value: Value) -> int | float:
    return value.data if isinstance(value.data, int) else value.number()


def _sizes(value: Value) -> tuple[int, ...]:
    sizes = tuple(size.integer() for size in value.one_or_more())
    if not 1 <= len(sizes) <= 8 or min(sizes) < 1 or math.prod(sizes) > MAX_ELEMENTS:
        raise value.error(f'"{value.key}" must be positive sizes whose product is at most {MAX_ELEMENTS}')
    return sizes
