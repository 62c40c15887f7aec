"""Checks what a caller gives a kernel against its signature, and converts it to what any device takes."""

from __future__ import annotations

import logging
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from accel_ros.declarations.signature import HANDLES, Argument, Layout
from accel_ros.runtime import dtypes
from accel_ros.runtime.array import DeviceArray
from accel_ros.runtime.image_arguments import Texture, image_or_sampler
from accel_ros.runtime.open_device import OpenDevice
from accel_ros.runtime.sampling import Sampler

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LocalMemory:
    """The argument for a `local` pointer."""

    nbytes: int


Value = DeviceArray | LocalMemory | Texture | Sampler | bytes | None  # None is a null pointer


def converter(argument: Argument, runtime: OpenDevice) -> Callable[[Any], Value]:
    """A function from what the caller gave to what a device takes.

    It raises `TypeError` for a value of the wrong kind, and `ValueError` for one that is out of range.
    """
    layout = argument.element
    if layout and layout.type in HANDLES:
        return partial(image_or_sampler, runtime, argument)
    if argument.space == "local":
        return partial(_local, runtime)
    if argument.space != "private":
        return _pointer(runtime, layout)
    if layout is None:
        return _opaque
    return packer(layout)


def packer(layout: Layout) -> Callable[[Any], bytes]:
    """A function from a number, a vector or a struct to its bytes."""
    return _record(layout) if layout.is_record else _numbers(layout)


def _local(runtime: OpenDevice, value: Any) -> LocalMemory:
    if type(value).__name__ != "LocalMemory":  # pyopencl's class of that name is accepted too
        raise TypeError(f"must be LocalMemory(nbytes), not {type(value).__name__}")
    nbytes = value.nbytes if isinstance(value, LocalMemory) else value.size
    if not 0 < nbytes <= runtime.device.local_memory:
        raise ValueError(f"asks for {nbytes} bytes; the device has {runtime.device.local_memory}")
    return LocalMemory(nbytes)


def _pointer(runtime: OpenDevice, layout: Layout | None) -> Callable[[Any], DeviceArray | None]:
    accepted: set[np.dtype] = set()
    # OpenCL's float3 takes the room of four. A kernel may cast such a pointer, so rows of three are no error.
    is_padded = bool(layout and layout.lanes == 3 and layout.size == 4 * dtypes.scalar(layout).itemsize)

    def convert(value: Any) -> DeviceArray | None:
        if value is None:
            return None
        if not isinstance(value, DeviceArray):
            advice = "; pass runtime.upload(array)" if isinstance(value, np.ndarray) else ""
            raise TypeError(f"must be a device array, not {type(value).__name__}{advice}")
        if value.runtime is not runtime:
            raise ValueError("belongs to another runtime")
        if layout and value.dtype not in accepted:
            if not dtypes.can_hold(value.dtype.base, layout):
                wanted = dtypes.describe(layout) if layout.is_record else dtypes.scalar(layout)
                raise TypeError(f"must be an array of {wanted}, not of {dtypes.describe_dtype(value.dtype)}")
            accepted.add(value.dtype)
        if layout and is_padded and len(value.shape) > 1 and value.shape[-1] == 3:
            _warn_of_padding(layout.name)
        return value

    return convert


@cache
def _warn_of_padding(type: str) -> None:
    log.warning(f"a {type} takes the room of four numbers, but the array has rows of three; pad them to four")


def _opaque(value: Any) -> bytes:
    """A value whose layout is unknown, as in a record of format 1."""
    if not isinstance(value, np.generic | np.ndarray):
        raise TypeError("has a type of the kernel's own, so it must be a NumPy value of that layout")
    return value.tobytes()


def _record(layout: Layout) -> Callable[[Any], bytes]:
    members = [(field, packer(field.layout)) for field in layout.fields]
    if layout.type == "union":  # as in C, a list gives its first member
        del members[1:]

    def convert(value: Any) -> bytes:
        if not (members and isinstance(value, tuple | list)):
            return _numpy_record(layout, value)
        record = bytearray(layout.size)
        try:
            for (field, pack), given in zip(members, value, strict=True):
                data = _nested(pack, field.shape, given)
                record[field.offset : field.offset + len(data)] = data
        except (TypeError, ValueError):
            raise ValueError(f"must be {dtypes.describe(layout)}, not {value!r}") from None
        return bytes(record)

    return convert


def _nested(pack: Callable[[Any], bytes], shape: tuple[int, ...], value: Any) -> bytes:
    """The bytes of a member that may be an array."""
    if not shape:
        return pack(value)
    if len(value) != shape[0]:
        raise ValueError(f"must have {shape[0]} elements")
    return b"".join(_nested(pack, shape[1:], element) for element in value)


def _numpy_record(layout: Layout, value: Any) -> bytes:
    if not isinstance(value, np.generic | np.ndarray):
        found = type(value).__name__
    elif value.nbytes == layout.size and dtypes.can_hold(value.dtype, layout):
        return value.tobytes()
    elif value.size == 1:
        found = dtypes.describe_dtype(value.dtype)
    else:
        found = f"{value.size} values of {dtypes.describe_dtype(value.dtype)}"
    raise TypeError(f"must be a NumPy value of {dtypes.describe(layout)}, not {found}")


def _numbers(layout: Layout) -> Callable[[Any], bytes]:
    dtype = dtypes.scalar(layout)
    lanes = layout.lanes
    packing = struct.Struct(f"{lanes}{dtype.char}{layout.size - lanes * dtype.itemsize}x")
    wanted = str(dtype) if lanes == 1 else f"{lanes} values of {dtype}"

    def convert(value: Any) -> bytes:
        try:
            return packing.pack(value) if lanes == 1 else packing.pack(*value)
        except (struct.error, TypeError, OverflowError):
            is_numpy = isinstance(value, np.generic | np.ndarray)
            if is_numpy and value.nbytes == layout.size and dtypes.can_hold(value.dtype, layout):
                return value.tobytes()
        is_wrong_kind = isinstance(value, DeviceArray | LocalMemory)
        raise (TypeError if is_wrong_kind else ValueError)(f"must be {wanted}, not {value!r}")

    return convert
