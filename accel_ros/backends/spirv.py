"""SPIR-V, for any driver that takes it: clang, then llvm-spirv, checked by spirv-val."""

from pathlib import Path

from accel_ros.backends import Built, Job, Target, clang, run, tool
from accel_ros.declarations.firmware import Firmware


def targets(firmware: Firmware) -> list[Target]:
    clang.sibling("llvm-spirv", "llvm-spirv")
    tool(["spirv-val"], "spirv-tools")
    return [Target("spir64", f"clang {clang.version()}", kind="spirv", devices=firmware.devices)]


def build(job: Job, folder: Path) -> Built:
    # The driver optimises. LLVM's own passes would make types and intrinsics that SPIR-V lacks.
    flags = ("-target", "spir64", "-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes")
    typed_pointers = ("-Xclang", "-no-opaque-pointers") if clang.version().startswith(("15.", "16.")) else ()
    bitcode = clang.compile_to(
        folder / "kernel.bc", job.write_source(folder), job.options, *flags, *typed_pointers
    )
    run(
        clang.sibling("llvm-spirv", "llvm-spirv"),
        "--spirv-max-version=1.2",
        bitcode,
        "-o",
        folder / "kernel.spv",
    )
    run("spirv-val", folder / "kernel.spv")
    return Built(folder / "kernel.spv", clang.entries(job.source, job.options))
