"""What PCD and PLY files share: a header of words, then a table in text or binary."""

import io
import re
import warnings
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO

import numpy as np

from accel_ros.errors import InputError

MAX_HEADER_LINES = 10_000
MAX_POINT_BYTES = 1 << 16


def header_lines(file: BinaryIO) -> Iterator[list[str]]:
    """The words of each line. The caller stops at the header's last, which leaves `file` at the table."""
    for _ in range(MAX_HEADER_LINES):
        if not (line := file.readline(1 << 16)):
            break
        if words := line.removeprefix(b"\xef\xbb\xbf").decode(errors="replace").split():
            yield words
    raise InputError("the header has no end; this is not a whole PCD or PLY file")


def whole(word: str, what: str) -> int:
    if not (word.isascii() and word.isdecimal() and len(word) < 19):
        raise InputError(f'{what} must be a whole number, not "{word[:40]}"')
    return int(word)


def row_type(columns: list[tuple[str, str, int]]) -> np.dtype:
    """From each column's name, NumPy type and count. A repeated name, as PCL's padding is, gets a number."""
    if not 0 < sum(np.dtype(kind).itemsize * count for _, kind, count in columns) <= MAX_POINT_BYTES:
        raise InputError(f"a point must take 1 to {MAX_POINT_BYTES} bytes")
    fields: dict[str, np.dtype] = {}
    for position, (name, kind, count) in enumerate(columns):
        unique = f"{name} {position}" if name in fields else name
        fields[unique] = np.dtype(kind if count == 1 else (kind, (count,)))
    return np.dtype(list(fields.items()))


def binary_rows(file: BinaryIO, row: np.dtype, count: int) -> np.ndarray:
    if (held := _bytes_left(file) // row.itemsize) < count:
        raise _cut_short(held, count)
    return np.frombuffer(file.read(count * row.itemsize), row)


def text_rows(file: BinaryIO, row: np.dtype, count: int) -> np.ndarray:
    """Positions are read as float64 whatever the header says: text can hold the digits that UTM needs.

    Scripts write 255.000000 or nan in a field of integers. One whose values do not fit stays float64.
    """
    kinds = {name: np.dtype("f8") if name in ("x", "y", "z") else row[name] for name in row.names or ()}
    narrow = {name: kind for name, kind in kinds.items() if kind.base.kind in "iu" and kind.base.itemsize < 8}
    kinds |= {name: np.dtype(("f8", kind.shape)) for name, kind in narrow.items()}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about an empty table
            rows = np.loadtxt(islice(_table_lines(file), count), list(kinds.items()), ndmin=1)
    except ValueError as error:
        cause = re.split(";| at row ", str(error))[0].replace("the dtype passed", "it")
        raise InputError(f"line {_line(file)}: the points do not match the header: {cause}") from None
    if len(rows) < count:
        raise _cut_short(len(rows), count)
    with np.errstate(invalid="ignore"):
        kinds |= {
            name: kind for name, kind in narrow.items() if (rows[name].astype(kind.base) == rows[name]).all()
        }
    return rows.astype(list(kinds.items()), copy=False)


def expect_end(file: BinaryIO, count: int) -> None:
    """After a table in text. Points that were added without a change to the header would be lost."""
    if next(_table_lines(file), b"").strip(b"\0\x1a \r\n"):
        raise InputError(
            f"line {_line(file)}: it holds more than the {count} points that its header promises"
        )


def _table_lines(file: BinaryIO) -> Iterator[bytes]:
    return (line for line in file if line.lstrip()[:1] not in (b"", b"#"))


def _line(file: BinaryIO) -> int:
    """The number of the line that was read last."""
    end = file.tell()
    file.seek(0)
    return next((number for number, _ in enumerate(file, 1) if file.tell() >= end), 0)


def _bytes_left(file: BinaryIO) -> int:
    here = file.tell()
    return file.seek(0, io.SEEK_END) - file.seek(here)


def _cut_short(held: int, count: int) -> InputError:
    return InputError(f"cut short: it holds {held} of the {count} points that its header promises")
