"""Stages that move pixels and leave their values alone."""

from typing import Annotated

from accel_ros.errors import InputError
from accel_ros.geometry.encoding import UYVY, YUYV, Format
from accel_ros.geometry.placement import affine
from accel_ros.pipeline import Plane, stage, where
from accel_ros.pipeline.language.expr import argument, saturated
from accel_ros.pipeline.language.plane import ZERO, Border, X, Y, step
from accel_ros.stages.options import Offset, Real, Side, doubt_mixing, require_whole_pixels, whole
from accel_ros.stages.units import keeps_units

MAX_DECIMATION = 64
Decimation = Annotated[int, whole(1, MAX_DECIMATION)]


@stage
@keeps_units
def crop(
    image: Plane, *, x: Offset = 0, y: Offset = 0, width: Side | None = None, height: Side | None = None
) -> Plane:
    """The size is the rest of the image by default."""
    source = image.format
    width, height = width or source.width - x, height or source.height - y
    if min(width, height) < 1 or x + width > source.width or y + height > source.height:
        raise InputError(
            f"{max(width, 0)}x{max(height, 0)} at ({x}, {y}) does not lie inside the image, {source}"
        )
    if source.encoding not in UYVY + YUYV:
        require_whole_pixels(image, "crop")
    elif x % 2:
        raise InputError(f"{source.encoding} can be cropped only at an even x, not {x}")
    value = image.tap(row=argument(y), column=argument(x * image.channels))
    format = Format.image(width, height, _encoding_from(source.encoding, x, y))
    return step(format, [value], image.camera and image.camera.cropped(x, y, width, height), affine(x, y))


@stage
@keeps_units
def pad(
    image: Plane,
    *,
    top: Offset = 0,
    bottom: Offset = 0,
    left: Offset = 0,
    right: Offset = 0,
    border: Border = "constant",
    value: Real = 0.0,
) -> Plane:
    """As OpenCV's copyMakeBorder. `value` fills every channel of a constant border."""
    require_whole_pixels(image, "pad")
    source, channels = image.format, image.channels
    format = Format.image(
        left + source.width + right, top + source.height + bottom, _encoding_from(source.encoding, left, top)
    )
    camera = image.camera and image.camera.cropped(-left, -top, format.width, format.height)
    move = affine(-left, -top)
    row, column = argument(-top), argument(-left * channels)
    if border != "constant" or not value:
        return step(format, [image.tap(row=row, column=column, border=border)], camera, move)
    x, y = X + argument(-left), Y + row
    inside = (x >= 0) & (x < argument(source.width)) & (y >= 0) & (y < argument(source.height))
    taps = (image.tap(c, sx=channels, row=row, column=column, border=border) for c in range(channels))
    fill = value if image.dtype.kind == "f" else round(min(max(value, -65536), 65536))
    return step(format, [where(inside, tap, saturated(fill, image.dtype)) for tap in taps], camera, move)


@stage
@keeps_units
def flip(image: Plane, *, horizontal: bool = False, vertical: bool = False) -> Plane:
    if not (horizontal or vertical):
        raise InputError('set "horizontal" or "vertical" to true')
    require_whole_pixels(image, "flip")
    source, channels = image.format, image.channels
    x, y = horizontal * (source.width - 1), vertical * (source.height - 1)
    sy, row = (-1, argument(y)) if vertical else (1, ZERO)
    if horizontal:
        column = argument(x * channels)
        values = [image.tap(c, sx=-channels, sy=sy, row=row, column=column) for c in range(channels)]
    else:
        values = [image.tap(sy=sy, row=row)]
    format = Format.image(source.width, source.height, _encoding_from(source.encoding, x, y))
    move = affine(x, y, -1 if horizontal else 1, sy)
    return step(format, values, image.camera and image.camera.flipped(horizontal, vertical), move)


@stage
@keeps_units
def decimate(image: Plane, *, x: Decimation = 1, y: Decimation = 1) -> Plane:
    """Keeps the first pixel of each whole cell of `x` by `y`."""
    require_whole_pixels(image, "decimate")
    if x % 2 == 0 or y % 2 == 0:
        doubt_mixing(image, "decimating", depths=())
    width, height, channels = image.format.width // x, image.format.height // y, image.channels
    format = Format.image(width, height, image.format.encoding)
    camera = image.camera and image.camera.cropped(0, 0, width * x, height * y).resized(width, height)
    values = [image.tap(c, sx=x * channels, sy=y) for c in range(channels)]
    return step(format, values, camera, affine(0, 0, x, y))


def _encoding_from(encoding: str, x: int, y: int) -> str:
    """A Bayer pattern that starts at an odd pixel is another pattern."""
    if not encoding.startswith("bayer_"):
        return encoding
    cell = encoding[6:10]
    return (
        f"bayer_{''.join(cell[(j + y) % 2 * 2 + (i + x) % 2] for j in (0, 1) for i in (0, 1))}{encoding[10:]}"
    )
