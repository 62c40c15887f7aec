"""Folds activations, additions, batch normalisation and requantisation into the layer before them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from accel_ros.stages.tensor.layers import Convolution, Epilogue, Layer, Pooling, Window


def fused(layers: Sequence[Layer]) -> list[Layer]:
    readers = Counter(tensor.name for layer in layers for tensor in layer.reads)
    makers: dict[str, Layer] = {}  # by the name of the result, in the order of launch
    for layer in layers:
        for follower in _commuted(layer):
            name = follower.source.name
            if name in makers and readers[name] == 1 and (both := _joined(makers[name], follower)):
                del makers[name]  # it moves to its follower's place, where the addend is ready
                layer = replace(both, operators=both.operators + layer.operators, result=layer.result)
                break
        makers[layer.result.name] = layer
    return list(makers.values())


def _commuted(layer: Layer) -> list[Layer]:
    if layer.addend is None:
        return [layer]
    return [layer, replace(layer, source=layer.addend, steps=(Epilogue(), Epilogue(layer.source)))]


def _joined(layer: Layer, follower: Layer) -> Layer | None:
    """`layer`, doing the work of `follower` too, if one launch can."""
    if isinstance(follower.operation, Convolution):
        return _rescaled(layer, follower.operation) if follower.window == Window() else None
    if follower.operation is not Pooling.COPY:
        return None
    *earlier, last = layer.steps
    step = follower.steps[-1]
    if last.quantisation or step.addend:
        return None if earlier else replace(layer, steps=(last, step))
    low, high = (min(max(limit, step.low), step.high) for limit in (last.low, last.high))
    return replace(layer, steps=(*earlier, Epilogue(last.addend, low, high, step.quantisation)))


def _rescaled(layer: Layer, follower: Convolution) -> Layer | None:
    """A convolution absorbs a gain and an offset for each channel."""
    first = layer.operation
    channels = layer.result.channels
    if not isinstance(first, Convolution) or layer.steps != (Epilogue(),) or layer.source.quantisation:
        return None
    if follower.groups != channels or follower.weights.size != channels:
        return None
    gain = np.ravel(follower.weights) * follower.scale
    both = replace(first, scale=first.scale * gain, bias=first.bias * gain + follower.bias)
    return replace(layer, operation=both)
