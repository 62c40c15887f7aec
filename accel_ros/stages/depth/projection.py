"""Points from a depth image, as depth_image_proc makes them."""

import math

from accel_ros.errors import InputError
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import Plane, as_float, stage, where
from accel_ros.pipeline.language.expr import Operand, argument, with_bits
from accel_ros.pipeline.language.plane import X, Y, letters, step
from accel_ros.stages.depth.metric import require_depth
from accel_ros.stages.options import Real
from accel_ros.stages.units import in_millimetres


@stage(needs_camera=True, makes=("xyz", "xyzrgb"))
def depth_to_cloud(depth: Plane, colour: Plane | None = None, *, invalid_depth: Real = 0.0) -> Plane:
    """32FC4: x, y and z in metres, then 1 or the colour packed as PCL does.

    Depth is in millimetres if it came as 16 bits, and in metres if it came as floats. Where there is none,
    the point is NaN, or at `invalid_depth` metres if that is not zero.
    """
    require_depth(depth)
    source = depth.format
    camera = depth.camera
    assert camera is not None
    measured = depth.tap()
    missing = invalid_depth or math.nan
    if not in_millimetres(depth):
        z = where(abs(measured) < math.inf, measured, missing)
    else:
        z = where(measured > 0, as_float(measured) * 0.001, missing)
    x = (as_float(X) - argument(camera.cx)) * z * argument(1 / camera.fx)
    y = (as_float(Y) - argument(camera.cy)) * z * argument(1 / camera.fy)
    fourth = 1.0 if colour is None else _packed(colour, source)
    return step(Format.image(source.width, source.height, "32FC4"), [x, y, z, fourth], camera)


def _packed(colour: Plane, depth: Format) -> Operand:
    if colour.format.shape[:2] != depth.shape:
        raise InputError(f"the colour image is {colour.format}, but the depth is {depth}")
    if not letters(colour.format.encoding) or colour.dtype != "uint8":
        raise InputError(
            f"the colour must be rgb8, bgr8, rgba8, bgra8 or mono8, not {colour.format.encoding}"
        )
    pixel = dict(zip(letters(colour.format.encoding), colour.pixel(), strict=True))
    r, g, b = (pixel[letter if letter in pixel else "m"] for letter in "rgb")
    return with_bits(r * 65536 + g * 256 + b)
