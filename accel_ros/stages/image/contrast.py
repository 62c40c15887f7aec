"""Spreads an image's levels by its histogram. The kernels in contrast.cl turn histograms into curves."""

from typing import Annotated

from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import (
    Plane,
    X,
    Y,
    argument,
    fma,
    histogram,
    interpolate,
    lookup,
    maximum,
    minimum,
    stage,
)
from accel_ros.pipeline.language.expr import Expr
from accel_ros.pipeline.language.ports import Work, made_by
from accel_ros.stages.image.geometry import pad
from accel_ros.stages.options import between, pair, require_grey, whole

KERNELS = "accel_ros/contrast"
LEVELS = 256
MAX_TILES = 64


@stage
def equalise(image: Plane) -> Plane:
    """As OpenCV's equalizeHist."""
    require_grey(image)
    counts = histogram(image)
    curve = Plane(Format.image(LEVELS, 1, "mono8"))

    def record(work: Work) -> None:
        work.launch(KERNELS, "equalising_curve", counts, image.format.nbytes, curve, global_size=1)

    made_by(record, [counts], curve)
    return image.map(lambda value: lookup(curve, value))


@stage
def clahe(
    image: Plane,
    *,
    clip_limit: Annotated[float, between(0, 1e6)] = 40.0,
    tiles: Annotated[tuple[int, int], pair(whole(1, MAX_TILES))] = (8, 8),
) -> Plane:
    """As OpenCV's CLAHE: equalises each tile, with no slope over `clip_limit`, and blends between tiles."""
    require_grey(image)
    across, down = tiles
    padded = _in_whole_tiles(image, across, down)
    tile_width = padded.format.width // across
    tile_height = padded.format.height // down
    area = tile_width * tile_height
    most = min(max(int(clip_limit * area / LEVELS), 1), area) if clip_limit else area  # pixels in a bin
    counts = histogram(padded, tiles=tiles)

    # For each level there is a small picture with a pixel for each tile, and these lie side by side.
    curves = Plane(Format.image(LEVELS * across, down, "mono8"))

    def record(work: Work) -> None:
        work.launch(KERNELS, "limited_curves", counts, most, (LEVELS - 1) / area, curves, global_size=tiles)

    made_by(record, [counts], curves)
    x = fma(image.channel(0), argument(float(across)), _among_tiles(X, tile_width, across))
    return image.with_pixels(interpolate(curves, x, _among_tiles(Y, tile_height, down)))


def _in_whole_tiles(image: Plane, across: int, down: int) -> Plane:
    """If either side needs padding, OpenCV pads both."""
    spare_columns = image.format.width % across
    spare_rows = image.format.height % down
    if not spare_columns and not spare_rows:
        return image
    return pad(image, right=across - spare_columns, bottom=down - spare_rows, border="reflect101")


def _among_tiles(pixel: Expr, tile_size: int, tiles: int) -> Expr:
    """A pixel's place on an axis on which the tiles' centres are whole numbers."""
    place = fma(pixel, argument(1 / tile_size), -0.5)
    return minimum(maximum(place, 0), argument(tiles - 1.0))
