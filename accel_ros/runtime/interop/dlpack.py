"""Exchanges arrays with PyTorch, CuPy and others through DLPack, with no copy.

NumPy makes the capsules that we hand out, so its C code frees them, on whichever thread. A capsule that we
take is kept as it is: its maker's destructor then frees the tensor when we let go.
"""

from __future__ import annotations

import ctypes
import weakref
from ctypes import c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.runtime.cuda import library
from accel_ros.runtime.cuda.buffer import Buffer
from accel_ros.runtime.memory import Leased
from accel_ros.runtime.open_device import OpenDevice
from accel_ros.runtime.pool import Block, Lease, Window

CPU = 1
CUDA = 2
_CUDA_HOST = 3
_OPENCL = 4
_CUDA_MANAGED = 13
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_NO_STREAM = -1
_DEFAULT_STREAM = 1
_CPU_ALIGNMENT = 64  # bytes: the most that any instruction demands
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):  # DLTensor
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Memory:
    """Describes memory to NumPy, which keeps this object, and so `owner`, for as long as it needs them."""

    def __init__(self, address: int, shape: tuple[int, ...], dtype: np.dtype, owner: object) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "data": (address, False),
            "shape": shape,
            "typestr": dtype.str,
            "version": 3,
        }


def device_of(runtime: OpenDevice, array: Leased) -> tuple[int, int]:
    device = runtime.device
    if device.api == "cuda":
        return CUDA, device.handle
    return (_OPENCL if array.block.host is None else CPU), 0


def export(
    runtime: OpenDevice,
    array: Leased,
    stream: int | None,
    device: tuple[int, int] | None,
    copy: bool | None,
    **options: Any,
) -> Any:
    """The capsule of `array.__dlpack__`. `options` go to NumPy's, and a BufferError is the protocol's."""
    own = device_of(runtime, array)
    wanted = own if device is None else tuple(device)
    if wanted == (CPU, 0):
        if copy is False and array.block.host is None:
            raise BufferError(f"{array} is in the memory of {runtime.device}, so the host needs a copy")
        return runtime.memory.read(array).__dlpack__(**options)
    if wanted != own or own[0] != CUDA:
        raise BufferError(
            f"other libraries cannot use the memory of {runtime.device} there. "
            'Open an NVIDIA GPU as Runtime("cuda"), or download the array.'
        )
    return _export_from_cuda(runtime, array, _DEFAULT_STREAM if stream is None else stream)


def adopt(runtime: OpenDevice, source: Any) -> tuple[Lease, tuple[int, ...], np.dtype] | np.ndarray:
    """The memory of another library's array as a block, or an ndarray that must be uploaded."""
    if not hasattr(source, "__dlpack__"):
        raise InputError(f"{type(source).__name__} does not support DLPack")
    kind, number = source.__dlpack_device__()
    on_gpu = kind in (CUDA, _CUDA_MANAGED)
    if on_gpu and (runtime.device.api, runtime.device.handle) != ("cuda", number):
        raise InputError(f'the array is on CUDA device {number}, so it needs Runtime("cuda"), on that GPU')
    if not on_gpu and kind not in (CPU, _CUDA_HOST):
        raise InputError(f"the array is on a device of DLPack's type {int(kind)}, which we cannot read")
    queue: Any = runtime.queues.compute
    try:
        capsule = source.__dlpack__(stream=queue.handle.value) if on_gpu else source.__dlpack__()
    except (BufferError, RuntimeError, TypeError) as error:
        raise InputError(f"{type(source).__name__} does not give its memory: {error}") from None
    view = _view(capsule)
    if not view.size or not (on_gpu or runtime.device.type == "cpu"):
        return view
    if not view.flags.c_contiguous:
        raise InputError(f"a device array is contiguous, and this one has the strides {view.strides}")
    address = view.ctypes.data
    if on_gpu:
        lease = Lease(Block(Buffer(address, capsule), view.nbytes))
        runtime.queues.submit("dlpack", queue, [lease], lambda: None)  # the other queues wait for this
    else:
        lease = Lease(Block(runtime.driver.wrap(view)[0], view.nbytes, view))
    if address % (runtime.driver.alignment if on_gpu else _CPU_ALIGNMENT):
        lease = runtime.memory.shadowed(lease, 0, view.nbytes)
    return lease, view.shape, view.dtype


def _export_from_cuda(runtime: OpenDevice, array: Leased, stream: int) -> Any:
    block = array.block
    if isinstance(block, Window):
        address = block.whole.block.buffer.address + block.start
    else:
        address = block.buffer.address
    if stream != _NO_STREAM and block.event is not None:
        with runtime.context:
            library.call("cuStreamWaitEvent", c_void_p(stream), block.event.handle, 0)
    memory = _Memory(address, array.shape, array.dtype, None)
    capsule = np.asarray(memory).__dlpack__()  # NumPy never reads what is at the address
    tensor = _Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    tensor.device_type, tensor.device_id = device_of(runtime, array)
    weakref.finalize(memory, _take_back, runtime, array.lease).atexit = False
    return capsule


def _take_back(runtime: OpenDevice, lease: Lease) -> None:
    """The other library has let go, but its kernels may still run, so the block's next use must wait."""
    queue: Any = runtime.queues.compute
    runtime.queues.submit("dlpack", queue, [lease], queue.follow_context)


def _view(capsule: Any) -> np.ndarray:
    """The tensor as NumPy describes memory. If that is a GPU's, the array must not be read."""
    tensor = _Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    if tensor.code not in _KINDS or tensor.lanes != 1:
        raise InputError(f"NumPy has no type for DLPack's type {tensor.code} of {tensor.bits} bits")
    dtype = np.dtype(f"{_KINDS[tensor.code]}{tensor.bits // 8}")
    shape = tuple(tensor.shape[: tensor.ndim])
    if 0 in shape:
        return np.empty(shape, dtype)
    memory = _Memory(tensor.data + tensor.byte_offset, shape, dtype, capsule)
    if tensor.strides:
        steps = tensor.strides[: tensor.ndim]
        memory.__array_interface__["strides"] = tuple(step * dtype.itemsize for step in steps)
    return np.asarray(memory)
