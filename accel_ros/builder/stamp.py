"""Tells that a build would change nothing, without starting one: a process costs more than colcon's step."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from accel_ros.files import write_atomically

FORMAT = 1


def states(files: Iterable[Path]) -> dict[str, list[int]]:
    return {str(file): _state(str(file)) for file in files}


def write(path: Path, key: str, files: dict[str, list[int]], answer: str = "") -> None:
    """`files` has the states of all that the work read, looked for or wrote. `key` stands for the rest."""
    body = {"format": FORMAT, "key": key, "files": files, "answer": answer}
    write_atomically(path, json.dumps(body).encode())


def holds(path: Path, key: str) -> bool:
    return recall(path, key) is not None


def recall(path: Path, key: str) -> str | None:
    """The answer that was written, if the stamp still holds."""
    try:
        stamp = json.loads(path.read_bytes())
        same = (stamp["format"], stamp["key"]) == (FORMAT, key)
        same = same and all(_state(file) == state for file, state in stamp["files"].items())
        return stamp["answer"] if same else None
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


def _state(file: str) -> list[int]:
    try:
        status = os.stat(file)  # noqa: PTH116 (thousands of calls)
    except OSError:
        return []
    return [status.st_ino, status.st_size, status.st_ctime_ns]  # no tool can set a ctime back
