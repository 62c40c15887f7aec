"""Lets onnxruntime read and write our arrays for one run, with no copy wherever it can reach them.

Memory goes through DLPack if this onnxruntime has `OrtValue.from_dlpack`, and by its address in older ones.
Neither way orders the work: `from_dlpack` names no stream, and a CUDA provider has a stream of its own. So
our work on an array ends before it is bound, and the provider's work ends before `run` returns.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.runtime import DeviceArray, Runtime

Memory = DeviceArray | np.ndarray  # on the CUDA device, or on the host


class Binding:
    """`gpu` is the number of the CUDA device that the runtime and the provider share, if they do."""

    def __init__(self, session: Any, runtime: Runtime, gpu: int | None) -> None:
        from onnxruntime import OrtValue

        self._from_dlpack: Any = getattr(OrtValue, "from_dlpack", None)
        self._session = session
        self._runtime = runtime
        self._gpu = gpu
        self._binding = session.io_binding()
        self._held: list[Memory] = []  # what the bound addresses point into
        self._outputs = 0
        self._to_copy: list[tuple[int, str, DeviceArray]] = []  # each output's position, name and array

    def constant(self, name: str, values: np.ndarray) -> None:
        self._binding.bind_cpu_input(name, values)

    def input(self, name: str, array: DeviceArray) -> None:
        memory = self._ready(array)
        if self._can_export(memory):
            self._binding.bind_ortvalue_input(name, self._from_dlpack(memory))
        else:
            self._binding.bind_input(name, *self._by_address(memory))

    def output(self, name: str, array: DeviceArray, varies: bool) -> None:
        """If the output's length `varies`, it fills the start of the array, and zeros follow."""
        is_reachable = self._gpu is not None or self._runtime.device.works_in_host_memory
        if varies or not is_reachable:
            self._binding.bind_output(name, "cpu")
            self._to_copy.append((self._outputs, name, array))
        elif self._can_export(memory := self._ready(array)):
            self._binding.bind_ortvalue_output(name, self._from_dlpack(memory))
        else:
            self._binding.bind_output(name, *self._by_address(memory))
        self._outputs += 1

    def run(self) -> None:
        self._session.run_with_iobinding(self._binding)
        self._binding.synchronize_outputs()
        for position, name, array in self._to_copy:
            values = self._binding.get_outputs()[position].numpy()
            self._runtime.memory.write(array, padded(values, array.shape, name))

    def _ready(self, array: DeviceArray) -> Memory:
        """The array where the provider can reach it, once our work on it has ended."""
        if self._gpu is None:
            return self._runtime.memory.read(array)
        array.wait()
        return array

    def _can_export(self, memory: Memory) -> bool:
        """onnxruntime takes DLPack's first form, which has no read-only memory and long had no bool."""
        is_read_only = isinstance(memory, np.ndarray) and not memory.flags.writeable
        return self._from_dlpack is not None and not is_read_only and memory.dtype != bool

    def _by_address(self, memory: Memory) -> tuple[Any, ...]:
        self._held.append(memory)
        if isinstance(memory, np.ndarray):
            return "cpu", 0, memory.dtype, memory.shape, memory.ctypes.data
        return "cuda", self._gpu, memory.dtype, memory.shape, memory.block.buffer.address


def padded(values: np.ndarray, shape: tuple[int, ...], name: str) -> np.ndarray:
    """The values of the output `name`, with zeros after them up to `shape`."""
    if values.shape == shape:
        return values
    if values.ndim != len(shape) or np.greater(values.shape, shape).any():
        raise InputError(f'the output "{name}" has the shape {values.shape}, and room for {shape}')
    return np.pad(values, [(0, room - size) for size, room in zip(values.shape, shape, strict=True)])
