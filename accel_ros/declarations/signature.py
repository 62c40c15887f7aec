"""A compiled kernel's entry points and their arguments, as records and caches store them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Argument:
    name: str
    type: str  # as OpenCL reports it: "float*", "uint", "uchar4*"
    space: str  # "global", "constant", "local" or "private"


@dataclass(frozen=True)
class Entry:
    name: str
    arguments: tuple[Argument, ...]
    work_group_size: tuple[int, ...] | None = None  # reqd_work_group_size, where the kernel has one

    @classmethod
    def from_json(cls, data: Any) -> Entry:
        """The inverse of `dataclasses.asdict`."""
        size = data.get("work_group_size")
        arguments = tuple(Argument(**argument) for argument in data["arguments"])
        return cls(data["name"], arguments, tuple(size) if size else None)
