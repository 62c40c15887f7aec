"""SPIR-V, for any driver that takes it: clang, then llvm-spirv, checked by spirv-val."""

from pathlib import Path

from accel_ros.backends import Built, Job, Target, run, tool
from accel_ros.compilers.clang import SPIR, UNOPTIMISED_IR, Clang
from accel_ros.declarations.firmware import Firmware


def targets(firmware: Firmware) -> list[Target]:
    clang = Clang.installed()
    clang.sibling("llvm-spirv", "llvm-spirv")
    tool(["spirv-val"], "spirv-tools")
    return [Target("spir64", f"clang {clang.version}", kind="spirv", devices=firmware.devices)]


def build(job: Job, folder: Path) -> Built:
    clang = Clang.installed()
    # The driver optimises. LLVM's own passes would make types and intrinsics that SPIR-V lacks.
    flags = [*SPIR, "-c", *UNOPTIMISED_IR]
    if clang.major in (15, 16):
        flags += ["-Xclang", "-no-opaque-pointers"]
    bitcode = clang.compile_to(folder / "kernel.bc", job.write_source(folder), job.options, *flags)
    module = folder / "kernel.spv"
    run(clang.sibling("llvm-spirv", "llvm-spirv"), "--spirv-max-version=1.2", bitcode, "-o", module)
    run("spirv-val", module)
    return Built(module, clang.entries(job.source, job.options))
