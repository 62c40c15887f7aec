"""Reduces an image to a small table, with the kernels in reductions.cl. The table stays on the device."""

from __future__ import annotations

import math
from enum import IntEnum

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline.language.expr import Expr, argument, as_float, rounded, where
from accel_ros.pipeline.language.gathers import lookup
from accel_ros.pipeline.language.plane import Plane, require_whole_pixels
from accel_ros.pipeline.language.ports import Tensor, Variable, Work, made_by

KERNELS = "accel_ros/reductions"
GPU_GROUPS = 256  # that count an image between them
# These are as in reductions.cl.
MAX_BINS = 1024
LANES = 192
CHUNK = 256 * LANES
_TYPES = ("uint8", "int8", "uint16", "int16", "float32")


class Statistic(IntEnum):
    """The columns of the table that `statistics` makes."""

    MINIMUM = 0
    MAXIMUM = 1
    MEAN = 2
    DEVIATION = 3
    SUM = 4
    COUNT = 5


def statistics(image: Plane) -> Tensor:
    """A float32 table with a row for each channel, and a column for each `Statistic` of its finite values."""
    _require_image(image)
    size = math.prod(image.format.shape)
    chunks = -(-size // CHUNK)
    result = Tensor(Format((image.channels, len(Statistic)), np.dtype(np.float32)))

    def record(work: Work) -> None:
        by_chunk = work.scratch((chunks, LANES, 5), np.float32)
        by_lane = work.scratch((LANES, 5), np.float32)
        arguments = (image, _TYPES.index(image.dtype.name), size, by_chunk)
        if work.limits.schedule == "cpu":
            work.reads_unaligned = True
            work.launch(KERNELS, "summarise_chunk", *arguments, global_size=chunks, local_size=1)
            summaries = (by_chunk, chunks, image.channels, by_lane)
            work.launch(KERNELS, "merge_alone", *summaries, result, global_size=1)
        else:
            work.launch(KERNELS, "summarise_lane", *arguments, global_size=chunks * LANES)
            work.launch(KERNELS, "merge_chunks", by_chunk, chunks, by_lane, global_size=LANES)
            work.launch(KERNELS, "merge_lanes", by_lane, result, global_size=image.channels)

    return made_by(record, [image], result)


def histogram(
    image: Plane,
    bins: int = 256,
    low: float | None = None,
    high: float | None = None,
    tiles: tuple[int, int] = (1, 1),
) -> Tensor:
    """An int32 table with a row for each channel, which counts the values in each of `bins` equal bins.

    The bins run from `low` up to but not including `high`: by default the type's range, or 0 to 1 for floats.
    With `tiles` across and down, each tile has its own rows, and the tiles are in reading order.
    """
    _require_image(image)
    first, last = image.bounds or (0, 0)
    low = first if low is None else low
    high = last + 1 if high is None else high
    if not 1 <= bins <= MAX_BINS:
        raise InputError(f"a histogram has 1 to {MAX_BINS} bins, not {bins}")
    if not -math.inf < low < high < math.inf:
        raise InputError(f'"low" must be less than "high", but the bins run from {low:g} to {high:g}')
    if not (1 <= tiles[0] <= image.format.width and 1 <= tiles[1] <= image.rows):
        raise InputError(f"cannot cut {image.format} into {tiles[0]}x{tiles[1]} tiles")

    # The kernels count levels, and then add up each bin's. Bytes are levels as they are.
    if image.dtype == np.uint8:
        levels = image
        starts = np.searchsorted(_bins_of(np.arange(256), bins, low, high), np.arange(bins + 1))
    else:
        levels = image.map(lambda value: _level(value, bins, low, high), to=np.uint16)
        starts = np.arange(1, bins + 2)
    result = Tensor(Format((math.prod(tiles) * image.channels, bins), np.dtype(np.int32)))
    return made_by(lambda work: _count(work, levels, starts, tiles, result), [levels], result)


def _bins_of(values: np.ndarray, bins: int, low: float, high: float) -> np.ndarray:
    """Values that are too low get -1, and those that are too high get `bins`."""
    return np.clip(np.floor((values - low) * bins / (high - low)), -1, bins)


def _level(value: Expr, bins: int, low: float, high: float) -> Expr:
    """One more than the value's bin, or 0 if it has none."""
    if value.bounds:
        first, last = value.bounds
        levels = (_bins_of(np.arange(first, last + 1), bins, low, high) + 1) % (bins + 1)
        return lookup(levels.astype(np.uint16), value - first)
    start = argument(float(low))
    place = (value - start) * argument(bins / (high - low))
    closest = rounded(place, 0, bins)
    level = rounded(where(as_float(closest) > place, closest, closest + 1), 1, bins)
    return where((value >= start) & (value < argument(float(high))), level, 0)


def _count(work: Work, levels: Plane, starts: np.ndarray, tiles: tuple[int, int], result: Variable) -> None:
    """`starts` has the first level of each bin, and then the level after the last bin."""
    is_wide = levels.dtype != np.uint8
    level_count = len(starts) if is_wide else 256
    if work.limits.schedule == "cpu":
        work.reads_unaligned = True
        entry = "count_alone"
        threads = 1
        groups = 4 * work.device.compute_units
    else:
        entry = "count_together"
        threads = work.group_size(KERNELS, entry, 256)
        groups = GPU_GROUPS
    tile_count = math.prod(tiles)
    bands = min(-(-groups // tile_count), levels.rows // tiles[1])  # of each tile
    layout = [levels.format.width, levels.rows, levels.channels, is_wide, level_count, *tiles, bands]
    described = work.table(np.array(layout, np.int32))
    counts = work.scratch((tile_count, bands, levels.channels, level_count), np.int32)
    items = tile_count * bands * threads
    work.launch(KERNELS, entry, described, levels, counts, global_size=items, local_size=threads)
    first_levels = work.table(starts.astype(np.int32))
    rows, bins = result.format.shape
    work.launch(KERNELS, "fill_bins", described, counts, first_levels, result, global_size=(bins, rows))


def _require_image(image: Plane) -> None:
    if not isinstance(image, Plane) or not image.format.encoding:
        raise InputError("only an image can be reduced")
    require_whole_pixels(image, "reduce")
    if image.dtype.name not in _TYPES:
        raise InputError(f"stages work on 8-bit, 16-bit and float32 images, not on {image.format}")
