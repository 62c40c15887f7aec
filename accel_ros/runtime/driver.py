"""Starts the OpenCL drivers, with the settings that they read only once."""

import atexit
import contextlib
import fcntl
import math
import os
import shutil
import tempfile
import threading
from functools import cache
from pathlib import Path

from accel_ros.files import cache_folder
from accel_ros.runtime import pocl

os.environ.setdefault("PYOPENCL_NO_CACHE", "1")  # ours is checksummed, and survives a read-only home

import pyopencl as cl

__all__ = ["cl", "cpu_threads", "opencl_devices"]

_starting = threading.Lock()


def opencl_devices() -> tuple[cl.Device, ...]:
    with _starting:
        return _start()


def cpu_threads(cgroup: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """How many threads this process can keep busy, given its affinity and every CPU quota above it."""
    threads = len(os.sched_getaffinity(0))
    quotas = [[cgroup / "cpu/cpu.cfs_quota_us", cgroup / "cpu/cpu.cfs_period_us"], [cgroup / "cpu.max"]]
    with contextlib.suppress(OSError):
        own = Path(membership.read_text().rpartition("::/")[2].strip())
        quotas += [[cgroup / folder / "cpu.max"] for folder in (own, *own.parents)]
    for files in quotas:
        with contextlib.suppress(OSError, ValueError):  # no such controller, or "max"
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            if quota > 0:
                threads = min(threads, max(1, math.floor(quota / period)))
    return threads


@cache
def _start() -> tuple[cl.Device, ...]:
    # Otherwise PoCL compiles and links a finished binary again for each new work-group size.
    os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
    if not os.environ.get("OCL_ICD_FILENAMES"):  # an empty one makes pyopencl's loader corrupt the heap
        os.environ.pop("OCL_ICD_FILENAMES", None)
    # These describe this process alone, so its children must not inherit them.
    private = {"POCL_CACHE_DIR": str(_scratch_folder()), "POCL_MAX_PTHREAD_COUNT": str(cpu_threads())}
    private = {name: value for name, value in private.items() if name not in os.environ}
    os.environ.update(private)
    found = []
    try:
        with contextlib.suppress(cl.Error):  # the loader reports "no platform" as an error
            for platform in cl.get_platforms():
                with contextlib.suppress(cl.Error):  # and so does a driver with no hardware
                    found += platform.get_devices()
    finally:
        for name in private:
            del os.environ[name]
    for device in found:
        pocl.name_processor(device)
    return tuple(found)


def _scratch_folder() -> Path:
    """A fresh folder for PoCL's own cache, which it trusts blindly: a file cut short there crashes it."""
    root = cache_folder()
    guard = os.open(root, os.O_RDONLY)
    try:
        fcntl.flock(guard, fcntl.LOCK_EX)
        for old in root.glob("scratch-*"):
            with contextlib.suppress(OSError), (old / "lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # succeeds only if its process was killed
                shutil.rmtree(old)
        folder = Path(tempfile.mkdtemp(prefix="scratch-", dir=root))
        fcntl.flock(os.open(folder / "lock", os.O_CREAT | os.O_WRONLY, 0o600), fcntl.LOCK_EX)
    finally:
        os.close(guard)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
