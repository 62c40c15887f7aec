"""Moves an image by a matrix, or turns it. A pixel's place is its centre, as in OpenCV."""

import math
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

import numpy as np

from accel_ros.declarations.document import Value
from accel_ros.errors import InputError
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format
from accel_ros.geometry.placement import projective
from accel_ros.pipeline import Plane, X, Y, argument, fma, gather, interpolate, stage, where
from accel_ros.pipeline.language.ports import Work, made_by
from accel_ros.pipeline.language.variable import Opaque
from accel_ros.stages.image.geometry import flip
from accel_ros.stages.options import Real, Side, doubt_mixing, finite, require_whole_pixels
from accel_ros.stages.units import keeps_units

TURN = "accel_ros/turn"
# These are as in turn.cl.
BLOCK = 16  # pixels
WORD = 4  # bytes
Interpolation = Literal["linear", "nearest"]


def _matrix(value: Value) -> np.ndarray:
    """Two or three rows of three, or their six or nine numbers in one list, as a ROS parameter has them."""
    rows = [[finite(number) for number in row.one_or_more()] for row in value.items()]
    numbers = [number for row in rows for number in row]
    if len(numbers) not in (6, 9) or set(map(len, rows)) not in ({1}, {3}):
        raise value.error(f'"{value.key}" must be 2x3 or 3x3')
    matrix = np.reshape([*numbers, 0, 0, 1][:9], (3, 3))
    if np.linalg.cond(matrix) > 1e15:
        raise value.error(f'"{value.key}" cannot be inverted, so it maps the image onto a line or a point')
    return matrix


@stage
@keeps_units
def warp(
    image: Plane,
    *,
    matrix: Annotated[np.ndarray, _matrix],
    width: Side | None = None,
    height: Side | None = None,
    interpolation: Interpolation = "linear",
) -> Plane:
    """As OpenCV's warpPerspective: `matrix` takes the input's pixels to the output's. The rest is black."""
    _require_colours(image, "warp")
    inverse = np.linalg.inv(matrix)
    is_affine = not matrix[2, :2].any()
    inverse /= inverse[2, 2] if is_affine else abs(inverse[2]).max()
    x, y, depth = (fma(X, argument(a), fma(Y, argument(b), argument(c))) for a, b, c in inverse)
    if not is_affine:
        scale = 1 / depth
        x *= scale
        y *= scale

    if interpolation == "linear":
        doubt_mixing(image, "interpolating", depths=("16UC1", "32FC1"))
        values = interpolate(image, x, y)
    else:
        right = argument(image.format.width - 0.5)
        bottom = argument(image.format.height - 0.5)
        inside = (x >= -0.5) & (x < right) & (y >= -0.5) & (y < bottom)
        values = [where(inside, value, 0) for value in gather(image, x, y)]
    result = image.with_pixels(values, width=width, height=height)
    result.camera = image.camera and _moved(image.camera, matrix, result)
    result.move = projective(inverse)
    return result


@stage
@keeps_units
def rotate(
    image: Plane, *, angle: Real, expand: bool = False, interpolation: Interpolation = "linear"
) -> Plane:
    """Turns the image anticlockwise about its centre, by `angle` degrees.

    Quarter turns are exact and keep every pixel. Others keep the size, or with `expand` the whole image.
    """
    if angle % 90 == 0:
        return _quarter_turns(image, int(angle // 90) % 4)
    cos = math.cos(math.radians(angle))
    sin = math.sin(math.radians(angle))
    rotation = np.array([[cos, sin], [-sin, cos]])
    size = np.array([image.format.width, image.format.height])
    new_size = np.ceil(abs(rotation) @ size) if expand else size
    matrix = np.eye(3)
    matrix[:2, :2] = rotation
    matrix[:2, 2] = (new_size - 1) / 2 - rotation @ (size - 1) / 2
    width, height = map(int, new_size)
    return warp(image, matrix=matrix, width=width, height=height, interpolation=interpolation)


def _quarter_turns(image: Plane, turns: int) -> Plane:
    if turns == 0:
        return image
    if turns == 2:
        return flip(image, horizontal=True, vertical=True)
    _require_colours(image, "rotate")
    source = image.format
    has_blocks = min(source.width, source.height) >= BLOCK
    if has_blocks and _pixel_bytes(image) == 1:
        result = Plane(Format.image(source.height, source.width, source.encoding))
        made_by(partial(turn, image, turns == 3, result), [image], result)
    else:
        place = (argument(source.width - 1) - Y, X) if turns == 1 else (Y, argument(source.height - 1) - X)
        result = image.with_pixels(gather(image, *place), width=source.height, height=source.width)
        if has_blocks and _pixel_bytes(image) <= WORD:
            result.on_cpu = Opaque(partial(turn, image, turns == 3, result), (image,), (result,))
    anticlockwise = [[0, -1, source.width - 1], [1, 0, 0], [0, 0, 1]]
    clockwise = [[0, 1, 0], [-1, 0, source.height - 1], [0, 0, 1]]
    result.move = projective(np.array(anticlockwise if turns == 1 else clockwise))
    camera = image.camera and _transposed(image.camera)
    result.camera = camera and camera.flipped(horizontal=turns == 3, vertical=turns == 1)
    return result


def turn(image: Plane, clockwise: bool, result: Plane, work: Work) -> None:
    """A quarter turn by the kernels in turn.cl."""
    width = image.format.width
    height = image.format.height
    source = (image.view(np.uint8), width, height)
    turned = (int(clockwise), result.view(np.uint8))
    if work.limits.schedule == "cpu":
        work.reads_unaligned = True
        bands = min(2 * work.device.compute_units, width // BLOCK)
        work.launch(TURN, "turn_band", *source, _pixel_bytes(image), *turned, global_size=bands, local_size=1)
    else:
        items = (height + -height % 32, width + -width % 8)
        work.launch(TURN, "turn_pixel", *source, *turned, global_size=items)


def _pixel_bytes(image: Plane) -> int:
    return image.channels * image.dtype.itemsize


def _require_colours(image: Plane, verb: str) -> None:
    require_whole_pixels(image, verb)
    if image.format.encoding.startswith("bayer"):
        raise InputError(f"cannot {verb} {image.format.encoding}; put `debayer` first")


def _moved(camera: Calibration, matrix: np.ndarray, result: Plane) -> Calibration | None:
    """A calibration can describe the image only after a change of scale and a shift."""
    if matrix[2, :2].any() or matrix[0, 1] or matrix[1, 0]:
        return None
    (across, _, x), (_, down, y), _ = matrix / matrix[2, 2]
    if min(across, down) < 0:
        return None
    size = result.format.width, result.format.height
    return camera.resized(*size, scale=(across, down)).cropped(-x, -y, *size)


def _transposed(camera: Calibration) -> Calibration | None:
    """The camera with x and y exchanged. The model of a tilted sensor has no such form."""
    if any(camera.d[12:]):
        return None
    d = camera.d
    if camera.model != "equidistant" and any(d):
        d = (*d[:2], *d[2:4][::-1], *d[4:8], *d[10:12], *d[8:10], *d[12:])

    def swapped(matrix: tuple[float, ...]) -> tuple[float, ...]:
        rows = np.reshape(matrix, (3, -1))[[1, 0, 2]]
        rows[:, :2] = rows[:, [1, 0]]
        return tuple(rows.flat)

    k, r, p = map(swapped, (camera.k, camera.r, camera.p))
    return replace(camera, width=camera.height, height=camera.width, k=k, d=d, r=r, p=p)
