"""Where we keep files between runs, and how we write them so that a crash leaves no half."""

import hashlib
import os
import re
import secrets
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from accel_ros.errors import AccelError, InputError


def write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_bytes(data)


def write_if_changed(path: Path, data: bytes) -> None:
    """A file that already holds `data` keeps its times, so that nothing which watches it is built again."""
    if path.is_symlink() or not path.is_file() or path.read_bytes() != data:
        write_atomically(path, data)


def write_with_checksum(path: Path, data: bytes) -> None:
    write_atomically(path, hashlib.sha256(data).digest() + data)


def read_with_checksum(path: Path) -> bytes | None:
    """What `write_with_checksum` was given, or None if the file is damaged."""
    stored = path.read_bytes()
    data = stored[32:]
    return data if hashlib.sha256(data).digest() == stored[:32] else None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden name to write to, whose file becomes `path` only if all goes well."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Puts the file's name in front of what goes wrong inside."""
    try:
        refuse_lfs_pointer(Path(path))
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror or error}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def refuse_lfs_pointer(path: Path) -> None:
    is_small = path.is_file() and path.stat().st_size < 1024
    if is_small and path.read_bytes().startswith(b"version https://git-lfs"):
        raise InputError("this is a Git LFS pointer, not the file itself; run `git lfs pull`")


def in_counting_order(path: Path) -> list[str | int]:
    """A key that sorts 9.png before 10.png."""
    parts = re.split("([0-9]+)", str(path))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def files_below(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """In order of name, but for hidden files and those in hidden folders."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes
        and not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def cache_folder() -> Path:
    """`ACCEL_ROS_CACHE`, else the user's cache folder, else a private temporary one."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (never raises)
    return _usable(Path(os.environ.get("ACCEL_ROS_CACHE") or Path(home, "accel_ros")))


@cache
def _usable(wanted: Path) -> Path:
    spare = Path(tempfile.gettempdir(), f"accel_ros-cache-{os.getuid()}")
    for folder in (wanted, spare):
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The cache holds machine code, so one in a shared place must be this user's own.
            if os.access(folder, os.W_OK) and (folder is wanted or folder.lstat().st_uid == os.getuid()):
                return folder
        except OSError:
            continue
    raise AccelError(f"cannot write to {wanted} or {spare}; set ACCEL_ROS_CACHE to a writable folder")
