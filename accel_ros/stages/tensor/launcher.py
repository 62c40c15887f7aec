"""A network's layers as a plan's launches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from accel_ros.pipeline.language.ports import Variable, Work
from accel_ros.runtime import Kernel, Runtime
from accel_ros.runtime.plan import Launch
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


class Network:
    """The kernel for each layer. `kind` picks those for a "cpu" or a "gpu"; either runs on any device."""

    def __init__(
        self, runtime: Runtime, layers: Sequence[Layer], int8: Int8 = "auto", kind: str = ""
    ) -> None:
        self.runtime = runtime
        self.layers = layers
        self._kind = kind or ("cpu" if runtime.device.type == "cpu" else "gpu")
        self._int8 = int8
        self._kernels = [self._kernel(layer) for layer in layers]

    def record(self, work: Work, image: Variable, result: Variable) -> None:
        """A launch for each layer. The result has ONNX's shape and order."""
        tensors = {layer.result.name: work.scratch(layer.result.nbytes, np.uint8) for layer in self.layers}
        tensors[self.layers[0].source.name] = image
        tensors[self.layers[-1].result.name] = result
        share_out = schedule.for_cpu if self._kind == "cpu" else schedule.for_gpu
        for layer, kernel in zip(self.layers, self._kernels, strict=True):
            shares = share_out(layer, self.runtime.device, kernel.max_group_size)
            planar = layer is self.layers[-1] and min(layer.result.pixels, layer.result.channels) > 1
            with np.errstate(all="ignore"):  # an absurd scale gives infinities, as it does in any runtime
                description = packing.description(layer, shares.strip, planar)
                constants = map(work.table, (description, packing.filters(layer), packing.blank(layer)))
            operands = (layer.source, layer.addend or layer.source, layer.result)
            arrays = [*constants, *(tensors[operand.name] for operand in operands)]
            arguments = tuple(map(work.buffer, arrays))  # the kernels take each as bytes of their own types
            name = f"{work.stage}: {kernel.entry.name}"
            work.recorded.append(
                Launch(name, kernel.name, kernel.entry.name, arguments, shares.global_size, shares.local_size)
            )
        work.details += self.explain()

    @property
    def instructions(self) -> str | None:
        """Those that the int8 convolutions use, unless they take the portable path."""
        entries = (kernel.entry.name for kernel in self._kernels)
        return next((_NATIVE[entry] for entry in entries if entry in _NATIVE), None)

    def explain(self) -> list[str]:
        """One line a launch."""
        lines = []
        for layer, kernel in zip(self.layers, self._kernels, strict=True):
            path = _NATIVE.get(kernel.entry.name, "portable")
            if path == "portable" and packing.is_wide(layer) and (unused := _native(kernel)):
                path += f"; `int8: native` would use {_NATIVE[unused]}"
            arithmetic = f"int8 ({path})" if layer.source.quantisation else "float"
            shape = "x".join(map(str, layer.result.shape))
            lines.append(f"{' + '.join(layer.operators) or 'Copy'} -> {shape}: {arithmetic}")
        return lines

    def _kernel(self, layer: Layer) -> Kernel:
        if self._kind == "cpu" and _quantises_colours(layer):
            return self.runtime.kernel("accel_ros/tensor_cpu_int8", "quantise_colours")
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


def _quantises_colours(layer: Layer) -> bool:
    is_one_step = layer.operation is Pooling.COPY and len(layer.steps) == 1
    has_colours = layer.source.channels == 3 and layer.source.quantisation is None
    return is_one_step and has_colours and layer.result.quantisation is not None


def _native(kernel: Kernel) -> str | None:
    return next((entry.name for entry in kernel.program.entries if entry.name in _NATIVE), None)
