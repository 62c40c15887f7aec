"""Memory and semaphores that another API made, such as Vulkan, CUDA or a camera driver."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from accel_ros.errors import DeviceError, InputError, suggest
from accel_ros.runtime.array import DeviceArray, Shape, layout
from accel_ros.runtime.pool import Block, Lease
from accel_ros.runtime.runtime import Runtime

_KINDS = ("opaque_fd", "dma_buf")


def import_memory(
    runtime: Runtime, fd: int, shape: Shape, dtype: Any, kind: str = "opaque_fd", size: int | None = None
) -> DeviceArray:
    """The start of the memory behind `fd`, with no copy. The caller keeps `fd`, and may close it.

    `kind` is "opaque_fd" or "dma_buf". `size` is that of the whole allocation, if the array is smaller.
    """
    shape, dtype, nbytes = layout(shape, dtype)
    size = nbytes if size is None else size
    if not 0 < nbytes <= size:
        raise InputError(f"an array of {nbytes} bytes cannot be imported from an allocation of {size}")
    if kind not in _KINDS:
        raise InputError(f'unknown kind of memory "{kind}"{suggest(kind, _KINDS)}')
    _require(runtime, f"external_memory_{kind}")
    lease = Lease(_Foreign(imported(runtime, runtime.driver.external.import_memory, fd, size, kind), size))
    _acquire(runtime, lease)
    return DeviceArray(runtime, lease, shape, dtype)


class Semaphore:
    """A binary semaphore that was exported as an opaque fd. The caller keeps `fd`, and may close it."""

    def __init__(self, runtime: Runtime, fd: int) -> None:
        _require(runtime, "external_semaphore_opaque_fd")
        self._runtime = runtime
        self._handle = imported(runtime, runtime.driver.external.import_semaphore, fd)

    def wait(self, *arrays: DeviceArray) -> None:
        """Holds later work on the imported `arrays` back until the other side signals. Returns at once."""
        leases = self._handed_back(arrays)
        _enqueue(self._runtime, "wait", leases, self._handle)
        for lease in leases:
            _acquire(self._runtime, lease)

    def signal(self, *arrays: DeviceArray) -> None:
        """Hands the imported `arrays` back, and signals, once the work queued on them is done."""
        _enqueue(self._runtime, "signal", self._handed_back(arrays), self._handle)

    def _handed_back(self, arrays: Sequence[DeviceArray]) -> list[Lease]:
        for array in arrays:
            if not isinstance(getattr(array, "block", None), _Foreign) or array.runtime is not self._runtime:
                raise InputError(f"a semaphore guards arrays that its runtime imported, not {array!r}")
        for array in arrays:
            _release(self._runtime, array.lease)
        return [array.lease for array in arrays]


def imported(runtime: Runtime, take_over: Callable[..., Any], fd: int, *arguments: Any) -> Any:
    """A driver owns a descriptor once it has imported it, so it gets a duplicate."""
    try:
        duplicate = os.dup(fd)
    except OSError as error:
        raise InputError(f"cannot use file descriptor {fd}: {error.strerror}") from None
    try:
        return take_over(duplicate, *arguments)
    except DeviceError as error:
        with contextlib.suppress(OSError):  # CUDA may have closed it even so
            if os.path.sameopenfile(fd, duplicate):
                os.close(duplicate)
        raise DeviceError(
            f"{runtime.device} cannot import file descriptor {fd}: {error}. "
            "It must have been exported from the same device, and as this kind of handle."
        ) from None


class _Foreign(Block):
    """Its maker and our device own it in turn. NVIDIA leaks, and hangs at exit, unless we release it last."""

    final_release: weakref.finalize | None = None


def _acquire(runtime: Runtime, lease: Lease) -> None:
    block = lease.block
    assert isinstance(block, _Foreign)
    _enqueue(runtime, "acquire", [lease], block.buffer)
    queue = runtime.queues.compute
    # The garbage collector may run this inside another submission, so it goes to the queue directly.
    release = (runtime.driver.external.enqueue, (queue, "release", block.buffer))
    block.final_release = weakref.finalize(block, queue.submit, "release", (), *release)


def _release(runtime: Runtime, lease: Lease) -> None:
    block = lease.block
    assert isinstance(block, _Foreign)
    if block.final_release is not None and block.final_release.detach():
        _enqueue(runtime, "release", [lease], block.buffer)


def _enqueue(runtime: Runtime, action: str, leases: Sequence[Lease], target: Any) -> None:
    queue = runtime.queues.compute
    runtime.queues.submit(action, queue, leases, runtime.driver.external.enqueue, queue, action, target)


def _require(runtime: Runtime, feature: str) -> None:
    if feature not in runtime.device.features:
        raise DeviceError(
            f"{runtime.device} lacks cl_khr_{feature}. `accel-ros devices` lists the features of each device."
        )
