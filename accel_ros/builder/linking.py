"""Groups the kernels of a device that holds one binary at a time, so that a program can use them together."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from accel_ros import backends
from accel_ros.backends import Job


def grouped(jobs: Sequence[Job]) -> list[Job]:
    """The same jobs, with `linked` set in those that share a binary."""
    groups: dict[Hashable, list[Job]] = {}
    for job in jobs:
        if not (job.kernel and job.target.holds_one_binary):
            continue
        backend: Any = backends.find(job.firmware.backend)
        if (key := backend.binary_key(job)) is not None:
            group = groups.setdefault((job.firmware.name, job.target.name, key), [])
            if not any(_are_variants(job, member) for member in group):
                group.append(job)
    linked = {id(job): tuple(group) for group in groups.values() if len(group) > 1 for job in group}
    return [replace(job, linked=linked.get(id(job), ())) for job in jobs]


def _are_variants(first: Job, second: Job) -> bool:
    """Two builds of one function, as with other defines, cannot both have its name in one binary."""
    assert first.kernel and second.kernel
    if (first.source, first.options) == (second.source, second.options):
        return first.language == "c++" and first.kernel.entry == second.kernel.entry
    return first.kernel.entry == second.kernel.entry or first.kernel.file == second.kernel.file
