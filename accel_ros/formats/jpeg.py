"""Finds damage in a JPEG. OpenCV paints what is missing grey, and says so only on the terminal."""

import re

import numpy as np

from accel_ros.errors import InputError

try:
    import simplejpeg
except ImportError:  # Neither Debian 12 nor rosdep has it, and a JPEG that is cut short is found without it.
    simplejpeg = None

MAGIC = b"\xff\xd8"
_START_OF_SCAN = 0xDA
_END_OF_IMAGE = re.compile(b"\xff\xd9")
_WEBCAM_PADDING = 8  # bytes. Many webcams leave a few before a marker, in frames that are whole.


def decode(data: memoryview) -> np.ndarray | None:
    """The grey or BGR pixels. None leaves an unusual but whole JPEG to OpenCV."""
    end = _END_OF_IMAGE.search(data, _first_scan(data))
    if end is None:
        raise InputError("not a whole JPEG: it is cut short")
    if simplejpeg is None:
        return None
    try:
        if simplejpeg.decode_jpeg_header(data)[2] == "Gray":
            return simplejpeg.decode_jpeg(data, "GRAY")[..., 0]
        return simplejpeg.decode_jpeg(data, "BGR")
    except ValueError as error:
        if str(error).startswith("Corrupt") and not _is_padding(str(error), data[: end.start()]):
            raise InputError(f"the JPEG is damaged ({error})") from None
    return None


def _first_scan(data: memoryview) -> int:
    """Where the pixels start. The segments before them may hold a thumbnail, which has its own end."""
    at = len(MAGIC)
    while at + 4 <= len(data) and data[at] == 0xFF and data[at + 1] not in (_START_OF_SCAN, 0xFF):
        at += 2 + int.from_bytes(data[at + 2 : at + 4], "big")
    return at


def _is_padding(complaint: str, before_end: memoryview) -> bool:
    extra = re.search(r"(\d+) extraneous bytes", complaint)
    if extra is None:
        return False
    count = int(extra[1])
    return count <= _WEBCAM_PADDING or not any(before_end[-count:])
