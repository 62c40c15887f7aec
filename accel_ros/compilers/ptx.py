"""OpenCL C to PTX for NVIDIA's OpenCL driver, with clang and libclc. `cuda_abi` makes it fit for CUDA's."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from accel_ros.compilers.clang import UNOPTIMISED_IR, Clang
from accel_ros.compilers.tools import library, run
from accel_ros.declarations.signature import Entry
from accel_ros.declarations.source import digest
from accel_ros.errors import CompileError
from accel_ros.files import cache_folder, read_with_checksum, write_with_checksum

_BUILTINS = Path(__file__).with_name("ptx_builtins.cl")
_NEWEST_PROCESSOR = 80  # that PTX 7.0 and every clang know. Later GPUs run its code.
# A function's name, and the ; or { that makes it a declaration or a definition.
_FUNCTION = re.compile(r"^(?:\.\w+ +)?\.func +(?:\(.*?\) +)?([\w$]+)[^;{]*([;{])", re.MULTILINE)


def options_for_generation(generation: int) -> list[str]:
    """The options that tell our own kernels that a GPU, such as 52 for sm_52, has no dot product."""
    return ["-DACCEL_ROS_BEFORE_SM_61"] if generation < 61 else []


def version() -> str:
    """Changes when the output could. Raises `UnavailableError` without clang or libclc."""
    clang = Clang.installed()
    return f"clang {clang.version}, {digest(_libclc(clang).stat().st_size, _BUILTINS.read_text())[:8]}"


def compile(source: str, options: Sequence[str], processor: str) -> tuple[str, tuple[Entry, ...]]:
    """The PTX for `processor`, such as "sm_87", and its kernels."""
    clang = Clang.installed()
    machine = _machine_flags(processor)
    target = (*machine, "-Xclang", "-cl-ext=+cl_khr_int64_base_atomics,+cl_khr_int64_extended_atomics")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path = folder / "kernel.cl"
        path.write_text(source, encoding="utf-8")
        link = ["-Wno-linker-warnings"]
        for bitcode in (_builtins(clang, target, folder), _libclc(clang)):
            link += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(bitcode)]
        module = clang.compile_to(
            folder / "kernel.ll", path, options, *target, *link, "-O3", "-S", *UNOPTIMISED_IR
        )
        module.write_text(_ready_for_inlining(module.read_text()))
        output = folder / "kernel.ptx"
        run(clang.program, *machine, *_precision_flags(options), "-O3", "-S", module, "-o", output)
        ptx = output.read_text()
    if missing := _undefined(ptx):
        raise CompileError(f"libclc lacks {', '.join(missing)} for PTX.")
    entries = clang.entries(source, options, *target)
    return _with_work_group_sizes(ptx, entries), entries


def _machine_flags(processor: str) -> tuple[str, ...]:
    found = re.fullmatch(r"sm_(\d+)[a-z]?", processor)
    if not found:
        raise CompileError(f'"{processor}" is not an NVIDIA architecture, such as sm_87')
    architecture = f"-march=sm_{min(int(found[1]), _NEWEST_PROCESSOR)}"
    isa = ("-Xclang", "-target-feature", "-Xclang", "+ptx70")
    no_toolkit = "--cuda-path=/nonexistent"  # clang would raise the version of PTX to a toolkit's
    return (
        "-target",
        "nvptx64-nvidia-nvcl",
        architecture,
        *isa,
        *options_for_generation(int(found[1])),
        no_toolkit,
        "-fno-crash-diagnostics",
    )


def _precision_flags(options: Sequence[str]) -> tuple[str, ...]:
    """Division and square roots as the driver's own compiler makes them."""
    if "-cl-fp32-correctly-rounded-divide-sqrt" in options:
        return ()
    return ("-mllvm", "-nvptx-prec-divf32=1", "-mllvm", "-nvptx-prec-sqrtf32=0")


def _builtins(clang: Clang, target: Sequence[str], folder: Path) -> Path:
    """Our built-in functions as bitcode. They take longer to compile than most kernels, so it is kept."""
    compiled = folder / "builtins.bc"
    kept = cache_folder() / "ptx_builtins" / digest(version(), target)
    with suppress(OSError):
        if bitcode := read_with_checksum(kept):
            compiled.write_bytes(bitcode)
            return compiled
    # Without the whole header, a definition would hide the function's other overloads.
    flags = ("-include", "opencl-c.h", "-O2", "-c", "-emit-llvm")
    bitcode = clang.compile_to(compiled, _BUILTINS, (), *target, *flags).read_bytes()
    write_with_checksum(kept, bitcode)
    return compiled


def _libclc(clang: Clang) -> Path:
    patterns = [f"/usr/{folder}/clc/nvptx64--nvidiacl.bc" for folder in ("lib*", "share")]
    return library(patterns, f"libclc-{clang.major}")


def _ready_for_inlining(module: str) -> str:
    """PTX cannot call a kernel, yet clang forbids inlining one. A helper that no kernel calls may go."""
    module = re.sub(r"^(attributes .*) noinline\b", r"\1 alwaysinline", module, flags=re.MULTILINE)
    module = re.sub(r"^(attributes .*) optnone\b", r"\1", module, flags=re.MULTILINE)
    return re.sub(r"^define dso_local (?!.*!kernel_arg_)", "define internal ", module, flags=re.MULTILINE)


def _undefined(ptx: str) -> list[str]:
    """For OpenCL, clang does not mark such functions `.extern`."""
    found = _FUNCTION.findall(ptx)
    return sorted({_demangled(name) for name, _ in found if (name, "{") not in found})


def _demangled(symbol: str) -> str:
    found = re.match(r"_Z(\d+)(\w+)", symbol)
    return found[2][: int(found[1])] if found else symbol


def _with_work_group_sizes(ptx: str, entries: tuple[Entry, ...]) -> str:
    """clang drops `reqd_work_group_size`, from which the driver budgets each kernel's registers."""
    for entry in entries:
        if entry.work_group_size:
            size = ", ".join(map(str, entry.work_group_size))
            ptx = re.sub(rf"\.entry {entry.name}\([^)]*\)\n(?!\.reqntid)", rf"\g<0>.reqntid {size}\n", ptx)
    return ptx
