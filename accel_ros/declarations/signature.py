"""A compiled kernel's entry points and their arguments, as records and caches store them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

SCALARS = {
    "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4",
    "long": "i8", "ulong": "u8", "half": "f2", "float": "f4", "double": "f8",
}  # fmt: skip
SCALAR_BY_CODE = {code: name for name, code in SCALARS.items()}
HANDLES = (
    "sampler_t", "image1d_t", "image1d_buffer_t", "image1d_array_t", "image2d_t", "image2d_array_t",
    "image3d_t",
)  # fmt: skip


@dataclass(frozen=True)
class Layout:
    """What a type is made of, with its typedefs resolved."""

    type: str  # one of SCALARS or HANDLES, "bool", "struct" or "union"
    size: int = 0  # bytes, with padding
    lanes: int = 1
    fields: tuple[Member, ...] = ()  # empty if the compiler told only the size

    @classmethod
    def built_in(cls, name: str) -> Layout | None:
        """The layout of one of OpenCL C's own types, such as "uchar4"."""
        if name in HANDLES:
            return cls(name)
        found = re.fullmatch(r"([a-z]+)(2|3|4|8|16)?", name.replace("unsigned ", "u"))
        if not found or found[1] not in SCALARS:
            return None
        lanes = int(found[2] or 1)
        stored_lanes = 4 if lanes == 3 else lanes
        return cls(found[1], int(SCALARS[found[1]][1]) * stored_lanes, lanes)

    @property
    def is_record(self) -> bool:
        return self.type in ("struct", "union")

    @property
    def name(self) -> str:
        return self.type if self.lanes == 1 else f"{self.type}{self.lanes}"

    @classmethod
    def from_json(cls, data: Any) -> Layout:
        fields = tuple(
            Member(field["name"], field["offset"], cls.from_json(field["layout"]), tuple(field["shape"]))
            for field in data["fields"]
        )
        return cls(data["type"], data["size"], data["lanes"], fields)


@dataclass(frozen=True)
class Member:
    name: str
    offset: int  # bytes
    layout: Layout
    shape: tuple[int, ...] = ()  # of an array


@dataclass(frozen=True)
class Argument:
    name: str
    type: str  # as OpenCL reports it: "float*", "uint", "real4*"
    space: str  # "global", "constant", "local" or "private"
    layout: Layout | None = None  # for a type of the kernel's own; a pointer has its elements' layout
    access: str = ""  # of an image: "read_only", "write_only" or "read_write"

    @property
    def element_type(self) -> str:
        """The declared name of the value's type, or of the type that it points to."""
        words = self.type.removesuffix("*").split()
        qualifiers = ("const", "volatile", "read_only", "write_only", "read_write")
        return " ".join(word for word in words if word.lstrip("_") not in qualifiers)

    @property
    def element(self) -> Layout | None:
        """The layout of the value, or of what it points to. None for `void`, and where no compiler told."""
        return self.layout or Layout.built_in(self.element_type)

    @property
    def resolved(self) -> str:
        """The type with a typedef replaced by the built-in type that it stands for."""
        element = self.element
        if element is None or element.is_record:
            return self.type
        if self.space == "private" or element.type in HANDLES:
            return element.name
        return f"{element.name}*"

    @classmethod
    def from_json(cls, data: Any) -> Argument:
        layout = data.get("layout")
        return cls(**data | {"layout": layout and Layout.from_json(layout)})


@dataclass(frozen=True)
class Entry:
    name: str
    arguments: tuple[Argument, ...]
    work_group_size: tuple[int, ...] | None = None  # reqd_work_group_size, where the kernel has one
    symbol: str | None = None  # the name of a CUDA C++ kernel in its module; None for other languages

    @classmethod
    def from_json(cls, data: Any) -> Entry:
        """The inverse of `dataclasses.asdict`. Format 1 of a record had no layouts and no symbols."""
        size = data.get("work_group_size")
        arguments = tuple(map(Argument.from_json, data["arguments"]))
        return cls(data["name"], arguments, tuple(size) if size else None, data.get("symbol"))
