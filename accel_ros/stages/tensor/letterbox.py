"""Fits an image into a network's input without changing its aspect."""

from dataclasses import replace

from accel_ros.geometry.placement import affine
from accel_ros.pipeline import Plane, stage
from accel_ros.pipeline.language.expr import Expr
from accel_ros.pipeline.language.plane import X, Y, is_static, is_warp, table, with_taps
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
    stride = source.width // columns
    is_odd_fraction = stride % 2 == 1 and (columns * stride, rows * stride) == (source.width, source.height)
    if interpolation == "linear" and stride > 1 and is_odd_fraction and _is_tabled_warp(image):
        resized = type(image)(resized.format, _middle_pixels(image, stride), camera=resized.camera)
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


def _is_tabled_warp(image: Plane) -> bool:
    """Whether each pixel follows from its own entries in tables, wherever it is, as `rectify`'s do."""

    def reads_own_entry(value: Expr) -> bool:
        tap = value.detail
        entries = tap.source
        is_map = entries.table is not None and entries.format.shape[:2] == image.format.shape[:2]
        is_own = (tap.sx, tap.sy, tap.dy) == (entries.channels, 1, 0) and 0 <= tap.dx < tap.sx
        return is_map and is_own and is_static(value)

    if len(image.results) != image.channels or {X, Y} & set(image.order):
        return False
    return all(is_warp(value) or reads_own_entry(value) for value in image.taps)


def _middle_pixels(warp: Plane, stride: int) -> tuple[Expr, ...]:
    """A linear resize to an odd fraction keeps only the middle pixel of each cell.

    With its tables thinned alike, the warp computes only those: a ninth, from 1920 columns to 640.
    """
    middles = slice(stride // 2, None, stride)
    maps = {value.detail.source for value in warp.taps if not is_warp(value)}
    thinned = {entries: table(entries.table[middles, middles]) for entries in maps}
    return with_taps(warp.results, lambda tap: replace(tap, source=thinned.get(tap.source, tap.source)))
