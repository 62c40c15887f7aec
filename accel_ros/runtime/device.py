"""What is known of a device before it is opened."""

import re
import shutil
from dataclasses import dataclass, field
from typing import Any

from accel_ros.declarations.firmware import Limits
from accel_ros.runtime.environment import cpu_flags


@dataclass(frozen=True)
class Device:
    name: str
    type: str  # "gpu", "accelerator" or "cpu"
    platform: str
    vendor: str
    driver: str
    uuid: str | None
    pci: str | None
    architecture: str | None  # CUDA's "sm_87", or Intel's IP version "12.55.8"
    features: tuple[str, ...]
    simulated: bool
    unfit: str | None  # why it cannot run our own kernels, so that only its name or type selects it
    compute_units: int
    memory: int  # bytes, like the next two
    max_allocation: int
    local_memory: int
    max_work_group_size: int
    shares_host_memory: bool
    fingerprint: str  # a native binary runs only where this is the same
    api: str  # a key of `devices.DRIVERS`
    handle: Any = field(repr=False)  # the API's own

    @property
    def works_in_host_memory(self) -> bool:
        """With no copy and no mapping. Under OpenCL, a GPU with unified memory needs the second."""
        return self.shares_host_memory and (self.type == "cpu" or self.api == "cuda")

    @property
    def limits(self) -> Limits:
        """What pipelines are generated for. A simulator gets the GPU's schedule."""
        # Mesa's llvmpipe silently ends a work-item's loops after 65535 rounds, and a CPU's strips take more.
        on_cpu = self.type == "cpu" and not self.simulated and not self.name.startswith("llvmpipe")
        clang = on_cpu and self.platform == "PoCL"
        avx512 = clang and "avx512bw" in cpu_flags()
        return Limits("cpu" if on_cpu else "gpu", self.local_memory, clang, avx512)

    def missing_tools(self) -> str | None:
        if self.platform == "PoCL" and not shutil.which("ld"):  # PoCL would abort the process
            return "PoCL needs a linker to compile. Install binutils and libc6-dev, or bring artefacts."
        return None

    def __str__(self) -> str:
        return f"{self.name} ({self.platform})"


def generation(architecture: str | None) -> int:
    """87 for NVIDIA's "sm_87". A GPU runs the PTX of its own generation and of earlier ones."""
    found = re.match(r"sm_(\d+)", architecture or "")
    return int(found[1]) if found else 0
