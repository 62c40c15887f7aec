"""The bundle: a gzipped tar of an ament prefix, whose first member lists every other with its checksum."""

from __future__ import annotations

import gzip
import hashlib
import io
import json
import os
import shutil
import tarfile
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

from accel_ros.errors import AccelError, InputError
from accel_ros.files import reading, replacing

FORMAT = 1
LISTING = "bundle.json"
MAX_LISTING_BYTES = 16 << 20
_FOLDERS = ("share/", "acceleration/firmware/")
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Member:
    size: int
    sha256: str
    executable: bool

    @classmethod
    def of(cls, path: Path) -> Member:
        checksum = hashlib.sha256()
        status = path.stat()
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK):
                checksum.update(chunk)
        return cls(status.st_size, checksum.hexdigest(), bool(status.st_mode & 0o100))


@dataclass(frozen=True)
class Listing:
    firmware: str  # the path of its description
    files: dict[str, Member]

    @classmethod
    def parse(cls, data: bytes, source: Path) -> Listing:
        try:
            body = json.loads(data)
            if body["format"] > FORMAT:
                raise InputError(f"{source} has format {body['format']}; upgrade accel_ros")
            files = {name: Member(**member) for name, member in body["files"].items()}
            if body["firmware"] not in files or min(int(member.size) for member in files.values()) < 0:
                raise ValueError("it contradicts itself")
        except InputError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise InputError(f"{source} is damaged: its list of files cannot be read ({error})") from None
        for name in files:
            _require_inside(name, source)
        return cls(body["firmware"], files)

    def to_bytes(self) -> bytes:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=1).encode() + b"\n"

    @property
    def id(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()[:12]

    def faults(self, folder: Path) -> list[str]:
        """The files in `folder` that are not as listed."""
        return [
            name
            for name, member in self.files.items()
            if not (folder / name).is_file() or Member.of(folder / name).sha256 != member.sha256
        ]


def write(folder: Path, firmware: Path, path: Path) -> Listing:
    """Packs the prefix `folder`. The same files always give the same bytes."""
    files = {
        str(file.relative_to(folder)): Member.of(file) for file in sorted(folder.rglob("*")) if file.is_file()
    }
    listing = Listing(str(firmware), files)
    try:
        with (
            replacing(path) as partial,
            partial.open("wb") as raw,
            gzip.GzipFile("", "wb", 6, raw, mtime=0) as packed,
            tarfile.open(fileobj=packed, mode="w") as archive,
        ):
            _add(archive, LISTING, io.BytesIO(listing.to_bytes()), len(listing.to_bytes()), False)
            for name, member in files.items():
                with (folder / name).open("rb") as file:
                    _add(archive, name, file, member.size, member.executable)
    except OSError as error:
        raise AccelError(f"cannot write {path}: {error.strerror}") from None
    return listing


def extract(path: Path, folder: Path) -> Listing:
    """Unpacks into the empty `folder` and verifies all of it. Only listed, ordinary files are ever made."""
    with reading(path):
        raw = path.open("rb")
    try:
        with raw, gzip.open(raw) as packed, tarfile.open(fileobj=packed, mode="r|") as archive:
            listing = _unpack(archive, path, folder)
            while packed.read(_CHUNK):  # gzip's own checksum is at the very end
                pass
    except InputError:
        raise
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, MemoryError) as error:
        raise InputError(f"{path} is damaged, or is no bundle: {error}") from None
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"{path} is damaged: it holds one path twice") from None
    if faults := listing.faults(folder):
        raise InputError(f"{path} is damaged: {faults[0]} is missing or does not match its checksum")
    (folder / LISTING).write_bytes(listing.to_bytes())
    return listing


def _unpack(archive: tarfile.TarFile, path: Path, folder: Path) -> Listing:
    listing = None
    for info in archive:
        if listing is not None:
            _require_inside(info.name, path)
        if not info.isreg() or (content := archive.extractfile(info)) is None:
            raise InputError(f"{path} is refused: {info.name!r} is not an ordinary file")
        if listing is None:
            if info.name != LISTING or info.size > MAX_LISTING_BYTES:
                raise InputError(f"{path} is no bundle: it does not begin with a {LISTING} of at most 16 MiB")
            listing = Listing.parse(content.read(), path)
            continue
        member = listing.files.get(info.name)
        if member is None or member.size != info.size:
            raise InputError(f"{path} is damaged: {info.name} is not as {LISTING} lists it")
        (folder / info.name).parent.mkdir(parents=True, exist_ok=True)
        mode = 0o755 if member.executable else 0o644
        with os.fdopen(os.open(folder / info.name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            shutil.copyfileobj(content, file, _CHUNK)
    if listing is None:
        raise InputError(f"{path} is no bundle: it is empty")
    return listing


def _require_inside(name: str, source: Path) -> None:
    if not name.startswith(_FOLDERS) or {"", ".", ".."} & set(name.split("/")) or not name.isprintable():
        raise InputError(f"{source} is refused: the path {name!r} is outside the prefix")


def _add(archive: tarfile.TarFile, name: str, content: IO[bytes], size: int, executable: bool) -> None:
    info = tarfile.TarInfo(name)
    info.size = size
    info.mode = 0o755 if executable else 0o644
    archive.addfile(info, content)
