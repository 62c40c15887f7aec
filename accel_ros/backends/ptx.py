"""NVIDIA PTX: clang with libclc, checked by ptxas where CUDA's toolkit is installed."""

import re
import shutil
from pathlib import Path

from accel_ros.backends import Built, Job, Target, clang, run
from accel_ros.declarations.firmware import Firmware
from accel_ros.declarations.signature import Entry
from accel_ros.declarations.source import digest
from accel_ros.errors import CompileError

_BUILTINS = Path(__file__).with_name("ptx_builtins.cl")
# A function's name, and the ; or { that makes it a declaration or a definition.
_FUNCTION = re.compile(r"^(?:\.\w+ +)?\.func +(?:\(.*?\) +)?([\w$]+)[^;{]*([;{])", re.MULTILINE)


def targets(firmware: Firmware) -> list[Target]:
    compiler = f"clang {clang.version()}, {digest(_libclc().stat().st_size, _BUILTINS.read_text())[:8]}"
    return [Target(name, compiler, devices=firmware.devices) for name in firmware.targets]


def build(job: Job, folder: Path) -> Built:
    target = ["-target", "nvptx64-nvidia-nvcl", f"-march={job.target.name}", "-Wno-linker-warnings"]
    target += ["-Xclang", "-target-feature", "-Xclang", "+ptx70"]
    builtins = clang.compile_to(folder / "builtins.bc", _BUILTINS, (), *target, "-O2", "-c", "-emit-llvm")
    flags = [
        word
        for path in (builtins, _libclc())
        for word in ("-Xclang", "-mlink-builtin-bitcode", "-Xclang", path)
    ]
    if "-cl-fp32-correctly-rounded-divide-sqrt" not in job.options:  # as the driver's own compiler does
        flags += ["-mllvm", "-nvptx-prec-divf32=1", "-mllvm", "-nvptx-prec-sqrtf32=0"]
    path = clang.compile_to(
        folder / "kernel.ptx", job.write_source(folder), job.options, *target, *flags, "-O3", "-S"
    )
    entries = clang.entries(job.source, job.options, *target)
    text = path.read_text()
    if missing := _undefined(text):
        raise CompileError(
            f"libclc lacks {', '.join(missing)} for PTX. Give the kernel "
            "`firmware: {ptx: {skip: true}}`, or build `local` on a machine with the GPU."
        )
    path.write_text(_with_work_group_sizes(text, entries))
    if shutil.which("ptxas"):
        # Each CUDA release drops old processors, so take a late one that all of them know.
        processor = max(job.target.name, "sm_80", key=lambda name: (len(name), name))
        run("ptxas", "--gpu-name", processor, path, "-o", folder / "kernel.cubin")
    return Built(path, entries)


def _undefined(text: str) -> list[str]:
    """For OpenCL, clang does not mark such functions `.extern`."""
    found = _FUNCTION.findall(text)
    return sorted({_demangled(name) for name, _ in found if (name, "{") not in found})


def _demangled(symbol: str) -> str:
    found = re.match(r"_Z(\d+)(\w+)", symbol)
    return found[2][: int(found[1])] if found else symbol


def _libclc() -> Path:
    package = f"libclc-{clang.version().partition('.')[0]}"
    return clang.library([f"/usr/{folder}/clc/nvptx64--nvidiacl.bc" for folder in ("lib*", "share")], package)


def _with_work_group_sizes(text: str, entries: tuple[Entry, ...]) -> str:
    """clang drops `reqd_work_group_size`, from which the driver budgets each kernel's registers."""
    for entry in entries:
        if entry.work_group_size:
            size = ", ".join(map(str, entry.work_group_size))
            text = re.sub(rf"\.entry {entry.name}\([^)]*\)\n", rf"\g<0>.reqntid {size}\n", text)
    return text
