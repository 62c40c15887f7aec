"""Lets PoCL 3 compile on a processor that is newer than its LLVM, such as AMD's Zen 5.

LLVM calls such a processor "generic" and then refuses that name, so nothing builds. PoCL 3, the only
version on PyPI, has no setting for the name. It keeps it in the device object, just after the target
triple, and reads it at each build. So we find that pair, and name a known processor whose
instructions this one has.
"""

import ctypes
import os
import struct
from functools import cache
from pathlib import Path
from typing import Any

_AVX2 = {"avx2", "fma", "bmi1", "bmi2", "f16c", "movbe"}
_AVX512 = _AVX2 | {"avx512f", "avx512cd", "avx512dq", "avx512bw", "avx512vl"}
_ICELAKE = _AVX512 | {"avx512vbmi", "avx512_vbmi2", "avx512ifma", "avx512_vnni", "avx512_bitalg", "gfni"}
# Each has every feature of the processor that PoCL's built-ins were compiled for, or they are not inlined.
# PoCL keeps a pointer into these strings, which live as long as the module.
_STAND_INS = {b"icelake-server": _ICELAKE, b"skylake-avx512": _AVX512, b"haswell": _AVX2, b"x86-64": set()}
_DEVICE_BYTES = 2048  # the pair lies well inside this


@cache
def cpu_flags() -> set[str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return set(next((line for line in lines if line.startswith(("flags", "Features"))), "").split()[2:])


def name_processor(device: Any) -> None:
    """Does nothing unless `device` is PoCL 3's, for an x86-64 processor that it does not know."""
    if "PoCL 3." not in device.platform.version or not device.version.endswith("-generic"):
        return
    with Path("/proc/self/mem").open("rb", buffering=0) as memory:

        def holds(address: int, text: bytes) -> bool:
            try:
                return os.pread(memory.fileno(), len(text), address) == text
            except (OSError, OverflowError):  # the word is no pointer
                return False

        words = [
            word
            for (word,) in struct.iter_unpack("P", os.pread(memory.fileno(), _DEVICE_BYTES, device.int_ptr))
        ]
        for position in range(1, len(words)):
            if holds(words[position - 1], b"x86_64-") and holds(words[position], b"generic\0"):
                name = next(name for name, flags in _STAND_INS.items() if flags <= cpu_flags())
                ctypes.c_char_p.from_address(device.int_ptr + 8 * position).value = name
                return
