"""Turns a model's nodes into layers, for one size of image."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry.encoding import MAX_ELEMENTS
from accel_ros.stages.tensor import quantised, windows
from accel_ros.stages.tensor.feeds import conversion_advice
from accel_ros.stages.tensor.fusion import fused
from accel_ros.stages.tensor.layers import Activation, Convolution, Epilogue, Layer, Pooling, Window
from accel_ros.stages.tensor.model import Model, OnnxNode, read
from accel_ros.stages.tensor.quantised import Codes, Scaled


def load(path: Path) -> Model:
    """Where the file fixes the size of its input, every fault shows now rather than at the first frame."""
    model = read(path, OPERATORS)
    channels, height, width = model.input_shape
    if channels and height and width:
        layers_of(model, channels, height, width)
    return model


def layers_of(model: Model, channels: int, height: int, width: int) -> list[Layer]:
    """The fused layers. The first reads the image, and the last gives the output as floats."""
    wanted = model.input_shape
    given = (channels, height, width)
    if any(size not in (None, actual) for size, actual in zip(wanted, given, strict=True)):
        advice = conversion_advice(wanted[0], channels)
        raise InputError(f"{model.path} takes {_in_words(wanted)}, not {_in_words(given)}{advice}")
    graph = _Graph({**model.constants, model.input: Activation("image", height, width, channels)})
    for node in model.nodes:
        graph.node = node
        try:
            with np.errstate(all="ignore"):
                value = OPERATORS[node.operator](graph, *(graph.values.get(name) for name in node.inputs))
            graph.values[node.output] = value
            if node is model.nodes[-1]:
                graph.step(_tensor(value))
        except InputError as error:
            raise InputError(f'{model.path}: {node.operator} "{node.name}": {error}') from None
        except (ValueError, TypeError, LookupError) as error:
            raise InputError(f'{model.path}: {node.operator} "{node.name}" is malformed: {error}') from None
    return fused(graph.layers)


def _in_words(shape: tuple[int | None, ...]) -> str:
    channels, height, width = (size or "any" for size in shape)
    return f"{width}x{height} with {channels} channel(s)"


@dataclass
class _Graph:
    values: dict[str, Activation | Codes | Scaled | np.ndarray]
    layers: list[Layer] = field(default_factory=list)
    node: OnnxNode = field(init=False)

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.node.attributes.get(attribute, default)

    def emit(self, layer: Layer, **changes: Any) -> Activation:
        """The result takes its size from `layer.result` and `changes`."""
        name = f"tensor {len(self.layers)}"
        result = replace(layer.result, name=name, quantisation=layer.steps[-1].quantisation, **changes)
        if result.pixels * result.pitch > MAX_ELEMENTS:
            raise InputError(f"its result, of shape {result.shape}, is past the limit of 2^30 values")
        self.layers.append(replace(layer, result=result))
        return result

    def step(self, source: Activation, step: Epilogue | None = None) -> Activation:
        """With no step, a copy as floats."""
        if step is None:
            return self.emit(Layer((), source, source))
        steps = (Epilogue(), step) if step.addend else (step,)
        return self.emit(Layer((self.node.operator,), source, source, steps=steps))

    def slide(
        self, source: Activation, operation: Convolution | Pooling, window: Window, **changes: Any
    ) -> Activation:
        height, width = windows.positions(window, source, bool(self.get("ceil_mode")))
        layer = Layer((self.node.operator,), source, source, operation, window)
        return self.emit(layer, height=height, width=width, **changes)

    def convolve(
        self, source: Activation, convolution: Convolution, window: Window, flat: bool
    ) -> Activation:
        outputs, _, _, inputs = convolution.weights.shape
        groups = convolution.groups
        if groups < 1 or outputs < 1 or outputs % groups or inputs * groups != source.channels:
            raise InputError(
                f"{outputs} filters of {inputs} channels in {groups} group(s) do not fit {source.shape}"
            )
        if not quantised.fits_integers(convolution, source):
            if source.quantisation:
                source = self.step(source)
            convolution = replace(convolution, weights=convolution.weights.astype(np.float32))
        return self.slide(source, convolution, window, channels=outputs, flat=flat)

    def rescale(self, source: Activation, gain: np.ndarray, offset: np.ndarray) -> Activation:
        if source.flat and source.pixels > 1:
            raise InputError("a flattened image can go only to Gemm, MatMul or the output")
        channels = source.channels
        ones = np.ones((channels, 1, 1, 1), np.float32)
        convolution = Convolution(ones, _each(gain, channels), _each(offset, channels), channels)
        return self.convolve(source, convolution, Window(), source.flat)


def _tensor(value: Any, flat: bool | None = None) -> Activation:
    if not isinstance(value, Activation):
        kind = "integers that no DequantizeLinear follows" if isinstance(value, Codes) else "a constant"
        raise InputError(f"expected floats computed from the image, but found {kind}")
    if flat not in (None, value.flat):
        raise InputError(f"expected {2 if flat else 4} dimensions, but found the shape {value.shape}")
    return value


def _constant(value: Any, default: float | None = None) -> np.ndarray:
    if value is None:
        value = default
    if not isinstance(value, Scaled | np.ndarray | float):
        raise InputError("its weights and parameters must be constants")
    return value.floats() if isinstance(value, Scaled) else np.asarray(value, np.float64)


def _each(values: np.ndarray, channels: int) -> np.ndarray:
    if values.size not in (1, channels):
        raise InputError(f"it has {values.size} values for {channels} channels")
    return np.broadcast_to(values.ravel(), channels)


def _filters(value: Any, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The weights, with the outputs' `axis` first, and each output's scale."""
    integers = value.symmetric(axis) if isinstance(value, Scaled) else None
    weights, scale = integers or (_constant(value), np.ones(1))
    return np.moveaxis(weights, axis, 0), _each(scale, weights.shape[axis])


