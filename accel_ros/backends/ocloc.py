"""Intel GPU binaries, built and checked by Intel's offline compiler."""

import re
import subprocess
import tempfile
from pathlib import Path

from accel_ros.backends import Built, Job, Target, run, tool
from accel_ros.compilers import llvm_ir
from accel_ros.declarations.firmware import Firmware
from accel_ros.declarations.signature import Entry
from accel_ros.errors import CompileError


def targets(firmware: Firmware) -> list[Target]:
    program = tool(["ocloc"], "intel-opencl-icd (or intel-ocloc)")
    with tempfile.TemporaryDirectory() as folder:  # it also writes the answer to a file
        version = run(program, "query", "OCL_DRIVER_VERSION", cwd=Path(folder))
    return [
        Target(name, f"ocloc {version.strip()}", devices=_selectors(name) or firmware.devices)
        for name in firmware.targets
    ]


def build(job: Job, folder: Path) -> Built:
    job.write_source(folder)
    entries = _entries(job, folder)
    # With SPIR-V inside, the binary would load on any Intel GPU, whose driver would silently compile that.
    _compile(job, folder, "kernel", job.options, "--format", "zebin", "-exclude_ir")
    # Its releases differ in whether they add a suffix.
    binary = next(filter(Path.is_file, [folder / "kernel.bin", folder / "kernel"]), None)
    if binary is None:
        raise CompileError("ocloc reported success, but left no file")
    binary = binary.rename(folder / "kernel.zebin")
    run("ocloc", "validate", "-file", binary, cwd=folder)
    return Built(binary, entries)


def _selectors(name: str) -> tuple[str, ...]:
    """The IP versions of an architecture, or of a family such as dg2. Each stands for all its revisions."""
    if re.fullmatch(r"\d+\.\d+\.\d+", name):
        return (f"ip:{name}",)
    members = re.findall(rf"\b{re.escape(name)}-\w+", _answer("compile", "--help"))
    versions = _ip_versions(name) or [version for member in members for version in _ip_versions(member)]
    return tuple(f"ip:{version}" for version in sorted(set(versions)))


def _ip_versions(name: str) -> list[str]:
    return re.findall(r"^(\d+\.\d+)\.\d+$", _answer("ids", name), re.MULTILINE)


def _answer(*question: str) -> str:
    """ocloc reports a failure when it prints its help, or does not know a name."""
    return subprocess.run(["ocloc", *question], capture_output=True, text=True).stdout


def _entries(job: Job, folder: Path) -> tuple[Entry, ...]:
    """The signatures by Intel's own front end, which alone knows the target's extensions and macros."""
    _compile(job, folder, "signatures", (*job.options, *llvm_ir.SIGNATURE_OPTIONS), "-llvm_text", "-spv_only")
    module = folder / "signatures.ll"
    if not module.is_file():
        raise CompileError(f"ocloc reported success, but left no {module.name}")
    return llvm_ir.entries(module.read_text(errors="replace"))


def _compile(job: Job, folder: Path, output: str, options: tuple[str, ...], *flags: str) -> None:
    files = ("-file", "kernel.cl", "-output", output, "-output_no_suffix")
    if options:
        flags += ("-options", " ".join(options))
    run("ocloc", "compile", *files, "-device", job.target.name, *flags, cwd=folder)
