"""AMD code objects: clang with ROCm's device libraries, checked by llvm-readelf."""

import os
from pathlib import Path

from accel_ros.backends import Built, Job, Target, clang, run
from accel_ros.declarations.firmware import Firmware
from accel_ros.errors import CompileError


def targets(firmware: Firmware) -> list[Target]:
    clang.sibling("ld.lld", "lld")
    clang.sibling("llvm-readelf", "llvm")
    compiler = f"clang {clang.version()}, device libraries of {_libraries().stat().st_size} bytes"
    return [Target(name, compiler, devices=(name,)) for name in firmware.targets]  # ROCm names devices so


def build(job: Job, folder: Path) -> Built:
    flags = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={job.target.name}"]
    flags += [f"--rocm-device-lib-path={_libraries().parent}"]
    compiled = clang.compile_to(
        folder / "kernel.o", job.write_source(folder), job.options, *flags, "-O3", "-c"
    )
    linked = folder / "kernel.hsaco"
    run(clang.sibling("ld.lld", "lld"), "-shared", "--no-undefined", compiled, "-o", linked)
    entries = clang.entries(job.source, job.options, *flags)
    notes = run(clang.sibling("llvm-readelf", "llvm"), "--notes", linked)
    if missing := [
        word for word in (job.target.name, *(f"{e.name}.kd" for e in entries)) if word not in notes
    ]:
        raise CompileError(f"the code object's metadata lacks {', '.join(missing)}")
    return Built(linked, entries)


def _libraries() -> Path:
    folders = ("/usr/lib/*", "/usr/lib/llvm-*/lib/clang/*", os.environ.get("ROCM_PATH", "/opt/rocm"))
    return clang.library([f"{folder}/amdgcn/bitcode/ocml.bc" for folder in folders], "rocm-device-libs")
