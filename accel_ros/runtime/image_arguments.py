"""Arguments for OpenCL's images and samplers. A kernel gets a copy of an array as its image."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from accel_ros.declarations.signature import Argument
from accel_ros.runtime.array import DeviceArray
from accel_ros.runtime.open_device import OpenDevice
from accel_ros.runtime.sampling import Sampler, Texels

_AXES = {"image1d_t": 1, "image2d_t": 2, "image3d_t": 3}
_ELEMENTS = tuple(map(np.dtype, ("u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4")))


@dataclass(frozen=True)
class Texture:
    """The argument for an image. A bare array stands for `Texture(array)`.

    With `normalised`, 8-bit and 16-bit integers are fractions of their range, for `read_imagef`.
    """

    array: DeviceArray
    normalised: bool = False


def image_or_sampler(runtime: OpenDevice, argument: Argument, value: Any) -> Texture | Sampler:
    """The checked argument. It raises as `arguments.converter` says."""
    if argument.element_type != argument.resolved and runtime.device.platform == "PoCL":
        raise TypeError(
            f"must be declared as {argument.resolved} itself, for PoCL crashes on a typedef of it"
        )
    if argument.resolved != "sampler_t":
        return _texture(runtime, argument, value)
    if not isinstance(value, Sampler):
        raise TypeError(f"must be a Sampler, not {type(value).__name__}")
    return value


def _texture(runtime: OpenDevice, argument: Argument, value: Any) -> Texture:
    given = value if isinstance(value, Texture) else Texture(value)
    array = given.array
    if argument.resolved not in _AXES:
        raise TypeError(f"is of a kind of image that is not supported; take one of {', '.join(_AXES)}")
    if not isinstance(array, DeviceArray):
        raise TypeError(f"must be a device array or a Texture, not {type(array).__name__}")
    if array.runtime is not runtime:
        raise ValueError("belongs to another runtime")
    axes = _AXES[argument.resolved]
    if not array.size or len(array.shape) < axes or array.shape[axes:] not in ((), (1,), (2,), (4,)):
        raise ValueError(f"must have {axes} axes and 1, 2 or 4 channels, not the shape {array.shape}")
    if array.dtype not in _ELEMENTS or (given.normalised and array.dtype not in _ELEMENTS[:4]):
        raise TypeError(f"cannot be {'a normalised' if given.normalised else 'an'} image of {array.dtype}")
    return given


def texels(given: Texture, argument: Argument) -> Texels:
    array = given.array
    axes = _AXES[argument.resolved]
    channels = array.shape[axes] if len(array.shape) > axes else 1
    host = array.block.host
    written = argument.access != "read_only" and (host is None or host.flags.writeable)
    return Texels(
        array.block.buffer, array.shape[:axes][::-1], channels, array.dtype, given.normalised, written
    )
