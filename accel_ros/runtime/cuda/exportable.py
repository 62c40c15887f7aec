"""Allocates NVIDIA memory that has a file descriptor. Both OpenCL and CUDA devices import it."""

import ctypes
import os
from ctypes import byref, c_int, c_size_t, c_ubyte, c_ulonglong, c_void_p

from accel_ros.errors import DeviceError
from accel_ros.runtime.cuda import gpus, library

_PINNED = _POSIX_FILE_DESCRIPTOR = _ON_DEVICE = 1
_NO_FLAGS = c_ulonglong(0)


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
        gpu = next((gpu for gpu in gpus.devices() if gpu.uuid == device_uuid), None)
        if gpu is None:
            raise DeviceError(library.fault() or f"the CUDA driver lists no GPU with the UUID {device_uuid}")
        self._properties = _Properties(_PINNED, _POSIX_FILE_DESCRIPTOR, _ON_DEVICE, gpu.handle)
        granule = c_size_t()
        library.call("cuMemGetAllocationGranularity", byref(granule), byref(self._properties), 0)
        self._granule = granule.value

    def allocate(self, nbytes: int) -> tuple[int, int]:
        """A descriptor, and the rounded size. The memory lives until every descriptor and import is gone."""
        extent = -(-nbytes // self._granule) * self._granule
        handle = library.created("cuMemCreate", c_size_t(extent), byref(self._properties), _NO_FLAGS)
        try:
            fd = library.number("cuMemExportToShareableHandle", handle, _POSIX_FILE_DESCRIPTOR, _NO_FLAGS)
        finally:
            library.call("cuMemRelease", handle)
        os.set_inheritable(fd, False)
        return fd, extent
