"""Turns a package's declarations into jobs: one for each kernel or generated program, and target."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from accel_ros.backends import Job, Target
from accel_ros.builder import toolchain
from accel_ros.declarations.firmware import Firmware
from accel_ros.declarations.manifest import KernelDeclaration, PipelineDeclaration
from accel_ros.declarations.source import Source, digest, expand
from accel_ros.errors import AccelError, InputError, suggest
from accel_ros.workspace.package import Package

log = logging.getLogger(__name__)


def for_firmware(
    package: Package, firmware: Firmware, targets: Sequence[Target], names: Sequence[str]
) -> Iterator[Job]:
    for name in names:
        if name in package.kernels:
            yield from _kernel(
                package.kernels[name].for_firmware(firmware.name, firmware.backend), firmware, targets
            )
        if name in package.pipelines:
            yield from _pipeline(package.pipelines[name], firmware, [t for t in targets if not t.optional])


def source_digest(job: Job) -> str:
    """What the loader compares with the installed source."""
    return Source(job.source, job.kernel.options if job.kernel else ()).digest


def input_digest(job: Job) -> str:
    """Changes if the artefact could. It holds no path, so a workspace that moves is not rebuilt."""
    settings = {key: _content(value) for key, value in job.settings.items()}
    origin = job.kernel.entry if job.kernel else job.pipeline
    toolchain = (asdict(job.target), job.firmware.backend, job.firmware.environment)
    linked = [(member.name, input_digest(member)) for member in job.linked]
    return digest(job.source, job.options, origin, toolchain, settings, linked)


def stem(job: Job) -> str:
    """The start of the artefact's file names, under the package's artefact folder."""
    generated = "" if job.kernel else f".{source_digest(job)[:16]}"
    return f"{job.firmware.name}/{job.name.partition('/')[2]}{generated}.{job.target.name}"


def _kernel(kernel: KernelDeclaration, firmware: Firmware, targets: Sequence[Target]) -> Iterator[Job]:
    if kernel.skip:
        log.info("%s: skipped for %s, as its declaration says", kernel.name, firmware.name)
        return
    if (backend := toolchain.backend_of(firmware, kernel.language)) != firmware.backend:
        answer = toolchain.probe([firmware], backend)[firmware.name]
        if isinstance(answer, AccelError):
            raise AccelError(f"{kernel.place}: {kernel.name} cannot be built here: {answer}")
        targets = answer
    if not any(target.takes(kernel.language) for target in targets):
        language = "CUDA C++" if kernel.language == "cuda" else "C++"
        log.warning("%s: skipped for %s, which cannot compile %s", kernel.name, firmware.name, language)
        return
    known = {target.name: target for target in targets}
    for name in kernel.targets or [target.name for target in targets if not target.optional]:
        if name not in known:
            raise InputError(f'{kernel.place}: {firmware.name} has no target "{name}"{suggest(name, known)}')
        yield Job(
            kernel.name, expand(kernel).text, firmware.options + kernel.options, firmware, known[name], kernel
        )


def _pipeline(pipeline: PipelineDeclaration, firmware: Firmware, targets: Sequence[Target]) -> Iterator[Job]:
    from accel_ros.pipeline.tools import prebuild  # slow to import, and most packages declare no pipeline

    for target in targets:
        sources: list[str] = []
        try:
            for limits in [target.limits] if target.limits else firmware.limits:
                sources += prebuild.sources(pipeline.file, pipeline.encodings, limits).values()
        except InputError as error:
            raise InputError(f"{pipeline.place}: {pipeline.name}: {error}") from None
        for source in dict.fromkeys(sources):
            yield Job(
                pipeline.name, source, firmware.options, firmware, target, None, digest(pipeline.content)
            )


def _content(setting: str) -> str:
    path = Path(setting)
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_absolute() and path.is_file() else setting
