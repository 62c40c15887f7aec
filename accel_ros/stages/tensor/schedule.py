"""How a layer's work is shared out on a device."""

from __future__ import annotations

import math
from dataclasses import dataclass

from accel_ros.runtime.devices import Device
from accel_ros.stages.tensor.layers import Layer
from accel_ros.stages.tensor.packing import SPAN, is_wide

SHORTEST_STRIP = 40  # pixels of a wide convolution, among which a work-item shares its filters
GPU_ITEMS, GPU_ROWS, GPU_LANES = 128, 4, 4  # as in gpu.cl


@dataclass(frozen=True)
class Schedule:
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    strip: int = 1


def for_cpu(layer: Layer, device: Device, max_group_size: int) -> Schedule:
    """Long strips reuse their filters, but each thread needs several to balance the load."""
    pixels = layer.result.pixels
    wide = is_wide(layer)
    spans = math.ceil(layer.result.channels / SPAN) if wide else 1
    strips = math.ceil(8 * device.compute_units / spans)
    strip = max(math.ceil(pixels / strips), SHORTEST_STRIP if wide else 1)
    strips = math.ceil(pixels / strip)
    return Schedule((strips, spans) if wide else (1, strips), (1, 1), strip)


def for_gpu(layer: Layer, device: Device, max_group_size: int) -> Schedule:
    """A convolution's sums are cut into slices until there are enough work-items to hide the latency."""
    pixels = layer.result.pixels
    vectors = math.ceil(layer.result.channels / GPU_LANES)
    items = _power_of_two(min(GPU_ITEMS, max_group_size))
    if not is_wide(layer):
        across = _power_of_two(min(vectors, 16, items))
        down = items // across
        return Schedule((_round_up(vectors, across), _round_up(pixels, down)), (across, down))
    tiles = math.ceil(pixels / GPU_ROWS)
    loads = layer.source.nbytes // layer.source.pixels // 16  # for one tap
    slices = _power_of_two(min(loads, items // 4, 512 * device.compute_units // (tiles * vectors)))
    across = min(8, items // slices)
    down = items // (across * slices)
    size = _round_up(vectors, across), _round_up(tiles, down), slices
    return Schedule(size, (across, down, slices))


def _round_up(number: int, multiple: int) -> int:
    return math.ceil(number / multiple) * multiple


def _power_of_two(limit: int) -> int:
    """The largest that is no more than `limit`, and at least 1."""
    return 1 << max(limit, 1).bit_length() - 1
