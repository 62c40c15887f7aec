"""Halide generators, written in Python, as libraries for this processor that drive any OpenCL device."""

from __future__ import annotations

import ctypes
import itertools
import platform
import re
import sys
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from accel_ros.backends import Built, Job, Target, UnavailableError, run, tool
from accel_ros.declarations.firmware import Firmware
from accel_ros.declarations.signature import Argument, Entry
from accel_ros.declarations.source import digest
from accel_ros.errors import CompileError

_GLUE = Path(__file__).with_name("halide_glue.c")
_ARCHITECTURES = {"x86_64": "x86-64", "aarch64": "arm-64"}
_GENERATE = "import halide, runpy, sys; runpy.run_path(sys.argv.pop(1)); halide.main()"
_TYPES = (  # by Halide's type code, and then by bits
    {8: "char", 16: "short", 32: "int", 64: "long"},
    {1: "uchar", 8: "uchar", 16: "ushort", 32: "uint", 64: "ulong"},
    {16: "half", 32: "float", 64: "double"},
)


def targets(firmware: Firmware) -> list[Target]:
    try:
        version = distribution("halide").version
    except PackageNotFoundError:
        raise UnavailableError("Halide is not installed. Run `pip install 'halide==21.*'`.") from None
    if platform.machine() not in _ARCHITECTURES:
        raise UnavailableError(f"Halide kernels cannot be built on {platform.machine()}")
    _c_compiler()
    compiler = f"Halide {version}, glue {digest(_GLUE.read_text())[:8]}"
    return [Target("halide", compiler, kind="halide", machine=platform.machine())]


def build(job: Job, folder: Path) -> Built:
    kernel = job.kernel
    assert kernel is not None
    # The host only queues work, so it needs none of this processor's extensions.
    target = f"target={_ARCHITECTURES[platform.machine()]}-linux-opencl-user_context"
    names = ("-g", kernel.entry, "-f", "pipeline", "-r", "runtime", "-o", folder, "-e", "object,c_header")
    parameters = (f"{name}={value}" for name, value in kernel.defines)
    try:
        run(
            sys.executable,
            "-c",
            _GENERATE,
            kernel.file,
            *names,
            f"{target}-no_runtime",
            *parameters,
            cwd=folder,
        )
    except CompileError as error:
        log = re.sub(r"\.py\((\d+)\):", r".py:\1:", str(error).partition("\n")[2] or str(error))
        raise CompileError(f'{kernel.file}: the generator "{kernel.entry}" failed:\n{log}') from None
    if b"halide_opencl_run" not in (folder / "pipeline.o").read_bytes():
        raise CompileError(
            f'{kernel.file}: the generator "{kernel.entry}" schedules nothing on the device. '
            "Call gpu_tile on its outputs."
        )
    library = folder / "pipeline.so"
    headers = distribution("halide").locate_file("halide/include")
    flags = ("-shared", "-fPIC", "-O2", "-s", "-Wl,-Bsymbolic", "-I", headers, "-I", folder)
    run(
        _c_compiler(),
        *flags,
        _GLUE,
        "pipeline.o",
        "runtime.o",
        "-o",
        library,
        "-ldl",
        "-lpthread",
        "-lm",
        cwd=folder,
    )
    return Built(library, (Entry(kernel.entry, tuple(_arguments(library, kernel.file))),))


def _c_compiler() -> str:
    return tool(("cc", "gcc", "clang"), "a C compiler (`apt install gcc`)")


def _arguments(library: Path, source: Path) -> Iterator[Argument]:
    describe = ctypes.CDLL(str(library)).accel_describe
    describe.restype = ctypes.c_char_p
    is_buffer = ctypes.c_int()
    code = ctypes.c_int()
    bits = ctypes.c_int()
    for position in itertools.count():
        name = describe(position, *map(ctypes.byref, (is_buffer, code, bits)))
        if name is None:
            return
        if code.value >= len(_TYPES):
            raise CompileError(f'{source}: "{name.decode()}" must be of an integer or floating-point type')
        scalar = _TYPES[code.value][bits.value]
        if is_buffer:
            yield Argument(name.decode(), f"{scalar}*", "global")
        else:
            yield Argument(name.decode(), scalar, "private")
