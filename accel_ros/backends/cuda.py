"""PTX for the CUDA driver, from OpenCL C or CUDA C++, checked by NVIDIA's assembler.

The setting `ptx_version` is the newest version of PTX that the oldest driver in use can read.
"""

import re
from pathlib import Path

from accel_ros.backends import Built, Job, Target, UnavailableError
from accel_ros.compilers import cuda_abi, nvrtc, ptx, ptxas
from accel_ros.declarations.firmware import Firmware
from accel_ros.errors import InputError, suggest

SETTINGS = ("ptx_version",)


def targets(firmware: Firmware) -> list[Target]:
    """One language's compiler is enough. A kernel in the other then fails, and says what to install."""
    versions = []
    faults = []
    for version in (ptx.version, nvrtc.version):
        try:
            versions.append(version())
        except UnavailableError as error:
            faults.append(str(error))
    if not versions:
        raise UnavailableError(" ".join(faults))
    compiler = ", ".join([*versions, ptxas.version()])
    devices = firmware.devices or ("cuda",)
    return [Target(name, compiler, kind="cuda", devices=devices) for name in firmware.targets]


def build(job: Job, folder: Path) -> Built:
    for key in set(job.settings) - set(SETTINGS):
        raise InputError(f'unknown CUDA setting "{key}"{suggest(key, SETTINGS)}')
    if job.language == "cuda":
        text, entries = nvrtc.compile(job.source, job.options, job.target.name)
    else:
        text, entries = ptx.compile(job.source, job.options, job.target.name)
        text = cuda_abi.translate(text)
    if "ptx_version" in job.settings:
        text = _no_newer_than(job.settings["ptx_version"], text)
    path = folder / "kernel.ptx"
    path.write_text(text)
    ptxas.check(path, job.target.name)
    return Built(path, entries)


def _no_newer_than(version: str, text: str) -> str:
    """NVRTC always claims its own version. The assembler refuses an instruction that really needs it."""
    if not re.fullmatch(r"\d+\.\d", version):
        raise InputError(f'the setting "ptx_version" must be a version such as 8.2, not "{version}"')

    def lowered(directive: re.Match[str]) -> str:
        return f".version {min(directive[1], version, key=float)}"

    return re.sub(r"^\.version (\S+)", lowered, text, count=1, flags=re.MULTILINE)
