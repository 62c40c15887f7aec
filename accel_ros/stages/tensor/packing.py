"""Lays out a layer's description and its filters as layer.h reads them."""

import struct

import numpy as np

from accel_ros.stages.tensor import windows
from accel_ros.stages.tensor.layers import Activation, Convolution, Epilogue, Layer, Pooling
from accel_ros.stages.tensor.quantised import MAX_BIAS

BLOCK = 16  # as in layer.h
SPAN = 32  # as in cpu.cl


def is_wide(layer: Layer) -> bool:
    """Whether it is a convolution in which all the channels of a tile read the same words."""
    if not isinstance(layer.operation, Convolution):
        return False
    inputs, outputs = _group(layer)
    whole_words = inputs % 4 == 0 or not layer.source.quantisation
    return layer.operation.groups == 1 or (outputs % SPAN == 0 and whole_words)


def description(layer: Layer, strip: int, planar: bool) -> np.ndarray:
    """The struct `Layer`. `planar` stores the result channel by channel."""
    source = layer.source
    result = layer.result
    window = layer.window
    first = layer.steps[0]
    second = layer.steps[-1]
    integers = (
        *(source.height, source.width, result.pixels, result.width, result.channels, planar),
        *(*window.size, *window.stride, *window.dilation, *window.before, *_group(layer), strip),
        *(*_storage(source), *_storage(layer.addend or source), *_storage(result)),
    )
    # Repeating a step changes nothing, so a layer with one has it twice.
    steps = _step(first, _unit(source) / _unit(first)) + _step(second, _unit(first) / _unit(second))
    addend_gain = np.float32(_unit(layer.addend) / _unit(second) if layer.addend else 0)
    return np.frombuffer(np.array(integers, np.int32).tobytes() + steps + addend_gain.tobytes(), np.uint8)


def filters(layer: Layer) -> np.ndarray:
    """Words: a convolution's blocks of filters, or an average's gain for each pixel."""
    word = np.dtype(np.int32 if layer.source.quantisation else np.float32)
    if isinstance(layer.operation, Convolution):
        return _blocks(layer, layer.operation, word)
    if layer.operation in (Pooling.AVERAGE, Pooling.PADDED_AVERAGE):
        divisors = windows.divisors(layer).astype(np.float32)
        gains = _unit(layer.source) / (_unit(layer.steps[0]) * divisors)
        return gains.view(word)
    return np.zeros(1, word)


def _blocks(layer: Layer, convolution: Convolution, word: np.dtype) -> np.ndarray:
    """For each BLOCK of outputs: the start of their sums, their gains and offsets, then their weights."""
    source = layer.source
    weights = convolution.weights
    scale = convolution.scale
    if source.quantisation is None:
        weights = (weights * scale[:, None, None, None]).astype(word)
        scale = np.ones_like(scale)
        start = convolution.bias
        excess = np.zeros_like(scale)
    else:
        # A filter that training has killed has a tiny scale, and so a bias that fills an int32.
        bias = np.rint(convolution.bias / (scale * source.quantisation.scale))
        start = bias.clip(-MAX_BIAS, MAX_BIAS)
        excess = bias - start
        if is_wide(layer):  # it multiplies the codes as they are, so the sum starts less the zero point
            start -= source.quantisation.zero * weights.sum((1, 2, 3))
            padded = np.pad(weights, [(0, 0)] * 3 + [(0, -weights.shape[3] % 4)])
            weights = np.ascontiguousarray(padded).view(word)
    gain = _unit(source) * scale.astype(np.float32) / _unit(layer.steps[0])
    header = start.astype(word), gain.view(word), (excess * gain).astype(np.float32).view(word)
    rows = np.column_stack([*header, weights.reshape(len(gain), -1).astype(word)])
    rows = np.pad(rows, [(0, -len(rows) % SPAN), (0, 0)])
    return rows.reshape(-1, BLOCK, rows.shape[1]).transpose(0, 2, 1)


def blank(layer: Layer) -> np.ndarray:
    """A row of the window that lies wholly in the padding."""
    values = layer.window.size[1] * layer.source.pitch
    if layer.source.quantisation:
        return np.full(values, layer.source.quantisation.zero, np.uint8)
    return np.zeros(values, np.float32)


def _group(layer: Layer) -> tuple[int, int]:
    groups = layer.operation.groups if isinstance(layer.operation, Convolution) else layer.source.channels
    return layer.source.channels // groups, layer.result.channels // groups


def _unit(owner: Activation | Epilogue) -> np.float32:
    """Kernels count in steps of the next rounding, so that they never divide."""
    return np.float32(owner.quantisation.scale if owner.quantisation else 1)


def _storage(tensor: Activation) -> tuple[int, ...]:
    coding = (1, tensor.quantisation.zero) if tensor.quantisation else (0, 0)
    return *coding, tensor.pitch, tensor.pixels * tensor.pitch


def _step(step: Epilogue, gain: np.float32) -> bytes:
    limits = np.array([step.low, step.high]) / _unit(step)
    if step.quantisation:
        limits = np.rint(limits.clip(-step.quantisation.zero, 255 - step.quantisation.zero))
    return np.array([gain, *limits], np.float32).tobytes() + struct.pack("i", step.quantisation is not None)
