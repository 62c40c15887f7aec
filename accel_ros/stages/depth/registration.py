"""A depth image as another camera would have seen it, as depth_image_proc's register node makes it.

A generated kernel finds where each pixel lands, and those in registration.cl draw the pixels there.
"""

import math
from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import Annotated

import numpy as np

from accel_ros.declarations.document import Value
from accel_ros.errors import InputError
from accel_ros.formats import calibration
from accel_ros.geometry import pose
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import MAX_SIDE, Format
from accel_ros.pipeline import Plane, as_float, maximum, minimum, stage, where
from accel_ros.pipeline.language.expr import Expr, argument, saturated, with_bits, within
from accel_ros.pipeline.language.plane import X, Y, step
from accel_ros.pipeline.language.ports import Work, made_by
from accel_ros.pipeline.language.stage import path
from accel_ros.stages.cloud.rigid import Matrix, Three
from accel_ros.stages.depth.metric import convert_metric, metres

KERNEL = "accel_ros/registration"
MAX_BANDS = 8  # on a CPU each band reads every pixel, so more of them gain nothing
MAGNIFICATION = 8  # how much larger than usual a pixel may appear, when it is close to the other camera
# Added to positions, so that one halfway between two pixels goes to the second, whatever the rounding.
TIE = 2.0**-12
NOWHERE = -1  # as a pixel, it lies below every image

Point = tuple[Expr, Expr, Expr]


def _camera(value: Value) -> Calibration:
    if not isinstance(value.data, dict):
        return calibration.read(path(value))
    fields = value.fields(["width", "height", "projection"])
    p = tuple(item.number() for item in fields["projection"].items())
    return Calibration(fields["width"].integer(), fields["height"].integer(), p[0:3] + p[4:7] + p[8:11], p=p)


@stage(needs_camera=2)
def register(
    depth: Plane,
    colour: Plane | None = None,
    *,
    camera: Annotated[Calibration | None, _camera] = None,
    translation: Three | None = None,
    rotation: Three | None = None,
    matrix: Matrix = None,
    frame: str | None = None,
    fill_upsampling_holes: bool = False,
) -> Plane:
    """Depth with the size and calibration of `colour`, or of `camera`. The nearest surface wins.

    The transform takes points from the depth camera's frame to the other's, which `frame` may name. It is a
    `rotation` (roll, pitch and yaw) and then a `translation`, or a 4 x 4 `matrix`.
    """
    assert depth.camera is not None
    if (colour is None) == (camera is None):
        raise InputError("give one of: the colour image as a second input, or its calibration as `camera`")
    if (translation is None and rotation is None) == (matrix is None):
        raise InputError(
            "give the depth camera's pose in the other's frame: `translation` and `rotation`, or a `matrix`"
        )
    if matrix is None:
        matrix = pose.from_xyz_rpy((*(translation or (0, 0, 0)), *(rotation or (0, 0, 0))))
    target = colour.camera if colour else camera and at_own_size(camera)
    assert target is not None

    landings = _landings(depth, target, matrix, fill_upsampling_holes)
    nearest = Plane(Format.image(target.width, target.height, "32FC1"), camera=target)
    result = made_by(lambda work: draw(work, landings, nearest, work.limits.schedule), [landings], nearest)
    if depth.dtype == "uint16":
        result = step(
            Format.image(target.width, target.height, depth.format.encoding),
            convert_metric(nearest).results,
            target,
        )
    result.frame = frame or (colour.frame if colour else None)
    return result


@lru_cache(maxsize=8)
def at_own_size(camera: Calibration) -> Calibration:
    """The calibration of the images that a camera delivers, after its binning and region of interest."""
    x, y, columns, rows = camera.roi
    if not (camera.width and camera.height):
        raise InputError("the colour camera's calibration does not give the size of its image")
    across, down = (step or 1 for step in camera.binning)
    return camera.fitted((columns or camera.width - x) // across, (rows or camera.height - y) // down)


def _landings(depth: Plane, target: Calibration, T_target_depth: np.ndarray, fills: bool) -> Plane:
    """For each depth pixel: its new depth, the first pixel that it covers and, if it `fills`, the last."""
    source = depth.camera
    assert source is not None
    # A pixel (u, v) at the depth z is the point that P takes to (u z, v z, z, 1).
    to_point = np.linalg.inv(np.vstack([np.reshape(source.p, (3, 4)), [0, 0, 0, 1]]))
    projection = np.reshape(target.p, (3, 4)) @ T_target_depth @ to_point
    rows = [[argument(float(number)) for number in row] for row in projection]
    z = metres(depth)

    def landing(dx: float, dy: float) -> Point:
        u = as_float(X) + dx
        v = as_float(Y) + dy
        x, y, distance = ((a * u + (b * v + c)) * z + d for a, b, c, d in rows)
        inverse = 1 / distance
        return x * inverse, y * inverse, distance

    x, y, distance = landing(0, 0)
    left = right = x
    top = bottom = y
    if fills:
        xs, ys, _ = zip(*(landing(dx, dy) for dx in (-0.5, 0.5) for dy in (-0.5, 0.5)), strict=True)
        reach = argument(MAGNIFICATION * max(1.0, target.fx / source.fx, target.fy / source.fy))
        left, right = _extent(xs, x, reach)
        top, bottom = _extent(ys, y, reach)

    last_x = argument(target.width - 1.0)
    last_y = argument(target.height - 1.0)
    inside = (
        (right >= -0.5 - TIE)
        & (bottom >= -0.5 - TIE)
        & (left < last_x + (0.5 - TIE))
        & (top < last_y + (0.5 - TIE))
    )
    first = where(inside & (distance > 0), _packed(left, top, last_x, last_y), NOWHERE)
    results = [distance, with_bits(first)]
    if fills:
        results.append(with_bits(_packed(right, bottom, last_x, last_y)))
    return step(Format.image(depth.format.width, depth.format.height, f"32FC{len(results)}"), results)


def _extent(corners: Sequence[Expr], centre: Expr, reach: Expr) -> tuple[Expr, Expr]:
    low = maximum(reduce(minimum, corners), centre - reach)
    high = minimum(reduce(maximum, corners), centre + reach)
    return low, high


def _packed(x: Expr, y: Expr, last_x: Expr, last_y: Expr) -> Expr:
    """The image's nearest pixel, as y << 16 | x."""
    column, row = (
        saturated(minimum(value + TIE, last), np.dtype(np.uint16))
        for value, last in ((x, last_x), (y, last_y))
    )
    return within(row, 0, MAX_SIDE - 1) * 65536 + column


def draw(work: Work, landings: Plane, nearest: Plane, schedule: str) -> None:
    count = landings.rows * landings.format.width
    source = (landings.view(np.uint32), count, landings.channels)
    target = (nearest.view(np.uint32), nearest.format.width, nearest.rows)
    if schedule == "cpu":
        bands = min(work.device.compute_units, MAX_BANDS)
        work.launch(KERNEL, "draw_band", *source, *target, global_size=bands, local_size=1)
        return
    for entry, arguments, items in (
        ("clear", target, nearest.rows * nearest.pitch),
        ("draw", source + target[:2], count),
    ):
        group = work.group_size(KERNEL, entry, 256)
        work.launch(KERNEL, entry, *arguments, global_size=math.ceil(items / group) * group, local_size=group)
