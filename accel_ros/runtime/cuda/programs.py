"""Compiles and loads CUDA modules, and works out their launches."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import lru_cache
from typing import Any

from accel_ros.compilers import cuda_abi, nvrtc, ptx
from accel_ros.compilers.tools import UnavailableError
from accel_ros.declarations.signature import Entry
from accel_ros.errors import CompileError, InputError
from accel_ros.runtime.cuda import library
from accel_ros.runtime.cuda.library import Context, CudaError, Owned
from accel_ros.runtime.device import Device, generation
from accel_ros.runtime.driver import Binary, Request, Sizes
from accel_ros.runtime.opencl.driver import OpenCL

DEFAULT_GROUP = 256  # work-items, where the caller leaves the size to us
_MAX_BLOCK = (1024, 1024, 64)
_ERROR_LOG = (c_int * 2)(5, 6)  # the options CU_JIT_ERROR_LOG_BUFFER and its size
_PTX_INPUT = 1
_NO_BINARY_FOR_GPU = 209
_PTX_TOO_NEW = 222


def compile(device: Device, request: Request) -> Binary:
    """Machine code for this GPU, so that loading it compiles nothing."""
    architecture = device.architecture or ""
    code: str | bytes
    try:
        if request.language == "cuda":
            code, entries = nvrtc.compile_for_gpu(request.source, request.options, architecture)
        else:
            code, entries = _opencl_as_ptx(device, request)
            code = cuda_abi.translate(code)
    except (CompileError, UnavailableError) as error:
        raise CompileError(f"{request.name} does not build for {device}:\n{error}") from None
    if isinstance(code, str):
        code = _assembled(device, request.name, code)
    return Binary(code, entries, "cuda")


def load(context: Context, device: Device, name: str, binary: Binary) -> Owned:
    log = _Log()
    try:
        with context:
            module = library.created("cuModuleLoadDataEx", binary.code, *log.options)
    except CudaError as error:
        raise _refusal(device, name, binary.code, error, log) from None
    return Owned(context, module, "cuModuleUnload")


class Function:
    def __init__(self, context: Context, module: Owned, entry: Entry) -> None:
        self._module = module
        self._entry = entry
        self._local_positions = [
            at for at, argument in enumerate(entry.arguments) if argument.space == "local"
        ]
        self._parameters = c_char_p * (len(entry.arguments) + 1)
        with context:
            self.handle = library.created(
                "cuModuleGetFunction", module, (entry.symbol or entry.name).encode()
            )
            self.max_group_size = library.number("cuFuncGetAttribute", 0, self.handle)

    def suggested_group_size(self, items: int) -> int | None:
        return None

    def launches(
        self, values: Sequence[Any], size: Sizes, local: Sizes | None, offset: Sizes | None
    ) -> list[tuple[Any, ...]]:
        """For each grid: its three sizes and its block's, its bytes of shared memory, and its parameters."""
        shared = 0
        if None in values:
            values = [bytes(8) if value is None else value for value in values]
        if self._local_positions:
            values = list(values)
            starts, shared = cuda_abi.local_offsets(values[at] for at in self._local_positions)
            for position, start in zip(self._local_positions, starts, strict=True):
                values[position] = start.to_bytes(8, "little")
        grids = _grids(size, local, offset, self.max_group_size)
        if self._entry.symbol and (len(grids) > 1 or any(offset or ())):
            raise InputError(
                f"{self._entry.name} is CUDA C++, so it takes no global_offset, "
                f"and at most {cuda_abi.MAX_GRID} work-groups"
            )
        return [(sizes, shared, self._parameters(*values, range_)) for sizes, range_ in grids]


@lru_cache(maxsize=1024)
def _grids(size: Sizes, local: Sizes | None, offset: Sizes | None, limit: int) -> list[tuple[Sizes, bytes]]:
    local = local or _dividing(size, min(limit, DEFAULT_GROUP))
    block = (*local, 1, 1)[:3]
    return [((*grid, *block), range_) for grid, range_ in cuda_abi.grids(size, local, offset)]


def _dividing(size: Sizes, room: int) -> Sizes:
    """A work-group of up to `room` items that divides the range, as wide as can be."""
    local = []
    for length, limit in zip(size, _MAX_BLOCK, strict=False):
        side = next(side for side in range(min(room, limit), 0, -1) if length % side == 0)
        local.append(side)
        room //= side
    return tuple(local)


def _opencl_as_ptx(device: Device, request: Request) -> tuple[str, tuple[Entry, ...]]:
    """NVIDIA's own OpenCL compiler makes it, where the GPU has one. A Jetson has not, and needs clang."""
    for twin in OpenCL.devices():
        if twin.uuid == device.uuid:
            binary = OpenCL.compile(twin, request._replace(name="the source"))
            return binary.code.decode(), binary.entries
    return ptx.compile(request.source, request.options, device.architecture or "")


def _assembled(device: Device, name: str, text: str) -> bytes:
    code = text.encode()
    log = _Log()
    state = c_void_p()
    cubin = c_void_p()
    length = c_size_t()
    with library.primary_context(device.handle):
        library.call("cuLinkCreate_v2", *log.options, byref(state))
        try:
            library.call(
                "cuLinkAddData_v2", state, _PTX_INPUT, code, c_size_t(len(code) + 1), b"ptx", 0, None, None
            )
            library.call("cuLinkComplete", state, byref(cubin), byref(length))
            return ctypes.string_at(cubin, length.value)
        except CudaError as error:
            raise _refusal(device, name, code, error, log) from None
        finally:
            library.unchecked("cuLinkDestroy", state)


class _Log:
    """Where the driver's assembler writes its complaints."""

    def __init__(self) -> None:
        self.text = ctypes.create_string_buffer(4096)
        self.options = (2, _ERROR_LOG, (c_void_p * 2)(ctypes.addressof(self.text), len(self.text)))


def _refusal(device: Device, name: str, code: bytes, error: CudaError, log: _Log) -> Exception:
    if error.fatal:
        return error
    header = dict(re.findall(r"^\.(version|target)\s+([\w.]+)", code[:4096].decode("latin-1"), re.MULTILINE))
    cause = str(error)
    if error.status == _PTX_TOO_NEW:
        cause = (
            f"its PTX is of version {header.get('version')}, which is too new for this driver "
            f"(CUDA {device.driver}). Update the driver, or build with an NVRTC no newer than it."
        )
    elif error.status == _NO_BINARY_FOR_GPU or generation(header.get("target")) > generation(
        device.architecture
    ):
        cause = f"it is for {header.get('target', 'another GPU')}, and this GPU is {device.architecture}."
    report = log.text.value.decode(errors="replace")
    return CompileError(f"{name}: {device} refused the code: {cause}\n{report}".strip())
