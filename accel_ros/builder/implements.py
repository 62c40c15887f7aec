"""Holds a vendor's version of a kernel to the signature of the original."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from functools import partial

from accel_ros.backends import Job, UnavailableError, clang
from accel_ros.builder import worker
from accel_ros.declarations.manifest import KernelDeclaration
from accel_ros.declarations.signature import Argument, Entry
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
    ours = _named(entries, job.kernel.entry)
    theirs = _named(_entries(original), original.entry)
    if ours is None or theirs is None:
        log.warning("%s: cannot compare its signature with that of %s here", job.name, name)
    elif not _agree(ours, theirs):
        difference = (
            f"{job.name} takes ({_text(ours)}), but {name}, which it implements, takes ({_text(theirs)})"
        )
        raise InputError(f"{job.kernel.place}: the signatures differ: {difference}")


def _named(entries: Sequence[Entry], name: str) -> Entry | None:
    return next((entry for entry in entries if entry.name == name), None)


def _agree(ours: Entry, theirs: Entry) -> bool:
    """Whether one call serves both. CUDA C++ has one kind of pointer, and its shared memory has no type."""
    if len(ours.arguments) != len(theirs.arguments):
        return False
    is_cuda = bool(ours.symbol or theirs.symbol)
    for first, second in zip(ours.arguments, theirs.arguments, strict=True):
        spaces = {first.space, second.space}
        if len(spaces) > 1 and not (is_cuda and spaces == {"global", "constant"}):
            return False
        if not (_have_one_type(first, second) or (is_cuda and spaces == {"local"})):
            return False
    return True


def _have_one_type(first: Argument, second: Argument) -> bool:
    if first.element is None or second.element is None:  # void, or a record of format 1
        return first.element_type == second.element_type
    if first.element.fields and second.element.fields:
        return first.element.size == second.element.size and _offsets(first) == _offsets(second)
    return (first.element.name, first.element.size) == (second.element.name, second.element.size)


def _offsets(argument: Argument) -> list[tuple[int, str]]:
    assert argument.element
    return [(member.offset, member.layout.name) for member in argument.element.fields]


def _text(entry: Entry) -> str:
    words = []
    for argument in entry.arguments:
        word = f"{argument.space} {argument.resolved}".removeprefix("private ")
        if argument.layout and argument.layout.is_record:
            word += f" of {argument.layout.size} bytes"
        words.append(word)
    return ", ".join(words)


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

        if not devices.matching("auto"):
            return ()
        return Runtime("auto").compile(name, source.text, source.options).entries
