"""Asks backends what they can build here, and has them build it."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from accel_ros import backends
from accel_ros.backends import Built, Job, Target, UnavailableError
from accel_ros.builder import worker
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
    """Builds in folders under `folder`, on all processors. Raises at the first failure."""
    firmware = list(dict.fromkeys(job.firmware for job in jobs))
    with ExitStack() as stack:
        running, done = [], []
        for one in firmware:
            own = [(job, folder / str(number)) for number, job in enumerate(jobs) if job.firmware == one]
            processors = len(os.sched_getaffinity(0)) // len(firmware)
            count = max(1, min(processors, len(own) // JOBS_WORTH_A_PROCESS))
            for share in (own[first::count] for first in range(count)):
                calls = [partial(_build, *item) for item in share]
                running.append((share, stack.enter_context(_started(calls, one, one.timeout))))
        for share, results in running:
            for job, _ in share:
                try:
                    done.append((job, next(results)))
                except AccelError as error:
                    place = f"{job.kernel.place}: " if job.kernel else ""
                    raise CompileError(f"{place}{job.name} failed for {job.firmware.name}: {error}") from None
                log.info("%s: built for %s (%s)", job.name, job.firmware.name, job.target.name)
    return done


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
    if job.kernel and (names or job.language in SELF_CONTAINED) and job.kernel.entry not in names:
        raise CompileError(
            f'{job.kernel.file} has no kernel "{job.kernel.entry}"{suggest(job.kernel.entry, names)}'
        )
    return built
