"""The vertices of a PLY file, in text or in binary of either byte order."""

from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np

from accel_ros.errors import InputError, suggest
from accel_ros.formats.cloud_table import binary_rows, expect_end, header_lines, row_type, text_rows, whole

_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {
    "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4",
    "int8": "i1", "uint8": "u1", "int16": "i2", "uint16": "u2", "int32": "i4", "uint32": "u4",
    "int64": "i8", "uint64": "u8", "float": "f4", "double": "f8", "float32": "f4", "float64": "f8",
}  # fmt: skip
_NAMES = {code: name for name, code in reversed(_TYPES.items())}  # the first name of each type


@dataclass
class _Element:
    name: str
    count: int
    properties: list[tuple[str, str]] = field(default_factory=list)  # type, name

    def row(self, order: str) -> np.dtype:
        for kind, name in self.properties:
            if kind not in _TYPES:
                raise InputError(f'the {self.name} property "{name}" is a {kind}, which cannot be read')
        return row_type([(name, order + _TYPES[kind], 1) for kind, name in self.properties])


def read(file: BinaryIO) -> np.ndarray:
    form, elements = _header(file)
    rows = text_rows if form == "ascii" else binary_rows
    for position, element in enumerate(elements, 1):
        if element.name == "vertex":
            points = rows(file, element.row(_ORDERS[form]), element.count)
            if form == "ascii" and not any(later.count for later in elements[position:]):
                expect_end(file, len(points))
            return points
        if element.count:
            rows(file, element.row(_ORDERS[form]), element.count)  # it lies before the vertices
    raise InputError('it has no element "vertex"')


def holds(point: np.dtype) -> bool:
    return all(point[name].str[1:] in _NAMES for name in point.names or ())


def header_for(points: np.ndarray) -> list[str]:
    """The lines before a little-endian table of these points."""
    point = points.dtype
    properties = [f"property {_NAMES[point[name].str[1:]]} {name}" for name in point.names or ()]
    return [
        "ply",
        "format binary_little_endian 1.0",
        f"element vertex {points.size}",
        *properties,
        "end_header",
    ]


def _header(file: BinaryIO) -> tuple[str, list[_Element]]:
    form = ""
    elements: list[_Element] = []
    for words in header_lines(file):
        match words:
            case ["format", name, *_]:
                form = name
            case ["element", name, count]:
                elements.append(_Element(name, whole(count, f"the {name} count")))
            case ["property", kind, *_, name] if elements:
                elements[-1].properties.append((kind, name))
            case ["element" | "property", *_]:
                raise InputError(f'cannot read the header line "{" ".join(words)[:80]}"')
            case ["end_header"]:
                break
    if form not in _ORDERS:
        raise InputError(f'unknown format "{form[:40]}"{suggest(form, _ORDERS)}')
    return form, elements
