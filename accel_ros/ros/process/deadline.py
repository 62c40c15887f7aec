"""Ends a process whose shutdown hangs, as Fast DDS's sometimes does when many nodes stop at once."""

import contextlib
import ctypes
import struct
import sys
import time
from collections.abc import Iterator

_SIGEV_THREAD = 2


@contextlib.contextmanager
def exit_after(seconds: int, status: int) -> Iterator[None]:
    """The hanging call holds the GIL, so this is a POSIX timer whose thread calls `_exit(status)` itself."""
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
    libc = ctypes.CDLL(None)
    function = ctypes.cast(libc._exit, ctypes.c_void_p).value
    event = struct.pack("PiiPP", status, 0, _SIGEV_THREAD, function, 0).ljust(64, b"\0")  # a sigevent
    timer = ctypes.c_void_p()
    if libc.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(timer)):
        yield  # the system has no timer to spare
        return
    libc.timer_settime(timer, 0, struct.pack("llll", 0, 0, seconds, 0), None)
    try:
        yield
    finally:
        libc.timer_delete(timer)
