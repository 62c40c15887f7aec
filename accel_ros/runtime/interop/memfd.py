"""Sealed memory with no name.

conda-forge builds Python for a glibc that had no memfd, so its `os` and `fcntl` lack these names.
"""

import ctypes
import fcntl
import os

_CLOSE_ON_EXEC, _ALLOW_SEALING = 1, 2
_ADD_SEALS, _GET_SEALS = 1033, 1034
_NO_MORE_SEALS, _NO_SHRINKING, _NO_GROWING = 1, 2, 4
_libc = ctypes.CDLL(None, use_errno=True)


def create(nbytes: int) -> int:
    """A descriptor of memory that keeps this size for good."""
    fd: int = _libc.memfd_create(b"accel_ros", _CLOSE_ON_EXEC | _ALLOW_SEALING)
    if fd < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    try:
        os.fchmod(fd, 0o600)
        os.posix_fallocate(fd, 0, nbytes)  # a lack of memory is an error now, not a signal later
        fcntl.fcntl(fd, _ADD_SEALS, _NO_MORE_SEALS | _NO_SHRINKING | _NO_GROWING)
    except BaseException:
        os.close(fd)
        raise
    return fd


def keeps(fd: int, nbytes: int) -> bool:
    """Whether it has this many bytes, and its owner cannot take them away."""
    return bool(fcntl.fcntl(fd, _GET_SEALS) & _NO_SHRINKING) and os.fstat(fd).st_size >= nbytes