def _conv(graph: _Graph, x: Any, w: Any, b: Any = None) -> Activation:
    source = _tensor(x, flat=False)
    weights, scale = _filters(w, 0)
    window = windows.read(graph.node.attributes, weights.shape[2:], source)
    bias = _each(_constant(b, 0.0), len(weights))
    convolution = Convolution(weights.transpose(0, 2, 3, 1), scale, bias, graph.get("group", 1))
    return graph.convolve(source, convolution, window, flat=False)


def _gemm(graph: _Graph, x: Any, w: Any, b: Any = None) -> Activation:
    source = _tensor(x, flat=True)
    weights, scale = _filters(w, 0 if graph.get("transB") else 1)
    if graph.get("transA") or weights.shape[1:] != source.shape[1:]:
        raise InputError(f"a row of {source.shape[1]} values does not fit weights of shape {weights.shape}")
    weights = weights.reshape(-1, source.channels, source.height, source.width).transpose(0, 2, 3, 1)
    bias = _each(_constant(b, 0.0), len(weights)) * graph.get("beta", 1)
    convolution = Convolution(weights, scale * graph.get("alpha", 1), bias)
    return graph.convolve(source, convolution, Window((source.height, source.width)), flat=True)


def _batch_normalisation(graph: _Graph, x: Any, *parameters: Any) -> Activation:
    if graph.get("training_mode"):
        raise InputError("it is in training mode; export the model for inference")
    scale, bias, mean, variance = map(_constant, parameters)
    gain = scale / np.sqrt(variance + graph.get("epsilon", 1e-5))
    return graph.rescale(_tensor(x), gain, bias - mean * gain)


