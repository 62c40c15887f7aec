"""Builds and loads OpenCL programs, and reads their signatures."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from accel_ros.compilers import probe, ptx
from accel_ros.declarations.signature import Argument, Entry
from accel_ros.errors import CompileError
from accel_ros.runtime.device import Device
from accel_ros.runtime.driver import Binary, Request

_QUALIFIERS = cl.kernel_arg_address_qualifier
_SPACES = {
    _QUALIFIERS.GLOBAL: "global",
    _QUALIFIERS.CONSTANT: "constant",
    _QUALIFIERS.LOCAL: "local",
    _QUALIFIERS.PRIVATE: "private",
    # XRT has numbers of its own. The last is a stream between kernels, which takes a null pointer.
    **dict(enumerate(("private", "global", "constant", "local", "global"))),
}
_ACCESS = {
    getattr(cl.kernel_arg_access_qualifier, name.upper()): name
    for name in ("read_only", "write_only", "read_write")
}
warnings.filterwarnings("ignore", category=cl.CompilerWarning)  # raised for any non-empty build log


def compile(device: Device, request: Request) -> Binary:
    name, source, options, language, layouts = request
    if language != "opencl":
        raise CompileError(f"{name} is {language}, which {device} does not compile")

    def built(text: str) -> Any:
        program = cl._cl._Program(context, text)
        _build(program, device, name, [*options, *_own_options(device), "-cl-kernel-arg-info"])
        return program

    def run_probe(text: str, count: int) -> list[int]:
        answers = np.empty(count, np.uint32)
        buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, answers.nbytes)
        queue = cl.CommandQueue(context)
        cl.Kernel(built(text), probe.ENTRY)(queue, (1,), (1,), buffer)
        cl.enqueue_copy(queue, answers, buffer)
        return list(map(int, answers))

    try:
        context = cl.Context([device.handle])
        program = built(source)
        code = bytes(program.get_info(cl.program_info.BINARIES)[0])
        entries = _entries(program, device)
        if layouts:
            entries = probe.with_layouts(
                entries, source, options, device.handle.extensions.split(), run_probe
            )
    except cl.Error as error:
        raise CompileError(f"{name}: {device} cannot compile it: {device.unfit or error}") from None
    if not code:
        raise CompileError(f"{name}: {device} gave no binary")
    return Binary(code, entries)


def load(context: cl.Context, device: Device, name: str, binary: Binary) -> tuple[Any, tuple[Entry, ...]]:
    try:
        if binary.kind == "spirv":
            program = cl._cl._create_program_with_il(context, binary.code)
        else:
            program = cl._cl._Program(context, [device.handle], [binary.code])
    except cl.Error as error:
        cause = str(error)
        if device.type == "accelerator" and error.code == cl.status_code.OUT_OF_RESOURCES:
            cause = (
                "an FPGA holds one program at a time, and another is loaded. "
                "Give the kernels the same `xclbin` setting (vitis_link_kernel in CMake)."
            )
        what = "SPIR-V" if binary.kind == "spirv" else "binary"
        raise CompileError(f"{name}: {device} refused the {what}: {cause}") from None
    _build(program, device, name, [])
    try:
        return program, binary.entries or _entries(program, device)
    except cl.Error as error:
        raise CompileError(f"{name}: {device} does not tell the binary's signatures: {error}") from None


def _own_options(device: Device) -> list[str]:
    if "ptx" not in device.features:
        return []
    return ptx.options_for_generation(
        10 * device.handle.compute_capability_major_nv + device.handle.compute_capability_minor_nv
    )


def _build(program: Any, device: Device, name: str, options: Sequence[str]) -> None:
    try:
        program._build(" ".join(options).encode(), [device.handle])
    except cl.Error as error:
        report = program.get_build_info(device.handle, cl.program_build_info.LOG).strip()
        caveat = f", for {device.unfit}" if device.unfit else ""
        raise CompileError(f"{name} does not build for {device}{caveat}:\n{report or error}") from None


def _entries(program: Any, device: Device) -> tuple[Entry, ...]:
    # Before pyopencl 2024.3, the kernels of `all_kernels` cannot answer work-group queries.
    return tuple(_entry(cl.Kernel(program, kernel.function_name), device) for kernel in program.all_kernels())


def _entry(kernel: cl.Kernel, device: Device) -> Entry:
    info = cl.kernel_arg_info
    arguments = tuple(
        Argument(
            kernel.get_arg_info(position, info.NAME).removeprefix("_cl_"),  # PoCL renames `step` and its like
            kernel.get_arg_info(position, info.TYPE_NAME),
            _SPACES[kernel.get_arg_info(position, info.ADDRESS_QUALIFIER)],
            access=_ACCESS.get(kernel.get_arg_info(position, info.ACCESS_QUALIFIER), ""),
        )
        for position in range(kernel.num_args)
    )
    size = tuple(kernel.get_work_group_info(cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE, device.handle))
    return Entry(kernel.function_name, arguments, size if any(size) else None)
