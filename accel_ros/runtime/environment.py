"""What the runtime may use of this machine, and the variables through which it tells the drivers."""

import contextlib
import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path


@cache
def cpu_flags() -> set[str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return set(next((line for line in lines if line.startswith(("flags", "Features"))), "").split()[2:])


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


@contextlib.contextmanager
def overridden(**variables: str) -> Iterator[None]:
    """Sets variables that describe this process alone, so that its children do not inherit them."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)
