"""How a layer's work is shared out on a device, and which tensors may use the same memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from accel_ros.runtime.devices import Device
from accel_ros.stages.tensor.layers import Layer
from accel_ros.stages.tensor.packing import SPAN, is_wide

CPU_TILES = 42  # pixels: whole tiles for either ROWS of cpu.cl
GPU_ITEMS, GPU_ROWS, GPU_LANES = 128, 4, 4  # as in gpu.cl


@dataclass(frozen=True)
class Schedule:
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    strip: int = 1


def for_cpu(layer: Layer, device: Device) -> Schedule:
    """Long strips reuse their filters, but each thread needs several to balance the load."""
    pixels, wide = layer.result.pixels, is_wide(layer)
    spans = math.ceil(layer.result.channels / SPAN) if wide else 1
    strips = math.ceil(8 * device.compute_units / spans)
    strip = _round_up(math.ceil(pixels / strips), CPU_TILES if wide else 1)
    strips = math.ceil(pixels / strip)
    return Schedule((strips, spans) if wide else (1, strips), (1, 1), strip)


def for_gpu(layer: Layer, device: Device) -> Schedule:
    """A convolution's sums are cut into slices until there are enough work-items to hide the latency."""
    pixels, vectors = layer.result.pixels, math.ceil(layer.result.channels / GPU_LANES)
    items = _power_of_two(min(GPU_ITEMS, device.max_work_group_size))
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


def share_memory(layers: Sequence[Layer]) -> tuple[dict[str, int], list[int]]:
    """A buffer for each intermediate tensor, by name, and the bytes of each buffer.

    Largest first, each tensor takes the first buffer that is free for all of its life.
    """
    last_read = {tensor.name: time for time, layer in enumerate(layers) for tensor in layer.reads}
    places: dict[str, int] = {}
    sizes: list[int] = []
    busy: list[set[int]] = []
    for time, layer in sorted(enumerate(layers[:-1]), key=lambda entry: -entry[1].result.nbytes):
        life = range(time, last_read.get(layer.result.name, time) + 1)
        place = next((place for place, times in enumerate(busy) if times.isdisjoint(life)), len(busy))
        if place == len(busy):
            sizes.append(layer.result.nbytes)
            busy.append(set())
        busy[place].update(life)
        places[layer.result.name] = place
    return places, sizes


def _round_up(number: int, multiple: int) -> int:
    return math.ceil(number / multiple) * multiple


def _power_of_two(limit: int) -> int:
    """The largest that is no more than `limit`, and at least 1."""
    return 1 << max(limit, 1).bit_length() - 1
