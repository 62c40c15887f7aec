"""Settings that make large messages several times faster. Each gives way to one that the user made."""

import contextlib
import ctypes
import fcntl
import os
from functools import cache
from pathlib import Path

PROFILES = Path(__file__).with_name("dds")
SHARED_MEMORY = Path("/dev/shm")
SEGMENT_BYTES = 64 << 20  # as in large_messages.xml
_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@cache
def apply() -> str:
    """Tunes this process, before it makes its first node. Returns advice if something holds it back."""
    _tune_allocator()
    return _tune_fast_dds()


def _tune_allocator() -> None:
    """By default glibc maps and unmaps each copy of a frame, and the page faults cost more than the copy."""
    chosen = any(name.startswith("MALLOC_") and "THRESHOLD" in name for name in os.environ)
    if not chosen and "glibc.malloc" not in os.environ.get("GLIBC_TUNABLES", ""):
        with contextlib.suppress(AttributeError):  # another C library
            mallopt = ctypes.CDLL(None).mallopt
            mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the most that it takes
            mallopt(_M_TRIM_THRESHOLD, 128 << 20)


def _tune_fast_dds() -> str:
    chosen = any(map(os.environ.get, (*_PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS")))
    if chosen or any(Path(f"DEFAULT_{name}_PROFILES.xml").exists() for name in ("FASTRTPS", "FASTDDS")):
        return ""
    os.environ[_PROFILE_VARIABLES[0]] = str(PROFILES / "large_messages.xml")
    return ""


def sweep() -> None:
    """Removes the segments that killed nodes left in shared memory, as `fastdds shm clean` would."""
    for lock in SHARED_MEMORY.glob("fast*_el"):
        segment = lock.with_name(lock.name.removesuffix("_el"))
        with contextlib.suppress(OSError):
            found = segment.stat()
            if found.st_uid == os.geteuid() and found.st_size >= SEGMENT_BYTES:
                with lock.open() as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # succeeds only if its owner is dead
                    segment.unlink()
                    lock.unlink()
