"""Builds programs with the device's own driver, and keeps the binaries in a checksummed cache."""

import hashlib
import json
import logging
import shutil
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from accel_ros.declarations.signature import Argument, Entry
from accel_ros.declarations.source import digest
from accel_ros.errors import CompileError
from accel_ros.files import cache_folder, write_atomically
from accel_ros.runtime.devices import Device
from accel_ros.runtime.driver import cl
from accel_ros.runtime.kernel import Program

CACHE_FORMAT = 1  # part of each key, so that releases which disagree never read each other's files
CACHE_BYTES = 256 << 20
log = logging.getLogger(__name__)
warnings.filterwarnings("ignore", category=cl.CompilerWarning)  # raised for any non-empty build log


def missing_tools(device: Device) -> str | None:
    if device.platform == "PoCL" and not shutil.which("ld"):  # PoCL would abort the process
        return "PoCL needs a linker to compile. Install binutils and libc6-dev, or bring artefacts."
    return None


def from_source(
    context: cl.Context, device: Device, name: str, source: str, options: Sequence[str]
) -> Program:
    if fault := missing_tools(device):
        raise CompileError(f"{name}: {fault}")
    handle = _built(cl._cl._Program(context, source), device, name, [*options, "-cl-kernel-arg-info"])
    return Program(name, handle, _entries(handle, device), "source")


def from_binary(
    context: cl.Context, device: Device, name: str, binary: bytes, entries: tuple[Entry, ...], origin: str
) -> Program:
    """The caller has verified `binary`: drivers crash on a damaged one."""
    try:
        handle = cl._cl._Program(context, [device.handle], [binary])
    except cl.Error as error:
        raise CompileError(f"{name}: {device} refused the binary: {error}") from None
    _built(handle, device, name, [])
    return Program(name, handle, entries or _entries(handle, device), origin)


def from_spirv(
    context: cl.Context, device: Device, name: str, module: bytes, entries: tuple[Entry, ...], origin: str
) -> Program:
    try:
        handle = cl._cl._create_program_with_il(context, module)
    except cl.Error as error:
        raise CompileError(f"{name}: {device} refused the SPIR-V: {error}") from None
    return Program(name, _built(handle, device, name, []), entries, origin)


def binary_of(program: Program) -> bytes:
    return bytes(program.handle.get_info(cl.program_info.BINARIES)[0])


def through_cache(
    context: cl.Context, device: Device, name: str, source: str, options: Sequence[str]
) -> Program:
    path = cache_folder() / "programs" / digest(CACHE_FORMAT, device.fingerprint, source, list(options))
    try:
        stored = path.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            header, _, binary = stored[32:].partition(b"\n")
            path.touch()
            entries = tuple(map(Entry.from_json, json.loads(header)))
            return from_binary(context, device, name, binary, entries, "source")
        log.warning("%s: the cached binary %s is damaged; compiling again", name, path)
    except FileNotFoundError:
        pass
    except (OSError, CompileError) as error:
        log.warning("%s: cannot use the cached binary (%s); compiling again", name, error)
    program = from_source(context, device, name, source, options)
    body = json.dumps([asdict(entry) for entry in program.entries]).encode() + b"\n" + binary_of(program)
    try:
        write_atomically(path, hashlib.sha256(body).digest() + body)
        _trim(path.parent)
    except OSError as error:
        log.warning("%s: cannot cache the binary: %s", name, error)
    return program


def _built(handle: Any, device: Device, name: str, options: Sequence[str]) -> Any:
    try:
        handle._build(" ".join(options).encode(), [device.handle])
    except cl.Error as error:
        report = handle.get_build_info(device.handle, cl.program_build_info.LOG).strip()
        raise CompileError(f"{name} does not build for {device}:\n{report or error}") from None
    return handle


def _entries(handle: Any, device: Device) -> tuple[Entry, ...]:
    # Before pyopencl 2024.3, the kernels of `all_kernels` cannot answer work-group queries.
    return tuple(_entry(cl.Kernel(handle, kernel.function_name), device) for kernel in handle.all_kernels())


def _entry(kernel: cl.Kernel, device: Device) -> Entry:
    info, spaces = cl.kernel_arg_info, cl.kernel_arg_address_qualifier
    arguments = tuple(
        Argument(
            kernel.get_arg_info(position, info.NAME).removeprefix("_cl_"),  # PoCL renames `step` and its like
            kernel.get_arg_info(position, info.TYPE_NAME),
            spaces.to_string(kernel.get_arg_info(position, info.ADDRESS_QUALIFIER)).lower(),
        )
        for position in range(kernel.num_args)
    )
    size = tuple(kernel.get_work_group_info(cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE, device.handle))
    return Entry(kernel.function_name, arguments, size if any(size) else None)


def _trim(folder: Path) -> None:
    """Every new set of coefficients is a new program, so the least recently used must go."""
    total = 0
    for status, path in sorted(
        ((path.stat(), path) for path in folder.iterdir()), key=lambda f: -f[0].st_mtime
    ):
        total += status.st_size
        if total > CACHE_BYTES:
            path.unlink(missing_ok=True)
