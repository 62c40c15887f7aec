"""Holds a vendor's version of a kernel to the signature of the original."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from functools import partial

from accel_ros.backends import Job, UnavailableError, clang
from accel_ros.builder import worker
from accel_ros.declarations.manifest import KernelDeclaration
from accel_ros.declarations.signature import Entry
from accel_ros.declarations.source import Source, expand
from accel_ros.errors import InputError
from accel_ros.workspace import index
from accel_ros.workspace.package import Package

log = logging.getLogger(__name__)


def check(job: Job, entries: Sequence[Entry], package: Package) -> None:
    if job.kernel is None or (name := job.kernel.implements) is None:
        return
    index.implementations(name, [package, *index.packages(but=[package.name])])
    try:
        original = package.kernels.get(name) or index.kernel(name)
    except InputError as error:
        advice = f"package.xml needs <depend>{name.partition('/')[0]}</depend>."
        raise InputError(f"{job.kernel.place}: {job.name} implements {name}, but {error} {advice}") from None
    ours = _signature(entries, job.kernel.entry)
    theirs = _signature(_entries(original), original.entry)
    if ours is None or theirs is None:
        log.warning("%s: cannot compare its signature with that of %s here", job.name, name)
    elif ours != theirs:
        difference = f"{job.name} takes ({ours}), but {name}, which it implements, takes ({theirs})"
        raise InputError(f"{job.kernel.place}: the signatures differ: {difference}")


def _signature(entries: Sequence[Entry], name: str) -> str | None:
    for entry in entries:
        if entry.name == name:
            words = (
                f"{argument.space} {argument.type}".removeprefix("private ") for argument in entry.arguments
            )
            return ", ".join(words).replace("unsigned ", "u")
    return None


def _entries(kernel: KernelDeclaration) -> Sequence[Entry]:
    source = expand(kernel)
    for artefact in index.artefacts(kernel.name):
        if artefact.record.source == source.digest and artefact.record.entries:
            return artefact.record.entries
    if kernel.language != "opencl":
        return ()
    with worker.started([partial(_compiled, kernel.name, source)], os.environ, 600) as results:
        return next(results)


def _compiled(name: str, source: Source) -> Sequence[Entry]:
    try:
        return clang.entries(source.text, source.options)
    except UnavailableError:
        from accel_ros.runtime import Runtime, devices

        return (
            Runtime("auto").compile(name, source.text, source.options).entries
            if devices.matching("auto")
            else ()
        )
