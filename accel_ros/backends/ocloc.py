"""Intel GPU binaries, built and checked by Intel's offline compiler."""

import tempfile
from pathlib import Path

from accel_ros.backends import Built, Job, Target, clang, run, tool
from accel_ros.declarations.firmware import Firmware
from accel_ros.errors import CompileError


def targets(firmware: Firmware) -> list[Target]:
    clang.program()  # ocloc does not tell the signatures
    program = tool(["ocloc"], "intel-opencl-icd (or intel-ocloc)")
    with tempfile.TemporaryDirectory() as folder:  # it also writes the answer to a file
        version = run(program, "query", "OCL_DRIVER_VERSION", cwd=Path(folder))
    return [Target(name, f"ocloc {version.strip()}", devices=firmware.devices) for name in firmware.targets]


def build(job: Job, folder: Path) -> Built:
    output = ("--format", "zebin", "-output", "kernel", "-output_no_suffix")
    options = ("-options", " ".join(job.options)) if job.options else ()
    source = job.write_source(folder).name
    run("ocloc", "compile", "-file", source, "-device", job.target.name, *output, *options, cwd=folder)
    # Its releases differ in whether they add a suffix.
    binary = next(filter(Path.is_file, [folder / "kernel.bin", folder / "kernel"]), None)
    if binary is None:
        raise CompileError("ocloc reported success, but left no file")
    binary = binary.rename(folder / "kernel.zebin")
    run("ocloc", "validate", "-file", binary, cwd=folder)
    return Built(binary, clang.entries(job.source, job.options))
