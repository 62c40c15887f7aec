"""The record beside each artefact: what it is, what it was made from, and which devices it serves."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from accel_ros.declarations.firmware import Limits
from accel_ros.declarations.manifest import KernelDeclaration
from accel_ros.declarations.signature import Entry
from accel_ros.declarations.source import digest, expand
from accel_ros.errors import AccelError

FORMAT = 2  # which added layouts, symbols and aliases. Each has a default, so format 1 needs no conversion.
SUFFIX = ".record.json"


class DamagedError(AccelError):
    """An artefact or its record is not as the build left it."""


@dataclass(frozen=True)
class Target:
    """One thing that a backend can build for: a device, an architecture or a mode."""

    name: str  # becomes part of a file name
    compiler: str  # with its version: a change rebuilds
    kind: str = "native"  # or "spirv", "cuda" (PTX for that driver), or a language with a loader of its own
    devices: tuple[str, ...] = ()  # selectors of the devices that load it
    fingerprint: str | None = None  # of the one device and driver that load it
    machine: str | None = None  # the host processor that it needs, as `uname -m` says
    environment: dict[str, str] = field(default_factory=dict)  # it loads only where these variables are so
    optional: bool = False  # built only for kernels that list it under `targets`
    takes_cpp: bool = False  # besides OpenCL C
    limits: Limits | None = None  # a device's own; otherwise pipelines are generated for the firmware's
    holds_one_binary: bool = False  # at a time, as an FPGA does, so a package's kernels are linked together

    def takes(self, language: str) -> bool:
        return {"c++": self.takes_cpp, "cuda": self.kind == "cuda"}.get(language, True)


@dataclass(frozen=True)
class Record:
    name: str  # "package/name" of the kernel or pipeline
    firmware: str
    backend: str  # the firmware's
    target: Target
    file: str  # the artefact, relative to the record
    sha256: str
    source: str  # the digest of the source with its headers, defines and options
    inputs: str  # the digest of that and of everything else that the build read
    entries: tuple[Entry, ...]
    extras: dict[str, str] = field(default_factory=dict)  # further files, with their checksums
    pipeline: str | None = None  # for generated code, the digest of the pipeline's declaration
    aliases: dict[str, str] = field(default_factory=dict)  # links in lib/PACKAGE, and the file of each

    def matches(self, declared: KernelDeclaration) -> bool:
        """Whether it was built from the source as that is now."""
        kernel = declared.for_firmware(self.firmware, self.backend)
        has_entry = not self.entries or any(entry.name == kernel.entry for entry in self.entries)
        return has_entry and not kernel.skip and expand(kernel).digest == self.source

    def to_bytes(self) -> bytes:
        body = {"format": FORMAT, **asdict(self)}
        return json.dumps({**body, "checksum": digest(body)}, indent=1).encode() + b"\n"


@dataclass(frozen=True)
class Artefact:
    record_path: Path
    record: Record

    @classmethod
    def open(cls, record_path: Path) -> Artefact:
        try:
            body = json.loads(record_path.read_bytes())
            if body["format"] > FORMAT:
                raise DamagedError(f"{record_path} has format {body['format']}; upgrade accel_ros")
            if body.pop("checksum") != digest(body):
                raise ValueError("its checksum differs")
            del body["format"]
            devices = tuple(body["target"]["devices"])
            limits = body["target"]["limits"]
            target = Target(**body["target"] | {"devices": devices, "limits": limits and Limits(**limits)})
            entries = tuple(map(Entry.from_json, body["entries"]))
            return cls(record_path, Record(**body | {"target": target, "entries": entries}))
        except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
            raise DamagedError(f"{record_path} is damaged: {error}") from None

    @property
    def path(self) -> Path:
        return self.record_path.parent / self.record.file

    @property
    def files(self) -> list[Path]:
        """Everything that belongs to it, the record last."""
        return [self.path, *(self.record_path.parent / name for name in self.record.extras), self.record_path]

    def read(self) -> bytes:
        """The artefact, verified together with its extras."""
        for name, sha256 in self.record.extras.items():
            _verified(self.record_path.parent / name, sha256)
        return _verified(self.path, self.record.sha256)


def _verified(path: Path, sha256: str) -> bytes:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise DamagedError(f"{path} cannot be read: {error.strerror}") from None
    if hashlib.sha256(data).hexdigest() != sha256:
        raise DamagedError(f"{path} is damaged: its checksum differs from its record's")
    return data
