"""Allocates NVIDIA memory that has a file descriptor: OpenCL can import such memory, but not make it."""

import ctypes
import os
import uuid
from ctypes import byref, c_int, c_size_t, c_ubyte, c_ulonglong, c_void_p
from typing import Any

from accel_ros.errors import DeviceError

_PINNED = _POSIX_FILE_DESCRIPTOR = _ON_DEVICE = 1


class _Properties(ctypes.Structure):  # CUmemAllocationProp
    _fields_ = (
        ("type", c_int),
        ("handle_types", c_int),
        ("location_type", c_int),
        ("location", c_int),
        ("win32_metadata", c_void_p),
        ("flags", c_ubyte * 8),
    )


class ExportableMemory:
    """The CUDA driver's virtual-memory calls, for the GPU with this UUID. They need no CUDA context."""

    def __init__(self, device_uuid: str) -> None:
        try:
            self._driver = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise DeviceError(f"cannot load the CUDA driver: {error}") from None
        self._call("cuInit", 0)
        self._properties = _Properties(_PINNED, _POSIX_FILE_DESCRIPTOR, _ON_DEVICE, self._find(device_uuid))
        granule = c_size_t()
        self._call("cuMemGetAllocationGranularity", byref(granule), byref(self._properties), 0)
        self._granule = granule.value

    def allocate(self, nbytes: int) -> tuple[int, int]:
        """A descriptor, and the rounded size. The memory lives until every descriptor and import is gone."""
        extent = -(-nbytes // self._granule) * self._granule
        handle, fd, no_flags = c_ulonglong(), c_int(), c_ulonglong(0)
        self._call("cuMemCreate", byref(handle), c_size_t(extent), byref(self._properties), no_flags)
        try:
            self._call("cuMemExportToShareableHandle", byref(fd), handle, _POSIX_FILE_DESCRIPTOR, no_flags)
        finally:
            self._call("cuMemRelease", handle)
        os.set_inheritable(fd.value, False)
        return fd.value, extent

    def _find(self, device_uuid: str) -> int:
        count, device, found = c_int(), c_int(), ctypes.create_string_buffer(16)
        self._call("cuDeviceGetCount", byref(count))
        for ordinal in range(count.value):
            self._call("cuDeviceGet", byref(device), ordinal)
            self._call("cuDeviceGetUuid", found, device)
            if found.raw == uuid.UUID(device_uuid).bytes:
                return device.value
        raise DeviceError(f"the CUDA driver lists no GPU with the UUID {device_uuid}")

    def _call(self, function: str, *arguments: Any) -> None:
        if not hasattr(self._driver, function):
            raise DeviceError(f"the CUDA driver is too old: it has no {function}")
        if status := getattr(self._driver, function)(*arguments):
            name = ctypes.c_char_p(b"an unknown error")
            self._driver.cuGetErrorName(status, byref(name))
            raise DeviceError(f"{function} failed with {name.value.decode() if name.value else status}")
