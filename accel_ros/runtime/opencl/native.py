"""The OpenCL calls that pyopencl does not wrap, reached through a driver's own dispatch table.

The first word of every OpenCL object points at that table (cl_khr_icd), so this works with whichever
loader pyopencl was linked against.
"""

import ctypes
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_void_p
from typing import Any

# Positions in cl_icd_dispatch.
GET_DEVICE_INFO = 3
GET_EXTENSION_FUNCTION = 107
CREATE_BUFFER_WITH_PROPERTIES = 146


def dispatched(owner: Any, position: int, result: Any, *arguments: Any) -> Any:
    """The function at `position` in the table of the driver that made `owner`."""
    table = ctypes.cast(owner.int_ptr, ctypes.POINTER(ctypes.POINTER(c_void_p)))[0]
    return ctypes.CFUNCTYPE(result, *arguments)(table[position])


def extension(platform: Any, name: str, result: Any, *arguments: Any) -> Any:
    """An extension's function, or None if the platform lacks it."""
    find = dispatched(platform, GET_EXTENSION_FUNCTION, c_void_p, c_void_p, c_char_p)
    address = find(platform.int_ptr, name.encode())
    return ctypes.CFUNCTYPE(result, *arguments)(address) if address else None


def device_info(device: Any, query: int) -> bytes:
    """The driver's answer, which is empty if it does not know the query."""
    ask = dispatched(device, GET_DEVICE_INFO, c_int, c_void_p, c_uint, c_size_t, c_void_p, c_void_p)
    answer = ctypes.create_string_buffer(256)
    length = c_size_t()
    if ask(device.int_ptr, query, len(answer), answer, ctypes.byref(length)):
        return b""
    return answer.raw[: length.value]


def suggested_local_size(queue: Any, kernel: Any, items: int) -> int | None:
    """What cl_khr_suggested_local_work_size advises for a range of one dimension."""
    types = (c_void_p, c_void_p, c_uint, c_void_p, c_void_p, c_void_p)
    ask = extension(queue.device.platform, "clGetKernelSuggestedLocalWorkSizeKHR", c_int, *types)
    size = c_size_t(items)
    answer = c_size_t()
    if ask is None or ask(queue.int_ptr, kernel.int_ptr, 1, None, ctypes.byref(size), ctypes.byref(answer)):
        return None
    return answer.value
