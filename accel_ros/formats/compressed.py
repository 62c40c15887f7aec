"""The payload of a CompressedImage, in image_transport's `compressed` and `compressedDepth` layouts."""

import re
import struct
from typing import Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.formats import images
from accel_ros.formats.images import HostArray
from accel_ros.geometry.encoding import Format

TRANSPORTS = ("compressed", "compressedDepth")
_OTHER_CODECS = re.compile(r"zstd|rvl|h\.?26[456]|hevc|av1|vp[89]|theora", re.IGNORECASE)
_DEPTH_HEADER = struct.Struct("<iff")  # a format number, then a and b in: metres = a / (level - b)
# In metres. These are compressed_depth_image_transport's defaults.
_DEPTH_MAX = 10.0
_DEPTH_QUANTISATION = 100.0


def can_decode(message: Any) -> bool:
    """False for video, and for the other image_transport plug-ins that use CompressedImage."""
    return not _OTHER_CODECS.search(message.format)


def decode(message: Any) -> HostArray:
    """`format` is a bare "jpeg", or such as "rgb8; jpeg compressed bgr8": the original, then the stored."""
    original, _, stored = (part.strip() for part in message.format.rpartition(";"))
    if "compressedDepth" in stored:
        return _decode_depth(memoryview(message.data), original, stored)
    if not can_decode(message):
        raise InputError(f'the format "{message.format}" is not supported; use JPEG or PNG')
    pixels = images.decode(message.data)
    if pixels.dtype == np.uint8 and "jp" in stored and re.match(r"16UC|[a-z_]+16$", original):
        pixels = pixels.astype(np.uint16) << 8  # The publisher kept only the high bytes.
    if pixels.ndim == 2 and re.match("bayer|(8|16)UC1", original):
        return HostArray(pixels, Format.of(pixels.shape, pixels.dtype, original).encoding)
    order = "rgb" if "compressed rgb" in stored else "bgr"
    if original.startswith(("rgb", "bgr")) and original[:3] != order:
        pixels = images.swap_red_and_blue(pixels)
        order = original[:3]
    return HostArray(pixels, images.plain_encoding(pixels, order))


def encode(frame: HostArray, codec: str = "jpeg", jpeg_quality: int = 95) -> tuple[str, bytes]:
    """A message's `format` and `data`. What JPEG cannot hold goes as PNG; alpha is left out."""
    if codec == "compressedDepth":
        return f"{frame.encoding}; compressedDepth png", _encode_depth(frame)
    stored = frame
    if frame.format.channels >= 3 and frame.pixels.dtype.kind == "u":
        order = "rgb" if frame.encoding.startswith("rgb") else "bgr"
        stored = HostArray(frame.pixels[..., :3], f"{order}{8 * frame.pixels.itemsize}")
    if not images.holds(".png", stored.format):
        raise InputError(f"{frame.encoding} cannot be sent as JPEG or PNG")
    codec = codec if images.holds(".jpeg", stored.format) else "png"
    form = f"{frame.encoding}; {codec} compressed {stored.encoding.replace('rgb', 'bgr')}"
    return form, images.encode(stored, f".{codec}", jpeg_quality)


def codec_of(message: Any) -> str:
    return next((codec for codec in ("compressedDepth", "png") if codec in message.format), "jpeg")


def _decode_depth(data: memoryview, encoding: str, stored: str) -> HostArray:
    if "rvl" in stored:
        raise InputError("compressedDepth in RVL is not supported; set the publisher's format to png")
    levels = images.decode(data[_DEPTH_HEADER.size :])
    if encoding == "32FC1":
        _, a, b = _DEPTH_HEADER.unpack_from(data)
        with np.errstate(all="ignore"):
            levels = np.where(levels, a / (levels.astype(np.float32) - b), np.float32("nan"))
    return HostArray(levels, Format.of(levels.shape, levels.dtype, encoding).encoding)


def _encode_depth(frame: HostArray) -> bytes:
    levels = frame.pixels
    a = b = 0.0
    if frame.encoding == "32FC1":
        a = _DEPTH_QUANTISATION * (_DEPTH_QUANTISATION + 1)
        b = 1 - a / _DEPTH_MAX
        with np.errstate(all="ignore"):
            inverse = a / levels + b
            levels = np.where((inverse > 1) & (inverse < 65_535), inverse.round(), 0).astype(np.uint16)
    elif frame.encoding not in ("16UC1", "mono16"):
        raise InputError(f"compressedDepth takes 16UC1 or 32FC1, not {frame.encoding}")
    return _DEPTH_HEADER.pack(0, a, b) + images.encode(HostArray(levels, "mono16"), ".png")
