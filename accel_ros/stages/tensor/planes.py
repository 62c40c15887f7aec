"""Turns an image's interleaved pixels into the floats that a model takes, one plane for each channel."""

from typing import Literal

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import Plane, fma, stage
from accel_ros.pipeline.language.ports import Tensor, Work, made_by
from accel_ros.stages.options import require_whole_pixels
from accel_ros.stages.tensor.launches import launch_over, type_number


@stage(makes=("tensor",))
def planes(image: Plane, *, to: Literal["float32", "float16"] = "float32") -> Tensor:
    """An image of H rows, W columns and C channels as a tensor of 1xCxHxW."""
    require_whole_pixels(image, "make planes of")
    if image.dtype not in (np.uint8, np.float32):
        raise InputError(f"takes 8-bit or float32 pixels, not {image.format}; put `{{op: normalise}}` first")
    return rearranged(image, np.dtype(to), channels_last=False)


def rearranged(image: Plane, dtype: np.dtype, channels_last: bool) -> Tensor:
    """A batch of one image, of 8-bit or float32 pixels, in the order and type that a model wants."""
    rows, columns = image.format.shape[:2]
    channels = image.channels
    shape = (1, rows, columns, channels) if channels_last else (1, channels, rows, columns)
    result = Tensor(Format(shape, dtype))
    source, terms = _before_normalise(image)

    def record(work: Work) -> None:
        if source is not image:
            work.details.append("with `normalise` fused in")
        if source.dtype == np.uint8 and dtype == np.float32 and channels == 3 and not channels_last:
            launch_over(work, "colour_planes", rows * columns, source, work.table(terms), result)
            return
        types = map(type_number, (source, result))
        arrays = (source.view(np.uint8), work.table(terms), result.view(np.uint8))
        launch_over(work, "rearrange", rows * columns, *arrays, *types, channels, int(channels_last))

    return made_by(record, (source,), result)


def _before_normalise(image: Plane) -> tuple[Plane, np.ndarray]:
    """An image, and a row of gains and one of offsets, one for each channel, that make `image` of it.

    A generated kernel writes rows in order, so it cannot write planes. Where `image` comes from `normalise`,
    taking over that stage's work leaves only bytes, a quarter of the memory, between the two kernels.
    """
    channels = image.channels
    unchanged = image, np.array([[1] * channels, [0] * channels], np.float32)
    if [value.op for value in image.results] != ["fma"] or len(image.sources) != 2:
        return unchanged
    source, terms = image.sources
    if terms.table is None or source.dtype != np.uint8 or source.format.shape != image.format.shape:
        return unchanged
    if image.results[0] is not fma(source.tap(), terms.tap(dy=0, sy=0), terms.tap(dy=1, sy=0)):
        return unchanged
    by_pixel = terms.table.reshape(2, -1, channels)
    if (by_pixel != by_pixel[:, :1]).any():
        return unchanged
    return source, by_pixel[:, 0]
