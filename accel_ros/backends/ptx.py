"""PTX for NVIDIA's OpenCL driver: clang with libclc, checked by ptxas where that is installed."""

from pathlib import Path

from accel_ros.backends import Built, Job, Target
from accel_ros.compilers import ptx, ptxas
from accel_ros.declarations.firmware import Firmware


def targets(firmware: Firmware) -> list[Target]:
    return [Target(name, ptx.version(), devices=firmware.devices) for name in firmware.targets]


def build(job: Job, folder: Path) -> Built:
    text, entries = ptx.compile(job.source, job.options, job.target.name)
    path = folder / "kernel.ptx"
    path.write_text(text)
    if ptxas.program():
        # Each CUDA release drops old processors, so take a late one that all of them know.
        ptxas.check(path, "sm_80")
    return Built(path, entries)
