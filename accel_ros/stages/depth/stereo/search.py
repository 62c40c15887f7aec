"""What a stereo search looks for, apart from how a device does it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Method = Literal["sgm", "block"]
SUBPIXELS = 16


@dataclass(frozen=True)
class Search:
    """The `disparity` stage's options, for images of one size."""

    width: int
    height: int
    method: Method
    disparities: int
    min_disparity: int
    p1: int
    p2: int
    window: int
    prefilter_cap: int
    texture_threshold: int
    uniqueness: int
    max_difference: float
    speckle_size: int
    speckle_range: float
    offset: float = 0.0  # added to every disparity found

    @property
    def radius(self) -> int:
        """How far a block reaches past its pixel."""
        return self.window // 2 if self.method == "block" else 0

    @property
    def first(self) -> int:
        """From a left pixel to the leftmost right pixel that it may match."""
        return -(self.min_disparity + self.disparities - 1)

    @property
    def lowest(self) -> float:
        return self.min_disparity + self.offset

    @property
    def highest(self) -> float:
        return self.lowest + self.disparities - 1

    @property
    def unknown(self) -> float:
        """An unmatched pixel's value: negative, and below the search with or without the offset."""
        return min(0, self.min_disparity, self.lowest) - 1

    @property
    def valid_window(self) -> list[int]:
        """The x, y, width and height of the part of the image where a match can be found."""
        start = min(max(self.min_disparity, 0), self.width - 1)
        end = min(self.width - self.first, self.width)
        return [start, 0, max(end - start, 0), self.height]

    def packed(self, depth: int, margin: int, pitch: int) -> np.ndarray:
        """The struct in search.h. A schedule chooses the three numbers that lay out its memory."""
        cap = min(self.prefilter_cap, 0x7FFF // self.window**2)  # so that a window's sum fits 16 bits
        tolerance = self.max_difference if self.max_difference >= 0 else self.disparities
        fields = [self.width, self.height, self.first, self.disparities, depth, margin, pitch]
        fields += [
            self.uniqueness,
            in_subpixels(tolerance),
            self.p1,
            self.p2,
            self.radius,
            cap,
            self.texture_threshold,
        ]
        return np.array(fields, np.int32)


def in_subpixels(pixels: float) -> int:
    return int(min(pixels * SUBPIXELS, 0xFFFF))


def groups(count: int, size: int) -> int:
    """How many groups of `size` hold `count` things."""
    return -(-count // size)


def rounded_up(count: int, size: int) -> int:
    return groups(count, size) * size
