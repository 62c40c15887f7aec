"""Reads the kinds of value that manifests and firmware descriptions share: names, words and paths."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from accel_ros.declarations.document import Value

NAME = r"[A-Za-z_][A-Za-z0-9_-]{0,99}"
Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Paths:
    """Reads paths that are relative to `folder`. Only what lies under `root` can be installed."""

    folder: Path
    root: Path

    def inside(self, value: Value) -> Path:
        path = Path(os.path.normpath(self.folder / line(value)))
        if Path(value.text()).is_absolute() or not path.is_relative_to(self.root):
            raise value.error(f'"{value.text()}" must be a relative path that stays inside the package')
        return path

    def file(self, value: Value) -> Path:
        if not os.path.isfile(path := self.inside(value)):  # noqa: PTH113 (never raises)
            raise value.error(f"there is no file {path}")
        return path

    def settings(self, value: Value | None) -> Pairs:
        """A backend's settings. One that names a file of the package becomes that file's full path."""
        if value is None:
            return ()
        found = []
        for key, item in value.mapping().items():
            is_file = os.path.isfile(self.folder / line(item)) and not Path(item.text()).is_absolute()  # noqa: PTH113
            found.append((key, str(self.file(item)) if is_file else item.text()))
        return tuple(found)


def matching(value: Value, pattern: str, kind: str) -> str:
    if not re.fullmatch(pattern, value.text()):
        raise value.error(f'"{value.text()}" is not {kind}')
    return value.text()


def name(value: Value) -> str:
    return matching(value, NAME, "a name: use at most 100 letters, digits, _ and -, and start with a letter")


def line(value: Value) -> str:
    return matching(value, r"[^\x00-\x1f]*", "one line of text")


def words(fields: dict[str, Value], key: str) -> tuple[str, ...]:
    """Options or names, given as a list or as one string with spaces."""
    return tuple(word for item in one_or_more(fields, key) for word in line(item).split())


def one_or_more(fields: dict[str, Value], key: str) -> list[Value]:
    return fields[key].one_or_more() if key in fields else []
