"""Converts the fields of Image and CameraInfo messages, whether rclpy or a bag made them."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.formats.calibration import warn_if_doubtful
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import SEMIPLANAR, Format


def pixels(image: Any) -> np.ndarray:
    """An Image's pixels: a view of its data, strided if rows are padded. Only a swap of bytes copies."""
    form = Format.image(image.width, image.height, image.encoding)
    rows = form.shape[0]
    step = image.step
    size = len(image.data)
    row = form.nbytes // rows
    if image.encoding in SEMIPLANAR and size == form.nbytes:
        step = row  # Publishers disagree on whether `step` counts the chroma.
    if step < row:
        raise InputError(f"step is {step}, but a row of {form} takes {row} bytes")
    if size < step * (rows - 1) + row:
        raise InputError(
            f"the data is too short: {size} bytes, but {form} with step {step} takes {step * rows}"
        )
    stored = form.dtype.newbyteorder(">" if image.is_bigendian else "<")
    strides = (step, form.channels * stored.itemsize, stored.itemsize)[: len(form.shape)]
    view: np.ndarray = np.ndarray(form.shape, stored, image.data, strides=strides)
    if image.encoding == "nv24" and step > row:
        return _unpadded_nv24(image, view)
    return view.view(form.dtype) if stored.isnative else view.astype(form.dtype)


def _unpadded_nv24(image: Any, view: np.ndarray) -> np.ndarray:
    """A row of its chroma takes two steps, and has all its padding at the end."""
    shape = (image.height, 2 * image.width)
    chroma = np.ndarray(shape, np.uint8, image.data, image.height * image.step, (2 * image.step, 1))
    return np.concatenate([view[: image.height], chroma.reshape(-1, image.width)])


def calibration(info: Any) -> Calibration:
    """A CameraInfo's calibration. It is cheap to ask for every frame."""
    matrices = (tuple(matrix.tolist()) for matrix in (info.k, info.d, info.r, info.p))
    binning = (info.binning_x or 1, info.binning_y or 1)
    roi = (info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height)
    return _calibration(info.width, info.height, *matrices, info.distortion_model, binning, roi)


@lru_cache(maxsize=32)
def _calibration(*fields: Any) -> Calibration:
    camera = Calibration(*fields)
    warn_if_doubtful(camera, "CameraInfo")
    return camera


def fitted(info: Any, form: Format) -> Calibration:
    """The calibration of an image's own pixels."""
    return _fitted(calibration(info), form.width, form.height)


_fitted = lru_cache(maxsize=32)(Calibration.fitted)


def info_fields(camera: Calibration | None, form: Format) -> dict[str, Any]:
    """An image's CameraInfo, but for header, binning and region. With no camera it says "uncalibrated"."""
    size = {"width": form.width, "height": form.height}
    if camera is None:
        return {**size, "distortion_model": "", "k": [0.0] * 9, "d": [], "r": [0.0] * 9, "p": [0.0] * 12}
    matrices = {name: list(getattr(camera, name)) for name in "kdrp"}
    return {**size, "distortion_model": camera.model, **matrices}


def tensor(message: Any) -> np.ndarray:
    """A Float32MultiArray's numbers, in the shape that its layout gives."""
    values = np.asarray(message.data, np.float32)[message.layout.data_offset :]
    shape = [axis.size for axis in message.layout.dim] or [values.size]
    if math.prod(shape) != values.size:
        raise InputError(f"the layout says {'x'.join(map(str, shape))}, but there are {values.size} numbers")
    return values.reshape(shape)
