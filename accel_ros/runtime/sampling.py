"""Images and samplers as a driver takes them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from accel_ros.errors import InputError, suggest

ADDRESSING = ("none", "clamp_to_edge", "clamp", "repeat", "mirrored_repeat")
FILTERS = ("nearest", "linear")


@dataclass(frozen=True)
class Sampler:
    """The argument for a `sampler_t`. The words are OpenCL's, without `CLK_ADDRESS_` and `CLK_FILTER_`."""

    addressing: str = "clamp_to_edge"
    filter: str = "nearest"
    normalised: bool = False  # whether coordinates run from 0 to 1

    def __post_init__(self) -> None:
        for word, known in ((self.addressing, ADDRESSING), (self.filter, FILTERS)):
            if word not in known:
                raise InputError(f'a sampler has no mode "{word}"{suggest(word, known)}')
        if self.addressing.endswith("repeat") and not self.normalised:
            raise InputError(f'a sampler with "{self.addressing}" needs normalised=True')


@dataclass(frozen=True)
class Texels:
    """A texture as a queue's `launch` takes it."""

    buffer: Any
    size: tuple[int, ...]  # the width first
    channels: int
    dtype: np.dtype
    normalised: bool
    written: bool
