"""Fits a `network` stage's inputs to those of a model that onnxruntime runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from accel_ros.errors import InputError
from accel_ros.pipeline.language.plane import Plane
from accel_ros.stages.tensor.model import Interface, Signature
from accel_ros.stages.tensor.planes import rearranged

ANY_IMAGE = ("N", "C", "H", "W")  # the axes of an input that states none


@dataclass(frozen=True, eq=False)
class Feed:
    """One input of the model: a variable's bytes in the model's shape, or a constant."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    source: Plane | None = None
    constant: np.ndarray | None = None
    channels_last: bool = False


def fitted(model: Interface, sources: Sequence[Plane]) -> list[Feed]:
    """The sources are the model's first inputs, in order. Any others must follow from the first image."""
    if len(sources) > len(model.inputs):
        raise InputError(f"{model.path} takes {_listed(model)}, but `from` lists {len(sources)}")
    feeds = [_feed(model, wanted, source) for wanted, source in zip(model.inputs, sources, strict=False)]
    return feeds + [_implied(model, wanted, feeds[0]) for wanted in model.inputs[len(sources) :]]


def conversion_advice(wanted: int | str | None, given: int) -> str:
    """The end of an error about an image's shape, for the channels that a model wants and that it gets."""
    if wanted == given or wanted not in (1, 3):
        return ""
    return f"; put `{{op: convert, to: {'mono8' if wanted == 1 else 'rgb8'}}}` first"


def _feed(model: Interface, wanted: Signature, source: Plane) -> Feed:
    given = source.format
    if not given.encoding and given.dtype == wanted.dtype and _fits(given.shape, wanted.shape):
        return Feed(wanted.name, given.shape, given.dtype, source)
    if len(given.shape) not in (2, 3) or len(wanted.shape or ANY_IMAGE) not in (3, 4):
        raise InputError(f"{model.path} takes {wanted}, not {given}")
    return _image_feed(model, wanted, source)


def _image_feed(model: Interface, wanted: Signature, image: Plane) -> Feed:
    given = image.format
    if wanted.dtype.name in ("float16", "float32") and given.dtype != np.float32:
        raise InputError(
            f"the input {wanted} takes a float32 image, not {given}; put `{{op: normalise}}` first"
        )
    if wanted.dtype.name not in ("float16", "float32") and not given.dtype == wanted.dtype == np.uint8:
        raise InputError(f"{model.path} takes {wanted}, not {given}")
    axes = wanted.shape or ANY_IMAGE
    channels_last = axes[-1] in (1, 2, 3, 4) and axes[-3] not in (1, 2, 3, 4)
    rows, columns = given.shape[:2]
    batch = (1, rows, columns, given.channels) if channels_last else (1, given.channels, rows, columns)
    shape = batch[-len(axes) :]
    if not _fits(shape, wanted.shape):
        height, width, channels = axes[-3:] if channels_last else (*axes[-2:], axes[-3])
        raise InputError(
            f"{model.path} takes {width}x{height} with {channels} channel(s), "
            f"not {columns}x{rows} with {given.channels} channel(s), in its input {wanted}"
            f"{conversion_advice(channels, given.channels)}"
        )
    if wanted.dtype != given.dtype or not (channels_last or given.channels == 1):
        image = rearranged(image, wanted.dtype, channels_last)
    return Feed(wanted.name, shape, wanted.dtype, image, channels_last=channels_last)


def _implied(model: Interface, wanted: Signature, image: Feed) -> Feed:
    """RT-DETR's second input is the image's width and height, and DETR's says which pixels are real."""
    axes = wanted.shape or ()
    rows, columns = (1, 1, *image.shape)[-2:]
    if "size" in wanted.name and _fits((1, 2), axes):
        values = np.array([[columns, rows]], wanted.dtype)
    elif wanted.name == "pixel_mask" and len(axes) == 3:
        sides = zip(axes, (1, rows, columns), strict=True)
        values = np.ones([axis if isinstance(axis, int) else side for axis, side in sides], wanted.dtype)
    else:
        raise InputError(f"{model.path} takes {_listed(model)}; list a source for each in `from`")
    return Feed(wanted.name, values.shape, values.dtype, constant=values)


def _fits(shape: tuple[int, ...], axes: tuple[int | str, ...] | None) -> bool:
    if axes is None:
        return True
    pairs = zip(shape, axes, strict=False)
    return len(shape) == len(axes) and all(isinstance(axis, str) or axis == size for size, axis in pairs)


def _listed(model: Interface) -> str:
    return ", ".join(map(str, model.inputs))
