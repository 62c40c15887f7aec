"""Reads and writes image files. Colour is in RGB order unless the encoding says bgr."""

import io
import re
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from accel_ros.errors import AccelError, InputError, suggest
from accel_ros.files import reading
from accel_ros.formats import jpeg, tiff
from accel_ros.geometry.encoding import SEMIPLANAR, Format, generic_encoding

# The element types and channel counts that each kind of file keeps. OpenCV would convert the rest silently.
_BYTES = ("uint8",)
_WORDS = ("uint8", "uint16")
_TIFF = (*_WORDS, "int8", "int16", "int32", "float32", "float64"), (1, 3, 4)
_HOLDS = {
    ".png": (_WORDS, (1, 3, 4)),
    ".jpg": (_BYTES, (1, 3)),
    ".jpeg": (_BYTES, (1, 3)),
    ".bmp": (_BYTES, (1, 3)),
    ".webp": (_BYTES, (3, 4)),
    ".pgm": (_WORDS, (1,)),
    ".ppm": (_WORDS, (3,)),
    ".tif": _TIFF,
    ".tiff": _TIFF,
}
SUFFIXES = (*_HOLDS, ".npy")
_ANIMATED = re.compile(rb"\x89PNG(?:(?!IDAT).){,4096}?acTL|RIFF....WEBPVP8X.{14,4096}?ANIM", re.DOTALL)


@dataclass(frozen=True)
class HostArray:
    """An array on the host. It has an encoding if it is an image."""

    pixels: np.ndarray
    encoding: str

    @property
    def format(self) -> Format:
        return Format(self.pixels.shape, self.pixels.dtype, self.encoding)


def read(path: Path, encoding: str | None = None) -> HostArray:
    """`encoding` says what a file cannot, such as a Bayer pattern. A .npy array is taken as it is."""
    with reading(path):
        if path.suffix.lower() == ".npy":
            pixels = load_array(path)
            return HostArray(pixels, Format.of(pixels.shape, pixels.dtype, encoding).encoding)
        pixels = decode(path.read_bytes())
        encoding = Format.of(pixels.shape, pixels.dtype, encoding or plain_encoding(pixels, "rgb")).encoding
    return HostArray(pixels if encoding.startswith("bgr") else swap_red_and_blue(pixels), encoding)


def holds(suffix: str, form: Format) -> bool:
    """Whether such a file keeps the type and shape of the array."""
    if suffix.lower() not in SUFFIXES:
        raise InputError(f'unknown kind of image file "{suffix}"{suggest(suffix, SUFFIXES)}')
    if suffix.lower() == ".npy":
        return True
    types, channels = _HOLDS[suffix.lower()]
    return form.encoding not in ("", *SEMIPLANAR) and form.dtype.name in types and form.channels in channels


def encode(frame: HostArray, suffix: str, jpeg_quality: int = 95) -> bytes:
    if not holds(suffix, frame.format):
        choices = " or ".join(other for other in (".png", ".tiff", ".npy") if holds(other, frame.format))
        raise InputError(f"a {suffix} file cannot hold {frame.format}; use {choices}")
    suffix = suffix.lower()
    if suffix == ".npy":
        buffer = io.BytesIO()
        np.save(buffer, frame.pixels)
        return buffer.getvalue()
    cv2 = opencv()
    options = [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality] if suffix.startswith(".jp") else []
    if suffix.startswith(".tif") and frame.pixels.dtype.kind == "f":
        options = [cv2.IMWRITE_TIFF_COMPRESSION, 1]  # OpenCV 4's default for colour floats is lossy
    pixels = frame.pixels if frame.encoding.startswith("bgr") else swap_red_and_blue(frame.pixels)
    done, data = cv2.imencode(suffix, pixels, options)
    if not done:
        raise InputError(f"a {suffix} file cannot hold {frame.format}")
    return bytes(data)


def decode(data: Any) -> np.ndarray:
    """The pixels of a file's bytes, with colour in BGR order."""
    cv2 = opencv()
    data = memoryview(data)
    if data[:2] == jpeg.MAGIC and (decoded := jpeg.decode(data)) is not None:
        return decoded
    if data[:4] in tiff.MAGICS:
        data = tiff.for_opencv(data)
    if _ANIMATED.match(data):
        raise InputError("the image is an animation; save each frame as a file of its own")
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise InputError("not an image that can be decoded: it is damaged, cut short or of an unknown kind")
    return pixels


def plain_encoding(pixels: np.ndarray, order: str) -> str:
    """What decoded pixels are, when nothing else is known: such as mono16, rgb8 or 32FC1."""
    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    if pixels.dtype.name not in _WORDS or channels == 2:
        return generic_encoding(pixels.dtype, channels)
    return {1: "mono", 3: order, 4: f"{order}a"}[channels] + str(8 * pixels.itemsize)


def swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim < 3 or pixels.shape[2] < 3:
        return pixels
    swapped = pixels.copy()
    swapped[..., 0], swapped[..., 2] = pixels[..., 2], pixels[..., 0]
    return swapped


def load_array(path: Path) -> np.ndarray:
    try:
        stored = np.lib.format.open_memmap(path, "r")
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:  # the header is Python
        raise InputError(f"not a NumPy array: {error}") from None
    return np.array(stored, stored.dtype.newbyteorder("="))


def opencv(users: str = "image files and compressed topics") -> Any:
    try:
        import cv2
    except ImportError:
        raise AccelError(f"{users} need OpenCV: install python3-opencv or opencv-python-headless") from None
    return cv2
