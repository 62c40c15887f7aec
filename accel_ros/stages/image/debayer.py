"""Colour from a Bayer mosaic."""

from typing import Literal

from accel_ros.errors import InputError
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import Plane, maximum, minimum, stage, where
from accel_ros.pipeline.language.expr import Expr, within
from accel_ros.pipeline.language.plane import X, Y, letters, step
from accel_ros.stages.image.channels import encode
from accel_ros.stages.image.geometry import pad
from accel_ros.stages.options import Encoding


@stage
def debayer(
    image: Plane,
    *,
    to: Encoding | None = None,
    method: Literal["bilinear", "edge_aware", "half"] = "bilinear",
) -> Plane:
    """`bilinear` and `edge_aware` are OpenCV's. `half` makes one pixel of each 2x2 cell.

    `to` is rgb by default.
    """
    source, camera = image.format, image.camera
    if not source.encoding.startswith("bayer"):
        raise InputError(f"needs a Bayer image, not {source.encoding}")
    cell, to = source.encoding[6:10], to or f"rgb{source.encoding[10:]}"
    if not letters(to):
        raise InputError(f"cannot make {to}; choose a mono, rgb or bgr encoding")
    if min(source.width, source.height) < (2 if method == "half" else 3):
        raise InputError(f"{source} is too small to debayer")
    if method == "half":
        format = Format.image(source.width // 2, source.height // 2, to)
        values = [image.tap(n % 2, n // 2, sx=2, sy=2) for n in range(4)]
        green = (values[cell.index("g")] + values[cell.rindex("g")]) >> 1
        pixel = {"r": values[cell.index("r")], "g": green, "b": values[cell.index("b")]}
        camera = camera and camera.cropped(0, 0, 2 * format.width, 2 * format.height).resized(
            format.width, format.height
        )
        return step(format, encode(pixel, image.dtype, format), camera)
    # Like OpenCV, work out the pixels that have all their neighbours, and repeat the outermost of them.
    format = Format.image(source.width - 2, source.height - 2, to)
    pixel = _interpolated(image, cell, along_edges=method == "edge_aware")
    inner = step(format, encode(pixel, image.dtype, format))
    whole = pad(inner, top=1, bottom=1, left=1, right=1, border="replicate")
    whole.camera = camera
    return whole


def _interpolated(image: Plane, cell: str, along_edges: bool) -> dict[str, Expr]:
    """The pixel at (x + 1, y + 1)."""
    (a, b, c), (d, centre, e), (f, g, h) = ([image.tap(dx, dy) for dx in range(3)] for dy in range(3))
    across, down = (d + e + 1) >> 1, (b + g + 1) >> 1
    beside, corners = ((d + e) + (b + g) + 2) >> 2, (a + c + f + h + 2) >> 2
    if along_edges:  # A missing green comes from the two neighbours that differ less.
        beside = where(_distance(d, e) > _distance(b, g), down, across)
    red_row, red_column = divmod(cell.index("r"), 2)
    in_red_row, in_red_column = ((Y + red_row) & 1) > 0, ((X & 1) > 0 if red_column == 0 else (X & 1) < 1)

    def by_place(red: Expr, red_row: Expr, blue_row: Expr, blue: Expr) -> Expr:
        return where(in_red_row, where(in_red_column, red, red_row), where(in_red_column, blue_row, blue))

    return {
        "r": by_place(centre, across, down, corners),
        "g": by_place(beside, centre, centre, beside),
        "b": by_place(corners, down, across, centre),
    }


def _distance(a: Expr, b: Expr) -> Expr:
    """abs(a - b), with no negative number on the way, so that it fits the lanes of `a` and `b`."""
    assert a.bounds is not None
    return within(maximum(a, b) - minimum(a, b), *a.bounds)
