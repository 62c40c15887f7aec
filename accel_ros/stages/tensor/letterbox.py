"""Fits an image into a network's input without changing its aspect."""

from accel_ros.geometry.placement import affine
from accel_ros.pipeline import Plane, stage
from accel_ros.stages.image.geometry import pad
from accel_ros.stages.image.resize import Interpolation, resize
from accel_ros.stages.options import Real, Side


@stage
def letterbox(
    image: Plane, *, width: Side, height: Side, value: Real = 114.0, interpolation: Interpolation = "linear"
) -> Plane:
    """Resizes with the aspect kept, centres the result, and fills the rest with `value`.

    Sizes are rounded to whole pixels, and an odd pixel of padding goes right or below, as YOLO's is.
    """
    source = image.format
    scale = min(width / source.width, height / source.height)
    columns = max(round(source.width * scale), 1)
    rows = max(round(source.height * scale), 1)
    resized = resize(image, width=columns, height=rows, interpolation=interpolation)
    if (columns, rows) == (width, height):
        return resized
    left = (width - columns) // 2
    top = (height - rows) // 2
    result = pad(
        resized, left=left, right=width - columns - left, top=top, bottom=height - rows - top, value=value
    )
    across = source.width / columns
    down = source.height / rows
    result.move = affine((0.5 - left) * across - 0.5, (0.5 - top) * down - 0.5, across, down)
    return result
