"""Keeps compiled programs between runs, each behind a checksum."""

from __future__ import annotations

import json
import logging
from dataclasses import asdict
from pathlib import Path

from accel_ros.declarations.signature import Entry
from accel_ros.declarations.source import digest
from accel_ros.errors import CompileError, StrictError
from accel_ros.files import cache_folder, read_with_checksum, write_with_checksum
from accel_ros.runtime import compiler
from accel_ros.runtime.driver import Binary, Request
from accel_ros.runtime.kernel import Program
from accel_ros.runtime.open_device import OpenDevice

FORMAT = 2  # part of each key, so that releases which disagree never read each other's files
MAX_BYTES = 256 << 20
log = logging.getLogger(__name__)


def program(runtime: OpenDevice, request: Request) -> Program:
    """The program from the cache, or else compiled and put there."""
    name = request.name
    if runtime.strict:
        raise StrictError(
            f"{name} has no artefact for {runtime.device}, and `strict` forbids compiling. "
            "Run `accel-ros build`."
        )
    key = digest(FORMAT, runtime.device.fingerprint, *request[1:])  # all but the name
    path = cache_folder() / "programs" / key
    try:
        return Program.load(runtime, name, _read(path), "source")
    except FileNotFoundError:
        pass
    except (OSError, CompileError) as error:
        log.warning("%s: cannot use the cached binary (%s); compiling again", name, error)
    binary = compiler.compile(runtime.device, request)
    try:
        _write(path, binary)
        trim(path.parent)
    except OSError as error:
        log.warning("%s: cannot cache the binary: %s", name, error)
    return Program.load(runtime, name, binary, "source")


def _read(path: Path) -> Binary:
    body = read_with_checksum(path)
    if body is None:
        raise CompileError(f"{path} is damaged")
    path.touch()
    header, _, code = body.partition(b"\n")
    return Binary(code, tuple(map(Entry.from_json, json.loads(header))))


def _write(path: Path, binary: Binary) -> None:
    body = json.dumps([asdict(entry) for entry in binary.entries]).encode() + b"\n" + binary.code
    write_with_checksum(path, body)


def trim(folder: Path) -> None:
    """Every new set of coefficients is a new program, so the least recently used must go."""
    statuses = {path: path.stat() for path in folder.iterdir() if not path.name.startswith(".")}
    total = 0
    for path in sorted(statuses, key=lambda path: -statuses[path].st_mtime):
        total += statuses[path].st_size
        if total > MAX_BYTES:
            path.unlink(missing_ok=True)
