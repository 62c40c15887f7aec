"""Makes PoCL 3.0 compile for the instructions that this processor has, whatever its LLVM calls it.

PoCL picks its built-in functions by the processor's features, but compiles for LLVM's name for it. A
processor that is newer than LLVM breaks that. Zen 4 is taken for Zen 3, so the AVX-512 built-ins cannot be
compiled and the process ends. Zen 5 is called "generic", a name that LLVM then refuses.

From 3.1 on, a distribution's PoCL takes the name from the features too. But 3.0 is the only version on PyPI,
and has no setting for the name. It keeps it in the device object, just after the target triple, and reads it
at each build. So we find that pair, and name a known processor instead.
"""

import ctypes
import logging
import os
from collections.abc import Set
from pathlib import Path
from typing import Any

from accel_ros.runtime.environment import cpu_flags

_AVX2 = {"avx2", "fma", "bmi1", "bmi2", "f16c", "movbe"}
_AVX512 = _AVX2 | {"avx512f", "avx512cd", "avx512dq", "avx512bw", "avx512vl"}
_ICELAKE = _AVX512 | {"avx512vbmi", "avx512_vbmi2", "avx512ifma", "avx512_vnni", "avx512_bitalg", "gfni"}
# Each has every feature of the processor that PoCL's built-ins were compiled for, or they are not inlined.
# PoCL keeps a pointer into these strings, which live as long as the module.
_STAND_INS = {b"icelake-server": _ICELAKE, b"skylake-avx512": _AVX512, b"haswell": _AVX2, b"x86-64": set()}
# The names under which PoCL 3.0's LLVM uses AVX-512. That LLVM is released, so the list cannot grow.
_WITH_AVX512 = {
    "skylake-avx512", "cascadelake", "cooperlake", "cannonlake", "icelake-client", "icelake-server",
    "tigerlake", "rocketlake", "sapphirerapids",
}  # fmt: skip
_DEVICE_BYTES = 2048  # the pair lies well inside this
log = logging.getLogger(__name__)


def stand_in(named: str, flags: Set[str]) -> bytes | None:
    """The processor to compile for, or None if the one that LLVM `named` agrees with the features."""
    if "sse2" not in flags:  # on Arm, "generic" is a valid name, and there is one set of built-ins
        return None
    if named != "generic" and (named in _WITH_AVX512) == (flags >= _AVX512):
        return None
    return next(name for name, needed in _STAND_INS.items() if needed <= flags)


def choose_processor(device: Any) -> None:
    """Does nothing unless `device` is PoCL 3.0's, and its LLVM mistakes the processor."""
    _, triple, rest = device.version.partition("-x86_64-")
    if "PoCL 3.0" not in device.platform.version or not triple:
        return
    named = rest.partition("-gnu-")[2]
    if (chosen := stand_in(named, cpu_flags())) and (name := _name_in(device, named)) is not None:
        name.value = chosen
        log.info(
            'PoCL takes this processor for "%s"; by its features we compile for "%s"', named, chosen.decode()
        )


def _name_in(device: Any, named: str) -> ctypes.c_char_p | None:
    """The field of the device object that points at the processor's name."""
    with Path("/proc/self/mem").open("rb", buffering=0) as memory:

        def holds(address: int, text: str) -> bool:
            try:
                return os.pread(memory.fileno(), len(text), address) == text.encode()
            except (OSError, OverflowError):  # the word is no pointer
                return False

        words = memoryview(os.pread(memory.fileno(), _DEVICE_BYTES, device.int_ptr)).cast("P")
        for position in range(1, len(words)):
            if holds(words[position - 1], "x86_64-") and holds(words[position], f"{named}\0"):
                return ctypes.c_char_p.from_address(device.int_ptr + 8 * position)
    return None
