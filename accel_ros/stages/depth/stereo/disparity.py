"""The `disparity` stage: where each pixel of the left image lies in the right one."""

import logging
from functools import lru_cache
from typing import Annotated

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import Plane, stage
from accel_ros.pipeline.language.plane import step
from accel_ros.pipeline.language.ports import Work, made_by
from accel_ros.stages.depth.stereo import cpu, gpu, speckles
from accel_ros.stages.depth.stereo.search import SUBPIXELS, Method, Search
from accel_ros.stages.image.colour import convert
from accel_ros.stages.options import Real, whole

log = logging.getLogger(__name__)
MAX_DISPARITIES = 4096  # in sixteenths, they fit 16 bits
MAX_PENALTY = 239  # with a census's 16 bits, a path's cost fits a byte
MAX_WINDOW = 181  # a window's sum fits 16 bits
WIDEST_BASELINE = 5.0  # metres; a larger number is more likely to be in another unit


@stage(makes=("disparity",))
def disparity(
    left: Plane,
    right: Plane,
    *,
    method: Method = "sgm",
    disparities: Annotated[int, whole(4, MAX_DISPARITIES)] = 64,
    min_disparity: Annotated[int, whole(-2048, 2048)] = 0,
    p1: Annotated[int, whole(0, MAX_PENALTY)] = 10,
    p2: Annotated[int, whole(0, MAX_PENALTY)] = 40,
    window: Annotated[int, whole(3, MAX_WINDOW)] = 15,
    prefilter_cap: Annotated[int, whole(1, 63)] = 31,
    texture_threshold: Annotated[int, whole(0)] = 10,
    uniqueness: Annotated[int, whole(0, 100)] = 15,
    max_difference: Real = 1.0,
    speckle_size: Annotated[int, whole(0)] = 100,
    speckle_range: Real = 2.0,
) -> Plane:
    """32FC1: how many pixels to the left each pixel lies in the right image, to a sixteenth.

    With both calibrations, the difference of their principal points is taken off, so that depth is
    focal length x baseline / disparity. A pixel with no match is negative, and below `min_disparity`.
    """
    width = left.format.width
    height = left.format.height
    if (right.format.width, right.format.height) != (width, height):
        raise InputError(f"the left image is {left.format}, but the right is {right.format}")
    if window % 2 == 0:
        raise InputError(f'"window" must be odd, not {window}')
    if speckle_range < 0:
        raise InputError(f'"speckle_range" must be 0 or more, not {speckle_range}')
    geometry = {}
    offset = 0.0
    if left.camera and right.camera:
        geometry = {"focal_length": right.camera.fx, "baseline": baseline(left.camera, right.camera)}
        offset = right.camera.cx - left.camera.cx
    search = Search(
        width=width,
        height=height,
        method=method,
        disparities=disparities,
        min_disparity=min_disparity,
        p1=p1,
        p2=p2,
        window=window,
        prefilter_cap=prefilter_cap,
        texture_threshold=texture_threshold,
        uniqueness=uniqueness,
        max_difference=max_difference,
        speckle_size=speckle_size,
        speckle_range=speckle_range,
        offset=offset,
    )
    result = Plane(Format.image(width, height, "32FC1"), camera=left.camera)
    result.details = geometry | {
        "min_disparity": search.lowest,
        "max_disparity": search.highest,
        "delta_d": 1 / SUBPIXELS,
        "valid_window": search.valid_window,
    }
    pair = (_grey(left), _grey(right))
    return made_by(lambda work: record(work, search, *pair, result, work.limits.schedule), pair, result)


def record(work: Work, search: Search, left: Plane, right: Plane, result: Plane, schedule: str) -> None:
    match = cpu.match if schedule == "cpu" else gpu.match
    speckles.remove(work, search, match(work, search, left, right), result, schedule)


@lru_cache(maxsize=8)  # a node asks for every frame, and should warn once
def baseline(left: Calibration, right: Calibration) -> float:
    """Metres from the left camera to the right one. Refuses calibrations that are not of a rectified pair."""
    metres = -right.p[3] / right.fx
    if metres == 0:
        cause = "it is not a stereo calibration"
        if right.p[7]:
            cause = "the cameras are one above the other"
        elif left.p[3] < 0:
            cause = "left and right are swapped"
        raise InputError(f"the right camera's P[3] is 0, but must be -fx * baseline: {cause}")
    if metres < 0:
        raise InputError(
            f"the right camera's P[3] is positive ({right.p[3]:g}), but must be -fx * baseline: "
            "left and right are swapped, or the sign is wrong"
        )
    if not np.allclose((left.fx, left.fy, left.cy), (right.fx, right.fy, right.cy), rtol=0.01):
        raise InputError(
            "the calibrations are not of one rectified stereo pair: P has fx, fy and cy of "
            f"{left.fx:g}, {left.fy:g} and {left.cy:g} on the left, "
            f"but {right.fx:g}, {right.fy:g} and {right.cy:g}"
        )
    if metres > WIDEST_BASELINE:
        log.warning(f"the right camera's P[3] gives a baseline of {metres:g} metres; is it in millimetres?")
    return metres


def _grey(image: Plane) -> Plane:
    source = image.format
    if source.encoding in ("mono8", "8UC1"):
        return image
    if source.encoding in ("8UC3", "8UC4"):  # these weights suit RGB and BGR alike
        first, green, third = image.pixel()[:3]
        return step(
            Format.image(source.width, source.height, "mono8"), [(first + 2 * green + third + 2) >> 2]
        )
    if source.encoding[0].isdigit():
        raise InputError(
            f"the range of {source.encoding} is not known; scale it to 8 bits, or call it mono16"
        )
    return convert(image, to="mono8")
