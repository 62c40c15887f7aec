"""A kernel's types as NumPy's, and whether an array's elements are laid out as a kernel reads them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from accel_ros.declarations.signature import HANDLES, SCALARS, Entry, Layout
from accel_ros.errors import InputError, suggest


def of_argument(entry: Entry, name: str) -> np.dtype:
    """The dtype of the argument called `name`, or of its elements if it is a pointer."""
    arguments = {argument.name: argument for argument in entry.arguments}
    if name not in arguments:
        raise InputError(f'{entry.name} has no argument "{name}"{suggest(name, arguments)}')
    argument = arguments[name]
    layout = argument.element
    if argument.element_type == "void" or (layout and layout.type in HANDLES):
        raise InputError(f'{entry.name}: "{name}" is {argument.type}, which has no dtype')
    if layout is None:
        raise InputError(
            f"{entry.name}: the layout of {argument.type} was not recorded; build the kernel again"
        )
    return of(layout)


def of(layout: Layout) -> np.dtype:
    """A vector is a subarray, with four lanes where a vector of three takes that room."""
    if not layout.is_record:
        lane = scalar(layout)
        stored_lanes = layout.size // lane.itemsize
        return lane if stored_lanes == 1 else np.dtype((lane, (stored_lanes,)))
    if not layout.fields:
        return np.dtype(f"V{layout.size}")
    formats = []
    for field in layout.fields:
        if field.layout.lanes == 3 and not field.shape:  # the next field's offset leaves room for the padding
            formats.append(np.dtype((scalar(field.layout), (3,))))
        else:
            element = of(field.layout)
            formats.append(np.dtype((element.base, field.shape + element.shape)))
    names = [field.name for field in layout.fields]
    offsets = [field.offset for field in layout.fields]
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": layout.size})


def scalar(layout: Layout) -> np.dtype:
    """The dtype of a number, or of each lane of a vector."""
    return np.dtype(bool if layout.type == "bool" else SCALARS[layout.type])


@lru_cache(maxsize=1024)
def can_hold(dtype: np.dtype, layout: Layout) -> bool:
    """Whether a kernel that reads `layout` from an array of `dtype` gets the values that the array has."""
    if not layout.is_record:
        lane = scalar(layout)
        if dtype.names:  # such as pyopencl's vector types
            return {part for _, part in _parts(dtype)} == {lane} and dtype.itemsize % layout.size == 0
        return dtype == lane
    wanted = dict(_members(layout))
    if dtype.kind != "V":  # the structs as plain bytes or words
        kinds = {_kind(part) for part in wanted.values()}
        is_raw = dtype.kind == "u" and any(part.itemsize == dtype.itemsize for part in wanted.values())
        return dtype.itemsize == 1 or is_raw or _kind(dtype) in kinds or not kinds
    if dtype.itemsize != layout.size:
        return False
    # The names do not matter, nor the sign of an integer, nor what the array has in the padding.
    given = {(offset, _kind(part)) for offset, part in _parts(dtype)}
    return not dtype.names or all((offset, _kind(part)) in given for offset, part in wanted.items())


def describe(layout: Layout) -> str:
    if not layout.fields:
        return f"a struct of {layout.size} bytes"
    return describe_dtype(of(layout))


def describe_dtype(dtype: np.dtype) -> str:
    if not dtype.fields:
        return str(dtype)
    members = []
    for name, (member, offset, *_) in dtype.fields.items():
        lengths = "".join(f"[{length}]" for length in member.shape)
        members.append(f"{describe_dtype(member.base)} {name}{lengths} at {offset}")
    return f"{{{', '.join(members)}}} in {dtype.itemsize} bytes"


def _kind(part: np.dtype) -> tuple[bool, int, bool]:
    return part.kind == "f", part.itemsize, part.isnative


def _members(layout: Layout, start: int = 0) -> Iterator[tuple[int, np.dtype]]:
    """The offset and type of each number in a value. A union's bytes may be anything."""
    if not layout.is_record:
        lane = scalar(layout)
        yield from ((start + number * lane.itemsize, lane) for number in range(layout.lanes))
    elif layout.type == "struct":
        for field in layout.fields:
            for number in range(math.prod(field.shape)):
                yield from _members(field.layout, start + field.offset + number * field.layout.size)


def _parts(dtype: np.dtype, start: int = 0) -> Iterator[tuple[int, np.dtype]]:
    """The offset and type of each number in an element."""
    if dtype.shape:
        for number in range(math.prod(dtype.shape)):
            yield from _parts(dtype.base, start + number * dtype.base.itemsize)
    elif dtype.fields:
        for member, offset, *_ in dtype.fields.values():
            yield from _parts(member, start + offset)
    else:
        yield start, dtype
