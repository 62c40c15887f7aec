"""What the names in sensor_msgs/Image's `encoding` mean, and the shape and type of a frame."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from accel_ros.errors import InputError, suggest

MAX_SIDE = 32_768
MAX_ELEMENTS = 1 << 30  # kernels index with 32-bit integers

_DEPTHS = {"8U": "u1", "8S": "i1", "16U": "u2", "16S": "i2", "32S": "i4", "32F": "f4", "64F": "f8"}
_COLOURS = {"mono": 1, "rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4}
_BAYER = {f"bayer_{pattern}": 1 for pattern in ("rggb", "bggr", "gbrg", "grbg")}
_NAMED = {
    f"{name}{bits}": (f"u{bits // 8}", channels)
    for name, channels in (_COLOURS | _BAYER).items()
    for bits in (8, 16)
}
# These hold two pixels in four bytes.
UYVY = ("yuv422", "uyvy")
YUYV = ("yuv422_yuy2", "yuyv")
# These put their chroma below the luma. Each has this many rows in all for two rows of pixels.
_ROWS_FOR_TWO = {"nv12": 3, "nv21": 3, "nv24": 6}
SEMIPLANAR = tuple(_ROWS_FOR_TWO)
_NAMED |= dict.fromkeys(UYVY + YUYV, ("u1", 2)) | dict.fromkeys(SEMIPLANAR, ("u1", 1))


@lru_cache(maxsize=64)
def element_type(encoding: str) -> tuple[np.dtype, int]:
    """The type of one channel, and the number of channels."""
    if encoding in _NAMED:
        return np.dtype(_NAMED[encoding][0]), _NAMED[encoding][1]
    generic = re.fullmatch(rf"({'|'.join(_DEPTHS)})C([1-4]?)", encoding)
    if generic is None:
        raise InputError(f'unknown encoding "{encoding}"{suggest(encoding, [*_NAMED, "16UC1", "32FC1"])}')
    return np.dtype(_DEPTHS[generic[1]]), int(generic[2] or 1)


def generic_encoding(dtype: np.dtype, channels: int) -> str:
    """The encoding that says nothing of colour, such as 32FC1."""
    for depth, code in _DEPTHS.items():
        if np.dtype(code) == dtype and 1 <= channels <= 4:
            return f"{depth}C{channels}"
    raise InputError(f"no image encoding has {channels} channels of {dtype}")


@dataclass(frozen=True)
class Format:
    """An array's shape and type. An image has an encoding, and is rows x columns (x channels, if several)."""

    shape: tuple[int, ...]
    dtype: np.dtype
    encoding: str = ""

    @classmethod
    @lru_cache(maxsize=64)
    def image(cls, width: int, height: int, encoding: str) -> Format:
        dtype, channels = element_type(encoding)
        if width < 1 or height < 1:
            raise InputError(f"the image is empty: {width}x{height}")
        rows = height * _ROWS_FOR_TWO.get(encoding, 2) // 2
        if max(width, height) > MAX_SIDE or width * rows * channels > MAX_ELEMENTS:
            raise InputError(f"{width}x{height} is past the limit of {MAX_SIDE} a side and 2^30 values")
        if encoding in (*UYVY, *YUYV, "nv12", "nv21") and width % 2:
            raise InputError(f"{encoding} needs an even width, not {width}")
        if encoding in ("nv12", "nv21") and height % 2:
            raise InputError(f"{encoding} needs an even height, not {height}")
        return cls((rows, width) if channels == 1 else (rows, width, channels), dtype, encoding)

    @classmethod
    @lru_cache(maxsize=64)
    def of(cls, shape: tuple[int, ...], dtype: np.dtype, encoding: str | None = None) -> Format:
        """The format of an array that is said to be an image."""
        if len(shape) not in (2, 3):
            raise InputError(f"an image has rows, columns and perhaps channels, but this has shape {shape}")
        channels = shape[2] if len(shape) == 3 else 1
        encoding = encoding or generic_encoding(dtype, channels)
        found = cls.image(shape[1], shape[0] * 2 // _ROWS_FOR_TWO.get(encoding, 2), encoding)
        if (found.dtype, found.channels, found.shape[0]) != (dtype, channels, shape[0]):
            raise InputError(
                f"{encoding} has {found.channels} channel(s) of {found.dtype}, "
                f"but the array is {dtype} with shape {shape}"
            )
        return found

    @property
    def width(self) -> int:
        return self.shape[1]

    @property
    def height(self) -> int:
        return self.shape[0] * 2 // _ROWS_FOR_TWO.get(self.encoding, 2)

    @property
    def channels(self) -> int:
        return self.shape[2] if len(self.shape) > 2 else 1

    @cached_property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __hash__(self) -> int:
        return hash(self.shape)  # a format is looked up for every frame, and a dtype is slow to hash

    def __str__(self) -> str:
        if self.encoding:
            return f"{self.width}x{self.height}:{self.encoding}"
        elements = f"of {', '.join(self.dtype.names)}" if self.dtype.names else self.dtype
        return f"{'x'.join(map(str, self.shape))} {elements}"
