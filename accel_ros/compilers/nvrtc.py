"""CUDA C++ to PTX, with NVIDIA's run-time compiler. It needs neither a GPU nor a host compiler."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from accel_ros.compilers.tools import UnavailableError
from accel_ros.declarations.signature import Argument, Entry
from accel_ros.declarations.source import INSTANTIATE
from accel_ros.errors import CompileError

INSTALL = "Run `pip install 'accel_ros[cuda]'`."
# NVRTC has no host headers. What device code uses of these is built in, or is in CUDA's own C++ library.
_STANDARD_HEADERS = {
    ("cassert", "assert.h", "cstdio", "stdio.h", "cstdlib", "stdlib.h", "cstring", "string.h"): "",
    ("cfloat", "float.h"): """
        #define FLT_MAX 0x1.fffffep127f
        #define FLT_MIN 0x1p-126f
        #define FLT_EPSILON 0x1p-23f
        #define DBL_MAX 0x1.fffffffffffffp1023
        #define DBL_MIN 0x1p-1022
        #define DBL_EPSILON 0x1p-52
    """,
    ("climits", "limits.h"): "#include <cuda/std/climits>",
    ("cmath", "math.h"): "#include <cuda/std/cmath>\n#define M_PI 3.14159265358979323846",
    ("cstddef", "stddef.h"): "#include <cuda/std/cstddef>",
    ("cstdint", "stdint.h"): "#include <cuda/std/cstdint>",
    ("limits",): "#include <cuda/std/limits>",
    ("type_traits",): "#include <cuda/std/type_traits>",
}
_AS_STD = "\nnamespace cuda { namespace std {} }\nnamespace std { using namespace ::cuda::std; }\n"
_HOST_CODE = (
    "NVRTC compiles device code only. Put host functions and their headers inside `#ifndef __CUDACC_RTC__`."
)


@dataclass(frozen=True)
class _Compiled:
    ptx: str
    cubin: bytes  # empty for a virtual architecture
    names: dict[str, str]  # by symbol, of the instances that the source asked for


def compile(source: str, options: Sequence[str], processor: str) -> tuple[str, tuple[Entry, ...]]:
    """The PTX for `processor`, such as "sm_87", and its kernels."""
    number = _known_processor(processor)
    code = _compiled(source, options, f"compute_{number}")
    return code.ptx, _entries(code, source, options, number)


def compile_for_gpu(source: str, options: Sequence[str], processor: str) -> tuple[bytes, tuple[Entry, ...]]:
    """A module for a GPU at hand. It is a cubin if NVRTC knows the GPU, since NVRTC is often newer than the
    driver, which would refuse its PTX.
    """
    number = _known_processor(processor)
    code = _compiled(source, options, f"sm_{number}")
    module = code.cubin if processor == f"sm_{number}" else code.ptx.encode()
    return module, _entries(code, source, options, number)


def version() -> str:
    _, major, minor = _bindings().nvrtcVersion()
    return f"NVRTC {major}.{minor}"


@cache
def _bindings() -> Any:
    try:
        import elftools  # noqa: F401
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()  # loads the library
    except (ImportError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise UnavailableError(f"CUDA C++ needs NVRTC and pyelftools ({reason}). {INSTALL}") from None
    return nvrtc


def _entries(code: _Compiled, source: str, options: Sequence[str], number: str) -> tuple[Entry, ...]:
    from accel_ros.compilers import dwarf  # which needs a package of the `cuda` extra

    # Only a debug build has the names and layouts of the arguments.
    debug = _compiled(source, [*options, "--device-debug"], f"sm_{number}")
    entries = []
    for entry in dwarf.entries(debug.cubin, re.findall(r"\.entry ([\w$]+)", code.ptx)):
        arguments = entry.arguments
        if _uses_dynamic_shared_memory(code.ptx, entry):
            arguments += (Argument("shared", "void*", "local"),)
        name = code.names.get(entry.symbol or "", entry.name)
        entries.append(replace(entry, name=name, arguments=arguments))
    return tuple(entries)


def _for_cuda(options: Sequence[str]) -> list[str]:
    """A `.cu` override also gets the options that were declared for the OpenCL version."""
    kept = [option for option in options if not option.startswith("-cl-")]
    if "-cl-fast-relaxed-math" in options:
        kept.append("--use_fast_math")
    return kept


def _known_processor(processor: str) -> str:
    """A GPU may be newer than NVRTC. It runs the PTX of any earlier one."""
    _, supported = _bindings().nvrtcGetSupportedArchs()
    wanted = processor.removeprefix("sm_")
    if not wanted.isdecimal():  # such as 90a
        return wanted
    return str(max((number for number in supported if number <= int(wanted)), default=wanted))


def _compiled(source: str, options: Sequence[str], architecture: str) -> _Compiled:
    nvrtc = _bindings()
    headers = {
        name.encode(): f"{text}{_AS_STD}".encode()
        for names, text in _STANDARD_HEADERS.items()
        for name in names
    }
    _, program = nvrtc.nvrtcCreateProgram(
        source.encode(), b"kernel.cu", len(headers), list(headers.values()), list(headers)
    )

    def output(kind: str) -> bytes:
        _, size = getattr(nvrtc, f"nvrtcGet{kind}Size")(program)
        data = bytearray(size)
        if size:
            getattr(nvrtc, f"nvrtcGet{kind}")(program, data)
        return bytes(data)

    try:
        instances = re.findall(rf"^{INSTANTIATE}(.*)$", source, re.MULTILINE)
        for name in instances:
            nvrtc.nvrtcAddNameExpression(program, name.encode())
        flags = [f"--gpu-architecture={architecture}", *_include_options(), *_for_cuda(options)]
        words = [flag.encode() for flag in flags]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(words), words)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise CompileError(
                _report(output("ProgramLog").rstrip(b"\0").decode(errors="replace") or status.name)
            )
        names = {nvrtc.nvrtcGetLoweredName(program, name.encode())[1].decode(): name for name in instances}
        return _Compiled(output("PTX").rstrip(b"\0").decode(), output("CUBIN"), names)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


@cache
def _include_options() -> list[str]:
    from cuda.pathfinder import find_nvidia_header_directory

    folders = map(find_nvidia_header_directory, ("cudart", "cccl", "nvcc"))
    return [f"--include-path={folder}" for folder in folders if folder]


def _report(log: str) -> str:
    """The log with its places as `file:line`, which editors follow."""
    report = "NVRTC failed:\n" + re.sub(r"^(\S[^\n(]*)\((\d+)\):", r"\1:\2:", log.strip(), flags=re.MULTILINE)
    if "host function" in log or "open source file" in log:
        return f"{report}\n{_HOST_CODE}"
    return report


def _uses_dynamic_shared_memory(ptx: str, entry: Entry) -> bool:
    """Whether the kernel, or a function that it calls, names an `extern __shared__` array."""
    arrays = set(re.findall(r"^\.extern \.shared .* ([\w$]+)\[\];", ptx, re.MULTILINE))
    definition = r"\.(?:entry|func) +(?:\([^)]*\) *)?([\w$]+)[^;{]*\{(.*?)^\}\s*$"
    bodies = dict(re.findall(definition, ptx, re.MULTILINE | re.DOTALL))
    reached = [entry.symbol]
    for function in reached:
        names = set(re.findall(r"[\w$]+", bodies.get(function, "")))
        if names & arrays:
            return True
        reached += names.intersection(bodies).difference(reached)
    return False
