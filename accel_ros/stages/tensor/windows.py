"""The geometry of a sliding window, by ONNX's rules."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry.encoding import MAX_SIDE
from accel_ros.stages.tensor.layers import Activation, Layer, Pooling, Window


def read(attributes: Mapping[str, Any], size: Sequence[int], source: Activation) -> Window:
    stride = attributes.get("strides", (1, 1))
    dilation = attributes.get("dilations", (1, 1))
    pads = attributes.get("pads", (0, 0, 0, 0))
    mode = attributes.get("auto_pad", b"NOTSET")
    if [len(size), len(stride), len(dilation), len(pads)] != [2, 2, 2, 4]:
        raise InputError("only windows of two dimensions are supported")
    if (
        not all(1 <= n <= MAX_SIDE for n in (*size, *stride, *dilation))
        or not 0 <= min(pads) <= max(pads) <= MAX_SIDE
    ):
        raise InputError(f"sizes, strides and dilations must be from 1, and pads from 0, to {MAX_SIDE}")
    if mode in (b"SAME_UPPER", b"SAME_LOWER"):
        last = np.subtract((source.height, source.width), 1)
        total = np.maximum(np.subtract(size, 1) * dilation - last % stride, 0)
        before = (total + (mode == b"SAME_LOWER")) // 2
        pads = [*before.tolist(), *(total - before).tolist()]
    elif mode not in (b"NOTSET", b"VALID", b""):
        raise InputError(f"unknown auto_pad {mode!r}")
    return Window(tuple(size), tuple(stride), tuple(dilation), tuple(pads[:2]), tuple(pads[2:]))  # type: ignore[arg-type]


def positions(window: Window, source: Activation, ceil: bool) -> list[int]:
    """The rows and columns of the result. With `ceil`, a last window may overhang the padding."""
    counts = []
    for axis, side in enumerate((source.height, source.width)):
        stride = window.stride[axis]
        end = side + window.before[axis]
        room = end + window.after[axis] - (window.size[axis] - 1) * window.dilation[axis] - 1
        count = room // stride + 1
        if ceil and room % stride > 0 and count * stride < end:
            count += 1
        counts.append(count)
    if min(counts) < 1:
        raise InputError(f"its window of {window.size} is larger than its input of {source.shape}")
    return counts


def divisors(layer: Layer) -> np.ndarray:
    """For each pixel of an average, how many taps count."""
    window = layer.window
    counts = []
    sides = (layer.source.height, layer.result.height), (layer.source.width, layer.result.width)
    for axis, (side, count) in enumerate(sides):
        starts = np.arange(count) * window.stride[axis] - window.before[axis]
        taps = starts[:, None] + np.arange(window.size[axis]) * window.dilation[axis]
        if layer.operation is Pooling.PADDED_AVERAGE:
            counts.append((taps < side + window.after[axis]).sum(1))
        else:
            counts.append(((taps >= 0) & (taps < side)).sum(1))
    return np.maximum(np.outer(*counts), 1)
