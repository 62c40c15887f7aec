"""Calls NVIDIA's driver, libcuda, and explains its failures.

The calls go through ctypes. NVIDIA's own bindings must match the driver's major version and come only from
pip, whereas a robot that runs artefacts should need the driver alone.
"""

from __future__ import annotations

import ctypes
import grp
import os
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from accel_ros.errors import DeviceError

LIBRARY = "libcuda.so.1"
NOT_READY = 600
_NO_DEVICE = (100, 999)
_RUINED = "CUDA cannot recover from that, so the process must end"
_CAUSES = {
    2: "the device is out of memory",
    214: f"the GPU's memory has an uncorrectable error. {_RUINED}",
    700: f"a kernel made an illegal memory access. {_RUINED}; `accel-ros check` finds the line",
    702: f"the display's watchdog ended a kernel that took too long. {_RUINED}",
    710: f"an assertion in a kernel failed. {_RUINED}",
    714: f"a kernel overflowed its stack. {_RUINED}",
    715: f"a kernel ran an illegal instruction. {_RUINED}",
    716: f"a kernel made a misaligned memory access. {_RUINED}",
    717: f"a kernel used a pointer into the wrong address space. {_RUINED}",
    718: f"a kernel jumped to an invalid address. {_RUINED}",
    719: f"a kernel failed. {_RUINED}",
}


class CudaError(DeviceError):
    def __init__(self, what: str, status: int) -> None:
        name = c_char_p()
        _loaded().cuGetErrorName(status, byref(name))
        self.status = status
        self.name = name.value.decode() if name.value else f"error {status}"
        cause = _CAUSES.get(status, "")
        self.fatal = _RUINED in cause
        super().__init__(f"{what}: {cause} ({self.name})" if cause else f"{what}: {self.name}")


def call(function: str, *arguments: Any) -> None:
    """Lets other threads run meanwhile. A plain int is passed as 32 bits, so wrap sizes and handles."""
    if status := unchecked(function, *arguments):
        raise CudaError(f"{function} failed", status)


def unchecked(function: str, *arguments: Any) -> int:
    if not has(function):
        raise DeviceError(f"the CUDA driver is too old: it has no {function}")
    return int(getattr(_loaded(), function)(*arguments))


def has(function: str) -> bool:
    return hasattr(_loaded(), function)


def created(function: str, *arguments: Any) -> c_void_p:
    """The handle or address that a function leaves in its first argument."""
    handle = c_void_p()
    call(function, byref(handle), *arguments)
    return handle


def number(function: str, *arguments: Any) -> int:
    """The int that a function leaves in its first argument."""
    answer = c_int()
    call(function, byref(answer), *arguments)
    return answer.value


@cache
def quick() -> Any:
    """The same library for calls that return at once. They keep the GIL, which is slow to get back."""
    return ctypes.PyDLL(LIBRARY)


def version() -> str:
    """The newest CUDA that the driver supports, such as "12.6"."""
    encoded = number("cuDriverGetVersion")
    return f"{encoded // 1000}.{encoded % 1000 // 10}"


def start() -> bool:
    """Whether the driver is installed and has started."""
    return _start() == 0


def fault() -> str | None:
    """Why a driver that is installed does not start."""
    status = _start()
    if not status:
        return None
    error = CudaError("the CUDA driver does not start", status)
    if status not in _NO_DEVICE:
        return str(error)
    for node in map(Path, ("/dev/nvmap", "/dev/nvhost-ctrl-gpu", "/dev/nvidiactl")):
        if node.exists() and not os.access(node, os.R_OK | os.W_OK):
            owners = [group.gr_name for group in grp.getgrall() if group.gr_gid == node.stat().st_gid]
            return f"{error}. This user may not open {node}; add it to the group `{(*owners, 'video')[0]}`."
    return (
        f"{error}. No GPU is visible. A container needs NVIDIA's runtime, "
        "and on a Jetson its user must be in the group `video`."
    )


class Context:
    """A GPU's primary context, which PyTorch and CuPy use too. It is current within `with`, on any thread.

    It is pushed and popped, so that another library finds the thread as that library left it.
    """

    def __init__(self, device: int) -> None:
        self.device = device
        self.handle = created("cuDevicePrimaryCtxRetain", device)
        self.push = quick().cuCtxPushCurrent_v2
        self.pop = quick().cuCtxPopCurrent_v2
        self._library = _loaded()

    def __enter__(self) -> None:
        self.push(self.handle)

    def __exit__(self, *_: object) -> None:
        self.pop(None)

    def disposal(self, function: str, *arguments: Any) -> Callable[[], None]:
        """A call that frees something, for a finaliser, which can do nothing about a failure."""
        free = getattr(self._library, function)

        def dispose() -> None:
            with self:
                free(*arguments)

        return dispose


class Owned:
    """A handle that is destroyed when nothing refers to it. ctypes takes it in place of the handle."""

    def __init__(self, context: Context, handle: c_void_p, destroy: str) -> None:
        self._as_parameter_ = handle
        self._destroy = context.disposal(destroy, handle)

    def __del__(self) -> None:
        self._destroy()


@cache
def primary_context(device: int) -> Context:
    return Context(device)


@cache
def _loaded() -> Any:
    return ctypes.CDLL(LIBRARY)


@cache
def _start() -> int | None:
    """The status of cuInit, or None where there is no driver."""
    try:
        return int(_loaded().cuInit(0))
    except OSError:
        return None
