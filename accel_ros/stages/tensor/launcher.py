"""A network's layers, loaded on one device."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from accel_ros.runtime import DeviceArray, Kernel, Runtime
from accel_ros.stages.tensor import packing, schedule
from accel_ros.stages.tensor.layers import Convolution, Layer, Pooling

Int8 = Literal["auto", "native", "portable"]
# The entry points that product.h names. A program has at most one.
_NATIVE = {
    "convolve_dp4a": "dp4a",
    "convolve_integer_dot_product": "cl_khr_integer_dot_product",
    "convolve_vnni": "AVX-512 VNNI",
    "convolve_avx2": "AVX2",
}


@dataclass(frozen=True)
class _Launch:
    kernel: Kernel
    constants: tuple[DeviceArray, ...]
    places: tuple[int, ...]  # of the source, the addend and the result, among the buffers of a call
    schedule: schedule.Schedule


class Network:
    """Threads may share it. `kind` picks the kernels for a "cpu" or a "gpu"; either runs on any device."""

    def __init__(
        self, runtime: Runtime, layers: Sequence[Layer], int8: Int8 = "auto", kind: str = ""
    ) -> None:
        self.runtime, self.layers = runtime, layers
        self._kind = kind or ("cpu" if runtime.device.type == "cpu" else "gpu")
        self._int8 = int8
        self._places, self._sizes = schedule.share_memory(layers)
        self._places |= {layers[0].source.name: -2, layers[-1].result.name: -1}
        self._launches = [self._load(layer) for layer in layers]

    def __call__(self, image: DeviceArray) -> DeviceArray:
        """Queues every layer. The result has ONNX's shape and order."""
        output = self.runtime.empty(self.layers[-1].result.shape, np.float32)
        buffers = [*(self.runtime.empty(size, np.uint8) for size in self._sizes), image, output]
        for launch in self._launches:
            arrays = [*launch.constants, *[buffers[place] for place in launch.places]]
            launch.kernel.enqueue(arrays, launch.schedule.global_size, launch.schedule.local_size)
        return output

    @property
    def instructions(self) -> str | None:
        """Those that the int8 convolutions use, unless they take the portable path."""
        return next(filter(None, (_NATIVE.get(launch.kernel.entry.name) for launch in self._launches)), None)

    def explain(self) -> list[str]:
        """One line a launch."""
        lines = []
        for layer, launch in zip(self.layers, self._launches, strict=True):
            path = _NATIVE.get(launch.kernel.entry.name, "portable")
            if path == "portable" and packing.is_wide(layer) and (unused := _native(launch.kernel)):
                path += f"; `int8: native` would use {_NATIVE[unused]}"
            arithmetic = f"int8 ({path})" if layer.source.quantisation else "float"
            shape = "x".join(map(str, layer.result.shape))
            lines.append(f"{' + '.join(layer.operators) or 'Copy'} -> {shape}: {arithmetic}")
        return [*lines, f"activations: {sum(self._sizes) / 1e6:.2f} MB, in {len(self._sizes)} buffer(s)"]

    def _load(self, layer: Layer) -> _Launch:
        plan = (schedule.for_cpu if self._kind == "cpu" else schedule.for_gpu)(layer, self.runtime.device)
        planar = layer is self.layers[-1] and min(layer.result.pixels, layer.result.channels) > 1
        with np.errstate(all="ignore"):  # an absurd scale gives infinities, as it does in any runtime
            constants = (
                packing.description(layer, plan.strip, planar),
                packing.filters(layer),
                packing.blank(layer),
            )
        tensors = layer.source, layer.addend or layer.source, layer.result
        return _Launch(
            self._kernel(layer),
            tuple(map(self.runtime.upload, constants)),
            tuple(self._places[tensor.name] for tensor in tensors),
            plan,
        )

    def _kernel(self, layer: Layer) -> Kernel:
        name = f"accel_ros/tensor_{self._kind}_{'int8' if layer.source.quantisation else 'float'}"
        if packing.is_wide(layer):
            native = _native(self.runtime.kernel(name))
            # Intel's CPU runtime does not vectorise the extension, which makes it many times slower.
            slow = native == "convolve_integer_dot_product" and self.runtime.device.type == "cpu"
            wanted = self._int8 == "native" or (self._int8 == "auto" and not slow)
            entry = native if native and wanted else "convolve"
        elif isinstance(layer.operation, Convolution):
            entry = "convolve_narrow"
        else:
            entry = "maximum" if layer.operation in (Pooling.MAXIMUM, Pooling.COPY) else "average"
        return self.runtime.kernel(name, entry)


def _native(kernel: Kernel) -> str | None:
    return next((entry.name for entry in kernel.program.entries if entry.name in _NATIVE), None)
