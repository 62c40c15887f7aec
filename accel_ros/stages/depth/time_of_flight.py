"""Points from a time-of-flight camera, which measures along each pixel's ray and gives an intensity."""

import numpy as np

from accel_ros.errors import InputError
from accel_ros.formats.images import opencv
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import Plane, stage
from accel_ros.pipeline.language.plane import step, table
from accel_ros.stages.depth.metric import metres
from accel_ros.stages.depth.projection import depth_to_cloud
from accel_ros.stages.image.colour import convert


@stage(needs_camera=True, makes=("xyz", "xyzrgb"))
def range_to_cloud(ranges: Plane, colour: Plane | None = None) -> Plane:
    """As `depth_to_cloud`, for an image that is not rectified and holds distances along the rays."""
    assert ranges.camera is not None
    source = ranges.format
    distance = metres(ranges)
    position = [table(component).tap() * distance for component in _rays(ranges.camera)]
    fourth = depth_to_cloud(ranges, colour).results[3]
    return step(Format.image(source.width, source.height, "32FC4"), [*position, fourth], ranges.camera)


@stage(makes=("xyzi",))
def add_intensity(points: Plane, intensity: Plane) -> Plane:
    """Gives the points that a depth image made the values of a second image as their intensities."""
    if points.format.encoding != "32FC4":
        raise InputError(f"takes the points of `depth_to_cloud` or `range_to_cloud`, not {points.format}")
    if intensity.channels > 1:
        intensity = convert(intensity, to="mono8")
    if intensity.format.shape != points.format.shape[:2]:
        raise InputError(f"the intensity image is {intensity.format}, but the points are {points.format}")
    return step(points.format, [*points.pixel()[:3], intensity.tap()], points.camera)


def _rays(camera: Calibration) -> np.ndarray:
    """3 x height x width: the unit vector that each raw pixel looks along."""
    rows, columns = np.indices((camera.height, camera.width), float)
    k = np.reshape(camera.k, (3, 3))
    x = (columns - k[0, 2]) / k[0, 0]
    y = (rows - k[1, 2]) / k[1, 1]
    if any(camera.d):
        x, y = _undistorted(camera, np.dstack([columns, rows]).reshape(-1, 1, 2)).T.reshape(2, *rows.shape)
    rays = np.stack([x, y, np.ones_like(x)])
    return (rays / np.linalg.norm(rays, axis=0)).astype(np.float32)


def _undistorted(camera: Calibration, pixels: np.ndarray) -> np.ndarray:
    cv2 = opencv("ranges through a lens with distortion")
    k = np.reshape(camera.k, (3, 3))
    d = np.array(camera.coefficients())
    if camera.model == "equidistant":
        return cv2.fisheye.undistortPoints(pixels, k, d[:4])
    return cv2.undistortPoints(pixels, k, d)
