"""PCL's PCD files: ascii, binary and binary_compressed."""

import math
from typing import BinaryIO

import numpy as np

from accel_ros.errors import AccelError, InputError, suggest
from accel_ros.formats.cloud_table import binary_rows, expect_end, header_lines, row_type, text_rows, whole

_TYPES = {"F4", "F8", *(kind + size for kind in "IU" for size in "1248")}
_LZF_RATIO = 100  # three bytes of LZF give at most 264


def read(file: BinaryIO) -> np.ndarray:
    header: dict[str, list[str]] = {}
    for key, *words in header_lines(file):
        header[key] = words
        if key == "DATA":
            break
    readers = {"ascii": text_rows, "binary": binary_rows, "binary_compressed": _compressed_rows}
    form = " ".join(header["DATA"]).lower()
    if form not in readers:
        raise InputError(f'unknown DATA "{form[:40]}"{suggest(form, readers)}')
    points = readers[form](file, _row(header), _count(header))
    if form == "ascii":  # PCL pads the binary forms
        expect_end(file, len(points))
    return points


def header_for(points: np.ndarray) -> list[str]:
    """The lines before a binary table of these points."""
    names = points.dtype.names or ()
    fields = [points.dtype[name] for name in names]
    height, width = (1, *points.shape)[-2:]
    return [
        "VERSION 0.7",
        "FIELDS " + " ".join(name.split()[0] for name in names),
        "SIZE " + " ".join(str(field.base.itemsize) for field in fields),
        "TYPE " + " ".join(field.base.kind.replace("b", "u").upper() for field in fields),
        "COUNT " + " ".join(str(math.prod(field.shape)) for field in fields),
        f"WIDTH {width}",
        f"HEIGHT {height}",
        "VIEWPOINT 0 0 0 1 0 0 0",
        f"POINTS {points.size}",
        "DATA binary",
    ]


def _row(header: dict[str, list[str]]) -> np.dtype:
    names = header.get("FIELDS", [])
    lists = [header.get("TYPE", []), header.get("SIZE", []), header.get("COUNT", ["1"] * len(names))]
    if not names or any(len(words) != len(names) for words in lists):
        raise InputError("FIELDS, TYPE, SIZE and COUNT must each have one word for every field")
    columns = []
    for name, kind, size, count in zip(names, *lists, strict=True):
        if kind.upper() + size not in _TYPES:
            raise InputError(f'the field "{name}" has TYPE {kind} and SIZE {size}, which is no type')
        columns.append((name, f"<{kind.lower()}{size}", whole(count, "COUNT")))
    return row_type(columns)


def _count(header: dict[str, list[str]]) -> int:
    def number(key: str, default: str = "") -> int:
        return whole(" ".join(header.get(key, [default])), key)

    if "POINTS" not in header:
        return number("WIDTH") * number("HEIGHT", "1")
    if (count := number("POINTS")) < (area := number("WIDTH", "0") * number("HEIGHT", "1")):
        raise InputError(f"POINTS is {count}, but WIDTH times HEIGHT is {area}")
    return count


def _compressed_rows(file: BinaryIO, row: np.dtype, count: int) -> np.ndarray:
    """Two sizes, then one LZF block that holds a field at a time."""
    try:
        import lzf
    except ImportError:
        raise AccelError("reading a compressed PCD file needs `pip install python-neo-lzf`") from None
    if not count:
        return np.empty(0, row)
    packed_size, size = (int.from_bytes(file.read(4), "little") for _ in range(2))
    packed = file.read()[:packed_size]
    if len(packed) < packed_size:
        raise InputError(f"cut short: it holds {len(packed)} of its {packed_size} compressed bytes")
    if size != count * row.itemsize:
        raise InputError(f"the compressed data has {size} bytes, which is not {count} points")
    try:
        columns = lzf.decompress(packed, size) if size <= _LZF_RATIO * packed_size else None
    except ValueError:
        columns = None
    if columns is None or len(columns) != size:
        raise InputError("the compressed data is damaged")
    rows = np.empty(count, row)
    for name, (kind, offset, *_) in (row.fields or {}).items():
        rows[name] = np.ndarray(count, kind, columns, offset * count)
    return rows
