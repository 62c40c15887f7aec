"""AMD code objects: clang with ROCm's device libraries, checked by llvm-readelf."""

import os
import tempfile
from pathlib import Path

from accel_ros.backends import Built, Job, Target, UnavailableError, run
from accel_ros.compilers.clang import Clang
from accel_ros.compilers.tools import library
from accel_ros.declarations.firmware import Firmware
from accel_ros.errors import CompileError

_TRIAL = "kernel void trial(global float *x) { x[get_global_id(0)] = exp(*x); }"


def targets(firmware: Firmware) -> list[Target]:
    clang, libraries = _toolchain()
    clang.sibling("ld.lld", "lld")
    clang.sibling("llvm-readelf", "llvm")
    for name in firmware.targets:
        _try_compiling(clang, libraries, name)
    compiler = f"clang {clang.version}, device libraries of {(libraries / 'ocml.bc').stat().st_size} bytes"
    return [Target(name, compiler, devices=(name,)) for name in firmware.targets]  # ROCm names devices so


def build(job: Job, folder: Path) -> Built:
    clang, libraries = _toolchain()
    flags = _flags(libraries, job.target.name)
    source = job.write_source(folder)
    compiled = clang.compile_to(folder / "kernel.o", source, job.options, *flags, "-O3", "-c")
    linked = folder / "kernel.hsaco"
    run(clang.sibling("ld.lld", "lld"), "-shared", "--no-undefined", compiled, "-o", linked)
    entries = clang.entries(job.source, job.options, *flags)
    notes = run(clang.sibling("llvm-readelf", "llvm"), "--notes", linked)
    expected = [job.target.name, *(f"{entry.name}.kd" for entry in entries)]
    if missing := [word for word in expected if word not in notes]:
        raise CompileError(f"the code object's metadata lacks {', '.join(missing)}")
    return Built(linked, entries)


def _toolchain() -> tuple[Clang, Path]:
    """A clang, and the folder of device libraries that go with it. Bitcode needs a clang that is no older."""
    named = os.environ.get("ROCM_PATH", "/usr").rstrip("/")
    if named in ("/usr", ""):  # a distribution's own packages come before an unnamed ROCm
        folders = ["/usr/lib/*", "/usr/lib/llvm-*/lib/clang/*", "/opt/rocm"]
    else:
        folders = [named, f"{named}/lib/llvm/lib/clang/*/lib"]
    patterns = [f"{folder}/amdgcn/bitcode/ocml.bc" for folder in folders]
    libraries = library(patterns, "rocm-device-libs, or set ROCM_PATH to ROCm's folder").parent
    for folder in libraries.parents:
        if folder in (Path("/usr"), Path("/opt"), Path("/")):
            break
        for program in (folder / "llvm/bin/clang", folder / "bin/clang"):
            if program.is_file():
                return Clang(str(program)), libraries
    return Clang.installed(), libraries


def _flags(libraries: Path, processor: str) -> list[str]:
    target = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={processor}"]
    return [*target, f"--rocm-device-lib-path={libraries}", "-D__IMAGE_SUPPORT__=1"]


def _try_compiling(clang: Clang, libraries: Path, processor: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "trial.cl")
        source.write_text(_TRIAL)
        try:
            clang.compile_to(source.with_suffix(".o"), source, (), *_flags(libraries, processor), "-c")
        except CompileError as error:
            raise UnavailableError(
                f"{clang.program} cannot build for {processor} with the device libraries in {libraries}. "
                f"Set ROCM_PATH to a ROCm that has its own clang (the package rocm-llvm). {error}"
            ) from None
