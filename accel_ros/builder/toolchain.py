"""Asks backends what they can build here, and has them build it."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

from accel_ros import backends
from accel_ros.backends import Built, Job, Target, UnavailableError
from accel_ros.builder import worker
from accel_ros.builder.failures import failure_report
from accel_ros.declarations.firmware import Firmware
from accel_ros.declarations.manifest import SELF_CONTAINED
from accel_ros.errors import AccelError, CompileError, suggest

PROBE_SECONDS = 120
JOBS_WORTH_A_PROCESS = 3
log = logging.getLogger(__name__)


def probe(firmware: Sequence[Firmware], backend: str | None = None) -> dict[str, list[Target] | AccelError]:
    """Each firmware's targets, or the reason that it has none."""
    found: dict[str, list[Target] | AccelError] = {}
    with ExitStack() as stack:
        answers = [
            stack.enter_context(_started([partial(_targets, one, backend)], one, PROBE_SECONDS))
            for one in firmware
        ]
        for one, answer in zip(firmware, answers, strict=True):
            try:
                found[one.name] = next(answer)
            except AccelError as error:
                found[one.name] = error
    return found


def probe_with_libraries(firmware: Firmware) -> tuple[list[Target], list[Path]]:
    """Its targets, and the shared libraries that finding them loaded. Raises if it has none."""
    with _started([partial(_targets, firmware, None), _libraries], firmware, PROBE_SECONDS) as answers:
        return next(answers), next(answers)


def compile_all(jobs: Sequence[Job], folder: Path) -> list[tuple[Job, Built]]:
    """Builds in folders under `folder`, on all processors. Raises one error that tells every failure."""
    # Of the jobs that share a binary, the first builds it for all.
    binaries = [replace(job.linked[0], linked=job.linked) if job.linked else job for job in jobs]
    builders = [binaries.index(binary) for binary in binaries]
    pending = {number: binaries[number] for number in builders}
    outcomes: dict[int, Built | AccelError] = {}
    while pending:  # a compiler that crashes leaves the rest of its share to the next round
        outcomes |= _round(pending, folder)
        pending = {number: job for number, job in pending.items() if number not in outcomes}
    failures = [
        (binaries[number], error)
        for number, error in sorted(outcomes.items())
        if not isinstance(error, Built)
    ]
    if failures:
        raise CompileError(failure_report(failures))
    return [(job, cast(Built, outcomes[number])) for job, number in zip(jobs, builders, strict=True)]


def _round(jobs: dict[int, Job], folder: Path) -> dict[int, Built | AccelError]:
    outcomes: dict[int, Built | AccelError] = {}
    with ExitStack() as stack:
        running = []
        for firmware, share in _shares(jobs):
            calls = [partial(_build, jobs[number], folder / str(number)) for number in share]
            running.append((share, stack.enter_context(_started(calls, firmware, firmware.timeout))))
        for share, results in running:
            for number in share:
                job = jobs[number]
                try:
                    outcomes[number] = next(results)
                except AccelError as error:
                    outcomes[number] = error
                    if isinstance(error, worker.CrashError):
                        break
                else:
                    for member in job.linked or [job]:
                        log.info("%s: built for %s (%s)", member.name, job.firmware.name, job.target.name)
    return outcomes


def _shares(jobs: dict[int, Job]) -> Iterator[tuple[Firmware, list[int]]]:
    """The numbers of the jobs that each process takes. A process has one firmware's environment."""
    firmware = list(dict.fromkeys(job.firmware for job in jobs.values()))
    processors = len(os.sched_getaffinity(0)) // len(firmware)
    for one in firmware:
        numbers = [number for number, job in jobs.items() if job.firmware == one]
        count = max(1, min(processors, len(numbers) // JOBS_WORTH_A_PROCESS))
        for first in range(count):
            yield one, numbers[first::count]


def backend_of(firmware: Firmware, language: str) -> str:
    """Halide makes a library for the host, which serves any device."""
    return "halide" if language == "halide" else firmware.backend


def _started(calls: Sequence[Callable[[], object]], firmware: Firmware, timeout: int) -> worker.Running:
    return worker.started(calls, firmware.environ(os.environ), timeout)


def _targets(firmware: Firmware, backend: str | None) -> list[Target]:
    if not (targets := list(backends.find(backend or firmware.backend).targets(firmware))):
        raise UnavailableError(f"{firmware.path} names no `targets`")
    return targets


def _libraries() -> list[Path]:
    mapped = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    return [Path(name) for name in sorted(mapped) if ".so" in Path(name).name]


def _build(job: Job, folder: Path) -> Built:
    folder.mkdir()
    built = backends.find(backend_of(job.firmware, job.language)).build(job, folder)
    for path in (built.file, *built.extras):
        if not path.is_file() or (path == built.file and not path.stat().st_size):
            raise CompileError(f"the compiler reported success, but left no {path.name}")
    names = [entry.name for entry in built.entries]
    names_are_known = names or (job.language in SELF_CONTAINED and not job.linked)
    if job.kernel and names_are_known and job.kernel.entry not in names:
        raise CompileError(
            f'{job.kernel.file} has no kernel "{job.kernel.entry}"{suggest(job.kernel.entry, names)}'
        )
    return built
