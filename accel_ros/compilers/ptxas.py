"""NVIDIA's assembler, which validates PTX on a machine that has no GPU."""

from __future__ import annotations

import re
import shutil
from functools import cache
from pathlib import Path

from accel_ros.compilers.nvrtc import INSTALL
from accel_ros.compilers.tools import UnavailableError, run


@cache
def program() -> str | None:
    """The one in NVIDIA's wheel, or else the toolkit's."""
    try:
        from cuda.pathfinder import find_nvidia_binary_utility
    except ImportError:
        return shutil.which("ptxas")
    return find_nvidia_binary_utility("ptxas") or shutil.which("ptxas")


def version() -> str:
    if not program():
        raise UnavailableError(f"NVIDIA's assembler, ptxas, is missing. {INSTALL}")
    return "ptxas " + "".join(re.findall(r", V([\d.]+)", run(program(), "--version")))


def check(path: Path, processor: str) -> None:
    """Raises `CompileError` unless the PTX at `path` assembles for `processor`."""
    run(program(), "--gpu-name", processor, path.name, "-o", f"{path.stem}.cubin", cwd=path.parent)