def _add(graph: _Graph, x: Any, other: Any) -> Activation:
    if not isinstance(x, Activation):
        x, other = other, x
    source = _tensor(x)
    if isinstance(other, Activation):
        if (source.shape, source.channels) != (other.shape, other.channels):
            raise InputError(f"the shapes {source.shape} and {other.shape} must be the same")
        return graph.step(source, Epilogue(other))
    offset = _constant(other)
    shape = (1,) * (len(source.shape) - offset.ndim) + offset.shape
    if len(shape) != len(source.shape) or shape[1] != offset.size:
        raise InputError(f"a constant of shape {offset.shape} is not one value a channel of {source.shape}")
    return graph.rescale(source, np.ones(1), offset)


def _clip(graph: _Graph, x: Any, low: Any = None, high: Any = None) -> Activation:
    low = _constant(low, graph.get("min", -np.inf)).item()
    high = _constant(high, graph.get("max", np.inf)).item()
    return graph.step(_tensor(x), Epilogue(None, min(low, high), high))


def _pool(graph: _Graph, x: Any) -> Activation:
    source = _tensor(x, flat=False)
    size = graph.get("kernel_shape", (source.height, source.width))
    if "Max" in graph.node.operator:
        pooling = Pooling.MAXIMUM
    elif graph.get("count_include_pad"):
        pooling = Pooling.PADDED_AVERAGE
    else:
        pooling = Pooling.AVERAGE
    return graph.slide(source, pooling, windows.read(graph.node.attributes, size, source))


def _reduce_mean(graph: _Graph, x: Any, axes: Any = None) -> Activation:
    axes = graph.get("axes", ()) if axes is None else _constant(axes)
    if sorted(np.mod(axes, 4)) != [2, 3]:
        raise InputError("only the mean over rows and columns is supported")
    return replace(_pool(graph, x), flat=not graph.get("keepdims", 1))


def _flatten(graph: _Graph, x: Any, shape: Any = None) -> Activation:
    flat = replace(_tensor(x), flat=True)
    if shape is None:
        one_row = np.prod(x.shape[: graph.get("axis", 1)]) == 1
    else:
        size = flat.shape[1]
        one_row = _constant(shape).tolist() in ([1, size], [0, size], [-1, size], [1, -1], [0, -1])
    if not one_row:
        raise InputError(f"only flattening {x.shape} to one row is supported")
    return flat


def _quantise(graph: _Graph, x: Any, scale: Any, zero: Any = None) -> Codes | np.ndarray:
    zero = quantised.zero_point(zero, graph.node.attributes)
    if not isinstance(x, Activation):
        return Scaled.of(_constant(x), _constant(scale), zero, graph.node.attributes).encoded(zero.dtype)
    wanted = quantised.of_activation(_constant(scale), zero)
    if x.quantisation != wanted:
        x = graph.step(x, Epilogue(quantisation=wanted))
    return Codes(x, zero.dtype)


def _dequantise(graph: _Graph, x: Any, scale: Any, zero: Any = None) -> Activation | Scaled:
    if not isinstance(x, Codes):
        return Scaled.of(x, _constant(scale), _constant(zero, 0.0), graph.node.attributes)
    if zero is None:
        zero = np.zeros(1, x.dtype)
    if quantised.of_activation(_constant(scale), zero) != x.tensor.quantisation:
        raise InputError("its scale and zero point differ from those of its QuantizeLinear")
    return x.tensor


OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": _add,
    "BatchNormalization": _batch_normalisation,
    "Clip": _clip,
    "Constant": lambda graph: np.asarray(*graph.node.attributes.values()),
    "Conv": _conv,
    "DequantizeLinear": _dequantise,
    "QuantizeLinear": _quantise,
    "ReduceMean": _reduce_mean,
    "Relu": lambda graph, x: graph.step(_tensor(x), Epilogue(low=0)),
    **dict.fromkeys(["AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool"], _pool),
    **dict.fromkeys(["Dropout", "Identity"], lambda graph, x, *_: x),
    **dict.fromkeys(["Flatten", "Reshape"], _flatten),
    **dict.fromkeys(["Gemm", "MatMul"], _gemm),
}
