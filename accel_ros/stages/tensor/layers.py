"""A network as plain data: tensors, and the layers between them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum

import numpy as np

Pair = tuple[int, int]  # rows, columns


@dataclass(frozen=True)
class Quantisation:
    """The unsigned byte `code` stands for `(code - zero) * scale`. Signed tensors are shifted by 128."""

    scale: float
    zero: int


@dataclass(frozen=True)
class Activation:
    """A tensor between layers. It is stored as an image is, with each pixel's channels together."""

    name: str
    height: int
    width: int
    channels: int
    quantisation: Quantisation | None = None
    flat: bool = False  # to ONNX it is a matrix of one row

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def shape(self) -> tuple[int, ...]:
        """As ONNX has it."""
        return (1, self.channels * self.pixels) if self.flat else (1, self.channels, self.height, self.width)

    @property
    def pitch(self) -> int:
        """Values from one pixel to the next. Dot products read bytes in fours."""
        return math.ceil(self.channels / 4) * 4 if self.quantisation else self.channels

    @property
    def nbytes(self) -> int:
        return self.pixels * self.pitch * (1 if self.quantisation else 4)


@dataclass(frozen=True)
class Window:
    size: Pair = (1, 1)
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    before: Pair = (0, 0)  # padding, like the next
    after: Pair = (0, 0)


@dataclass(frozen=True, eq=False)
class Convolution:
    """`scale * sum(weights * source) + bias`. A fully connected layer's window is its whole source."""

    weights: np.ndarray  # outputs x rows x columns x inputs of a group; float32 or int8
    scale: np.ndarray  # one an output, like the bias
    bias: np.ndarray
    groups: int = 1


class Pooling(Enum):
    COPY = "copy"
    MAXIMUM = "maximum"
    AVERAGE = "average"
    PADDED_AVERAGE = "average, counting the padding"


@dataclass(frozen=True)
class Epilogue:
    """A step after a layer's sum: it adds a tensor, clips, then rounds. Each part is optional."""

    addend: Activation | None = None
    low: float = -math.inf
    high: float = math.inf
    quantisation: Quantisation | None = None


@dataclass(frozen=True)
class Layer:
    """One launch. Of its one or two steps, only the second may add; the last rounds as `result` is stored."""

    operators: tuple[str, ...]  # those of ONNX that it carries out
    source: Activation
    result: Activation
    operation: Convolution | Pooling = Pooling.COPY
    window: Window = Window()
    steps: tuple[Epilogue, ...] = (Epilogue(),)

    @property
    def addend(self) -> Activation | None:
        return self.steps[-1].addend

    @property
    def reads(self) -> tuple[Activation, ...]:
        return (self.source, self.addend) if self.addend else (self.source,)
