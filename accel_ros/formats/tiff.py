"""Checks a TIFF's tags for the layouts that OpenCV would misread without a word."""

import struct
from dataclasses import dataclass

from accel_ros.errors import InputError

MAGICS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # A + marks BigTIFF.
# Tags
_SUBFILE = 254
_BITS = 258
_PHOTOMETRIC = 262
_ORIENTATION = 274
_SAMPLES = 277
_PLANAR = 284
_EXTRA = 338
_CODES = {3: "H", 4: "I", 16: "Q"}  # by TIFF's numbers for its unsigned types
_WHITE_IS_ZERO = 0  # the values of _PHOTOMETRIC
_BLACK_IS_ZERO = 1
_PREMULTIPLIED = 1  # the values of _EXTRA
_STRAIGHT = 2


@dataclass(frozen=True)
class _Page:
    values: dict[int, int]  # the first value of each tag
    places: dict[int, int]  # where in the file that value is
    next: int


def for_opencv(data: memoryview) -> memoryview:
    """The file in a form that OpenCV reads rightly."""
    try:
        page = _page(data)
        is_alone = not page.next or _page(data, page.next).values.get(_SUBFILE, 0) & 1  # a preview may follow
    except (struct.error, OverflowError):
        raise InputError("not a whole TIFF: it is damaged or cut short") from None
    if not is_alone:
        raise InputError("the TIFF has several pages; save each as a file of its own")
    _check_layout(page.values)
    if page.values.get(_EXTRA) != _STRAIGHT:
        return data
    # OpenCV multiplies the colours by alpha, unless the file says that this has been done.
    relabelled = bytearray(data)
    struct.pack_into(f"{_order(data)}H", relabelled, page.places[_EXTRA], _PREMULTIPLIED)
    return memoryview(relabelled)


def _check_layout(tags: dict[int, int]) -> None:
    samples = tags.get(_SAMPLES, 1)
    is_deep = tags.get(_BITS, 1) > 8
    if tags.get(_ORIENTATION, 1) > 1:
        raise InputError(
            f"the TIFF asks for a rotation or flip (orientation {tags[_ORIENTATION]}), so it is unclear "
            "which rows are meant; save it with orientation 1"
        )
    if samples > 1 and tags.get(_PHOTOMETRIC) in (_WHITE_IS_ZERO, _BLACK_IS_ZERO):
        raise InputError("the TIFF is grey with alpha or other channels; save it as plain grey, RGB or RGBA")
    if is_deep and samples > 1 and tags.get(_PLANAR, 1) != 1:
        raise InputError("the TIFF stores each colour as a plane; save it with interleaved colours")
    if is_deep and tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO:
        raise InputError("the TIFF stores white as zero; save it with black as zero")


def _page(data: memoryview, start: int | None = None) -> _Page:
    """The directory at `start`, or the first."""

    def read(code: str, at: int) -> int:
        return int(struct.unpack_from(_order(data) + code, data, at)[0])

    count_code, offset_code = "QQ" if b"+" in bytes(data[:4]) else "HI"
    offset_size = struct.calcsize(offset_code)
    entry_size = 4 + 2 * offset_size  # a tag, a type, a count, and the values or their offset
    start = start or read(offset_code, offset_size)
    first = start + struct.calcsize(count_code)
    end = first + read(count_code, start) * entry_size
    values = {}
    places = {}
    for entry in range(first, end, entry_size):
        tag = read("H", entry)
        if code := _CODES.get(read("H", entry + 2)):
            places[tag] = entry + 4 + offset_size
            if read(offset_code, entry + 4) * struct.calcsize(code) > offset_size:
                places[tag] = read(offset_code, places[tag])
            values[tag] = read(code, places[tag])
    return _Page(values, places, read(offset_code, end))


def _order(data: memoryview) -> str:
    return "<" if data[0] == ord("I") else ">"
