"""Tells every failure of a build at once, and names the firmware's gap where that is the cause."""

from __future__ import annotations

import re
from collections.abc import Sequence

from accel_ros.backends import Job
from accel_ros.errors import AccelError

# What a firmware may lack, by the words in which its compilers refuse it. docs/backends.md lists each one's.
GAPS = {
    "half arithmetic (cl_khr_fp16)": r"(?s)(?=.*unsupported OpenCL extension 'cl_khr_fp16').*error[^\n]*half",
    "doubles (cl_khr_fp64)": r"error.*(requires|no) cl_khr_fp64|double type is not supported",
    "printf": r"lacks .*\bprintf\b",
    "images or samplers": r"lacks .*(_image|sampler)|has no OpenCL images",
    "subgroup functions": r"(error|lacks).*sub_group_",
    "64-bit atomics": r"(?s)(?=.*extension 'cl_khr_int64_\w+_atomics').*error[^\n]*'atom_",
}
_LATER_STANDARD = re.compile(r"-cl-std=CL[23]", re.IGNORECASE)
_OF_LATER_STANDARD = (
    r"(error|lacks).*(address space|atomic_|work_group_|linear_id|pipe|enqueue|to_global|CL[23])"
)


def failure_report(failures: Sequence[tuple[Job, AccelError]]) -> str:
    """A mistake in a kernel fails for every firmware, so equal messages are told once."""
    failed: dict[tuple[str, str], list[Job]] = {}
    for job, error in failures:
        failed.setdefault((job.name, str(error)), []).append(job)
    return "\n\n".join(_failure(jobs, message) for (_, message), jobs in failed.items())


def _failure(jobs: list[Job], message: str) -> str:
    job = jobs[0]
    firmware = list(dict.fromkeys(one.firmware.name for one in jobs))
    names = " with ".join(member.name for member in job.linked or [job])
    report = f"{names} failed for {', '.join(firmware)}: {message}"
    if job.kernel is None:
        return report
    lines = [f"{job.kernel.place}: {report}"]
    if gaps := _gaps(job, message):
        skips = ", ".join(f"{name}: {{skip: true}}" for name in firmware)
        lines.append(
            f"The cause is a gap in {', '.join(firmware)}: no {' and no '.join(gaps)}. "
            f"Give the kernel another `file` there, or `firmware: {{{skips}}}`."
        )
    return "\n".join(lines)


def _gaps(job: Job, message: str) -> list[str]:
    gaps = [gap for gap, words in GAPS.items() if re.search(words, message)]
    if any(map(_LATER_STANDARD.match, job.options)) and re.search(_OF_LATER_STANDARD, message):
        gaps.append("full OpenCL C 2.0")
    if not gaps and "libclc lacks" in message:
        gaps.append("such built-in function")
    return gaps
