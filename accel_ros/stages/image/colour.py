"""Conversion between encodings, with the arithmetic of OpenCV's cvtColor and the scaling of cv_bridge."""

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry.encoding import MAX_ELEMENTS, MAX_SIDE, SEMIPLANAR, UYVY, YUYV, Format
from accel_ros.pipeline import Plane, maximum, stage
from accel_ros.pipeline.language.expr import Expr, argument, saturated, within
from accel_ros.pipeline.language.plane import X, Y, letters, step
from accel_ros.stages.image.channels import Pixel, encode
from accel_ros.stages.image.debayer import debayer
from accel_ros.stages.options import Encoding
from accel_ros.stages.units import keeps_units

SIGNED_YUV = "16SC3"  # Y, U and V for each pixel, with U and V about zero so that zeros are black
_UINT8 = np.dtype(np.uint8)


@stage
@keeps_units
def convert(image: Plane, *, to: Encoding) -> Plane:
    """Between 8 and 16 bits, colours are scaled. To or from an encoding like 32FC3, values are kept."""
    source = image.format
    format = Format.image(source.width, source.height, to)
    if source.encoding == to:
        return image
    if source.encoding.startswith("bayer") and letters(to):
        return debayer(image, to=to)
    if source.encoding in UYVY + YUYV and to == SIGNED_YUV:
        lumas, u, v = _yuv(image)
        return step(format, [value for luma in lumas for value in (luma, u - 128, v - 128)], image.camera)
    if source.encoding == SIGNED_YUV and to in UYVY + YUYV:
        return step(format, _packed_yuv(image, to), image.camera)
    if source.encoding in UYVY + YUYV + SEMIPLANAR and letters(to):
        pixels = _from_yuv(image, grey=letters(to) == "m")
    elif letters(source.encoding) and letters(to):
        pixels = [dict(zip(letters(source.encoding), image.pixel(), strict=True))]
    elif format.shape == source.shape and (to[0].isdigit() or source.encoding[0].isdigit()):
        return step(format, [image.tap()], image.camera)
    else:
        raise InputError(f"cannot convert {source.encoding} to {to}")
    return step(
        format, [value for pixel in pixels for value in encode(pixel, image.dtype, format)], image.camera
    )


def _yuv(image: Plane) -> tuple[list[Expr], Expr, Expr]:
    """The lumas of the pixels that share one U and V, and those two."""
    encoding = image.format.encoding
    if encoding == "nv24":  # A row of chroma is twice as long as the others, and so runs on into the next.
        start = within(Y, 0, MAX_SIDE) * argument(image.format.width, MAX_SIDE)
        place = within(start, 0, MAX_ELEMENTS // 3) + X
        column = place * 2 + argument(image.format.width * image.format.height, MAX_ELEMENTS // 3)
        u, v = (image.tap(n, sx=0, sy=0, column=column) for n in (0, 1))
        return [image.tap()], u, v
    if encoding in SEMIPLANAR:
        lumas = [image.tap(n, sx=2) for n in (0, 1)]
        row = (Y >> 1) + argument(image.format.height)
        u, v = (image.tap(n, sx=2, sy=0, row=row) for n in ((0, 1) if encoding == "nv12" else (1, 0)))
    else:
        u, v, *lumas = (image.tap(n, sx=4) for n in ((0, 2, 1, 3) if encoding in UYVY else (1, 3, 0, 2)))
    return lumas, u, v


def _packed_yuv(image: Plane, to: str) -> list[Expr]:
    left, right = ([image.tap(first + channel, sx=6) for channel in range(3)] for first in (0, 3))
    u, v = ((left[channel] + right[channel] + 257) >> 1 for channel in (1, 2))
    if to in UYVY:
        return [u, left[0], v, right[0]]
    return [left[0], u, right[0], v]


def _from_yuv(image: Plane, grey: bool) -> list[Pixel]:
    lumas, u, v = _yuv(image)
    if grey:
        return [{"m": luma} for luma in lumas]
    u, v, half = u - 128, v - 128, 1 << 19  # ITU-R BT.601 with video range, in 20 bits
    chroma = {"r": v * 1673527 + half, "g": half - v * 852492 - u * 409993, "b": u * 2116026 + half}
    return [
        {
            letter: saturated((maximum(luma - 16, 0) * 1220542 + part) >> 20, _UINT8)
            for letter, part in chroma.items()
        }
        for luma in lumas
    ]
