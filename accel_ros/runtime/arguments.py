"""Checks what a caller gives a kernel against its signature, and converts it to what any device takes."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from accel_ros.declarations.signature import Argument
from accel_ros.runtime.array import DeviceArray

if TYPE_CHECKING:
    from accel_ros.runtime.runtime import Runtime

SCALARS = {
    "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4",
    "long": "i8", "ulong": "u8", "half": "f2", "float": "f4", "double": "f8",
}  # fmt: skip


@dataclass(frozen=True)
class LocalMemory:
    """The argument for a `local` pointer."""

    nbytes: int


Value = DeviceArray | LocalMemory | bytes | None  # None is a null pointer


def converter(argument: Argument, runtime: Runtime) -> Callable[[Any], Value]:
    """A function from what the caller gave to what a device takes. It raises if the two do not agree."""
    known = re.fullmatch(r"([a-z]+?)(\d*)\*?", argument.type.replace("unsigned ", "u").replace(" ", ""))
    dtype = np.dtype(SCALARS[known[1]]) if known and known[1] in SCALARS else None
    lanes = int(known[2] or 1) if known else 1

    def array(value: Any) -> DeviceArray:
        if not isinstance(value, DeviceArray):
            advice = "; pass runtime.upload(array)" if isinstance(value, np.ndarray) else ""
            raise TypeError(f"must be a device array, not {type(value).__name__}{advice}")
        if value.runtime is not runtime:
            raise ValueError("belongs to another runtime")
        if dtype is not None and value.dtype != dtype:
            raise TypeError(f"must be an array of {dtype}, not of {value.dtype}")
        return value

    def local(value: Any) -> LocalMemory:
        if type(value).__name__ != "LocalMemory":  # pyopencl's class of that name is accepted too
            raise TypeError(f"must be LocalMemory(nbytes), not {type(value).__name__}")
        nbytes = value.nbytes if isinstance(value, LocalMemory) else value.size
        if not 0 < nbytes <= runtime.device.local_memory:
            raise ValueError(f"asks for {nbytes} bytes; the device has {runtime.device.local_memory}")
        return LocalMemory(nbytes)

    def opaque(value: Any) -> bytes:
        if not isinstance(value, np.generic | np.ndarray):
            raise TypeError("has a type of the kernel's own, so it must be a NumPy value of that layout")
        return value.tobytes()

    def unsupported(value: Any) -> None:
        raise TypeError("is an OpenCL image or sampler, which is not supported; take a global pointer")

    if re.search(r"\b(image[123]d\w*|sampler)_t\b", argument.type):  # a buffer there crashes the driver
        return unsupported
    if argument.space != "private":
        return local if argument.space == "local" else array
    return opaque if dtype is None else _numbers(dtype, lanes)


def _numbers(dtype: np.dtype, lanes: int) -> Callable[[Any], bytes]:
    # A vector of three has the size of four.
    layout = struct.Struct(f"{lanes}{dtype.char}{dtype.itemsize * (lanes == 3)}x")
    wanted = str(dtype) if lanes == 1 else f"{lanes} values of {dtype}"

    def convert(value: Any) -> bytes:
        try:
            return layout.pack(value) if lanes == 1 else layout.pack(*value)
        except (struct.error, TypeError, OverflowError):
            raise ValueError(f"must be {wanted}, not {value!r}") from None

    return convert
