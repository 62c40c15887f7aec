"""Makes the arguments that a case describes, as seeded random arrays on a device."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from accel_ros.declarations import cases
from accel_ros.declarations.signature import SCALARS, Argument
from accel_ros.errors import InputError, suggest
from accel_ros.runtime import LocalMemory, Runtime, dtypes
from accel_ros.runtime.arguments import packer


def arguments(
    runtime: Runtime, case: cases.LaunchCase, kernel: str, declared: Sequence[Argument]
) -> dict[str, Any]:
    """The values by name, in the order of the signature."""
    given = dict(case.arguments)
    names = [argument.name for argument in declared]
    for name in sorted(given.keys() - names):
        raise InputError(f'{case.place}: {kernel} has no argument "{name}"{suggest(name, names)}')
    for name in sorted(set(names) - given.keys()):
        raise InputError(f'{case.place}: the argument "{name}" is missing')
    values = {}
    for argument in declared:
        try:
            values[argument.name] = _value(runtime, argument, given[argument.name])
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f'{case.place}: the argument "{argument.name}": {error}') from None
    return values


def random(seed: str, shape: tuple[int, ...], dtype: np.dtype, limits: Any = None) -> np.ndarray:
    if dtype.names:
        records = np.zeros(shape, dtype)
        for name in dtype.names:
            records[name] = random(f"{seed}.{name}", records[name].shape, records[name].dtype, limits)
        return records
    generator = np.random.default_rng(zlib.crc32(seed.encode()))
    if dtype.kind == "f":
        low, high = limits or (0.0, 1.0)
        if not low < high:
            return np.full(shape, low, dtype)
        return generator.uniform(low, high, shape).astype(dtype)
    # Wider values than these would overflow in a sum or a product, which OpenCL leaves undefined.
    usual_highest = 255
    if dtype.kind == "b":
        usual_highest = 1
    elif dtype.itemsize < 4:
        usual_highest = np.iinfo(dtype).max
    low, high = limits or (0, usual_highest)
    return generator.integers(low, high, shape, dtype, endpoint=True)


def _value(runtime: Runtime, argument: Argument, given: cases.Given) -> Any:
    if isinstance(given, cases.LocalSize):
        return LocalMemory(given.nbytes)
    if isinstance(given, cases.Filled):
        dtype = _element_dtype(argument, given.type)
        return runtime.upload(random(argument.name, given.shape, dtype, given.limits))
    if isinstance(given, tuple) and argument.space != "private":
        return runtime.upload(_listed(argument, given))
    return given


def _listed(argument: Argument, given: tuple[cases.Numbers, ...]) -> np.ndarray:
    dtype = _element_dtype(argument, None)
    if argument.element and argument.element.is_record:
        return np.frombuffer(b"".join(map(packer(argument.element), given)), dtype)
    return np.array(given, dtype)


def _element_dtype(argument: Argument, chosen: str | None) -> np.dtype:
    """An array of vectors is made of their lanes."""
    layout = argument.element
    if chosen in SCALARS:
        return np.dtype(SCALARS[chosen])
    if chosen is None and layout and layout.fields:
        return dtypes.of(layout)
    if chosen is None and layout and layout.type in (*SCALARS, "bool"):
        return dtypes.scalar(layout)
    spelling = chosen or argument.element_type
    raise InputError(f'give a "type" for its {spelling} elements{suggest(spelling, SCALARS)}')
