"""What ONNX's QuantizeLinear and DequantizeLinear say about activations and weights."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.stages.tensor.layers import Activation, Convolution, Quantisation

MAX_BIAS = 1 << 30  # the most of a bias that is added as an integer
_OUTPUT_TYPES = {0: np.uint8, 2: np.uint8, 3: np.int8}  # by TensorProto.DataType


@dataclass(frozen=True)
class Codes:
    """An activation between its QuantizeLinear and its DequantizeLinear."""

    tensor: Activation
    dtype: np.dtype


@dataclass(frozen=True, eq=False)
class Scaled:
    """A constant with a scale and a zero point, both shaped to broadcast over it."""

    values: np.ndarray
    scale: np.ndarray
    zero: np.ndarray

    @classmethod
    def of(cls, values: Any, scale: np.ndarray, zero: np.ndarray, attributes: Mapping[str, Any]) -> Scaled:
        if not isinstance(values, np.ndarray) or attributes.get("block_size"):
            raise InputError("only constants with one scale, or one along an axis, are supported")
        shape = [1] * values.ndim
        if scale.size > 1:
            shape[attributes.get("axis", 1)] = -1
        return cls(values, scale.reshape(shape), zero.reshape(shape).astype(np.int64))

    def floats(self) -> np.ndarray:
        return (self.values.astype(np.float64) - self.zero) * self.scale

    def encoded(self, dtype: np.dtype) -> np.ndarray:
        codes = np.rint((self.values / self.scale).astype(np.float32)) + self.zero
        return codes.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)

    def symmetric(self, axis: int) -> tuple[np.ndarray, np.ndarray] | None:
        """As int8 with no zero point and a scale for each index of `axis`, if that loses nothing."""
        if self.values.dtype.name.lstrip("u")[:3] != "int":  # float8 and float4 have fractions
            return None
        centred = self.values.astype(np.int64) - self.zero
        if self.scale.size != self.scale.shape[axis] or centred.min() < -128 or centred.max() > 127:
            return None
        return centred.astype(np.int8), self.scale


def zero_point(given: Any, attributes: Mapping[str, Any]) -> np.ndarray:
    """QuantizeLinear's, whose type is that of its codes."""
    if given is None and attributes.get("output_dtype", 0) in _OUTPUT_TYPES:
        return np.zeros(1, _OUTPUT_TYPES[attributes.get("output_dtype", 0)])
    if not isinstance(given, np.ndarray) or given.dtype not in (np.uint8, np.int8):
        raise InputError("only quantisation to int8 or uint8 is supported")
    return given


def of_activation(scale: np.ndarray, zero: Any) -> Quantisation:
    zero = zero_point(zero, {})
    if scale.size != 1 or zero.size != 1 or not 0 < scale.item() < np.inf:
        raise InputError("an activation needs one positive scale for the whole tensor")
    return Quantisation(scale.item(), zero.item() - np.iinfo(zero.dtype).min)


def fits_integers(convolution: Convolution, source: Activation) -> bool:
    """Whether both sides are bytes, and no sum can overflow an int32."""
    if source.quantisation is None or convolution.weights.dtype != np.int8:
        return False
    largest = 255 * np.abs(convolution.weights, dtype=np.int16).sum((1, 2, 3)).max()
    return bool(largest + MAX_BIAS < 2**31 and convolution.scale.all())
