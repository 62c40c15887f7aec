"""Runs a model on onnxruntime, in our own memory wherever its provider can reach that."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from accel_ros.declarations.document import Value
from accel_ros.errors import AccelError, InputError, StrictError, suggest
from accel_ros.files import cache_folder
from accel_ros.geometry.encoding import Format
from accel_ros.runtime import DeviceArray, Runtime
from accel_ros.runtime.environment import cpu_threads
from accel_ros.stages.tensor.feeds import Feed
from accel_ros.stages.tensor.model import Interface, Signature

Providers = tuple[tuple[str, tuple[tuple[str, str], ...]], ...]  # each one's name and options
INSTALL = "run `pip install onnxruntime`, or its build for your GPU"
BEST_FIRST = ("Tensorrt", "CUDA", "MIGraphX", "ROCM", "OpenVINO", "CPU")
SUFFIX = "ExecutionProvider"
ROOM = 1024  # rows, for an output whose length depends on what the model finds
log = logging.getLogger(__name__)


def read_providers(value: Value) -> Providers:
    """A list of names, such as `cuda`. In place of a name, `{name: {option: value}}` gives options too."""
    known = {name.removesuffix(SUFFIX).lower(): name for name in _onnxruntime().get_all_providers()}
    providers = []
    for item in value.one_or_more():
        entries: Any = item.mapping() if isinstance(item.data, dict) else {item.text(): None}
        for given, options in entries.items():
            name = given.removesuffix(SUFFIX).lower()
            if name not in known:
                raise item.error(f'onnxruntime has no provider "{given}"{suggest(name, known)}')
            pairs = options.mapping().items() if options else ()
            providers.append((known[name], tuple((key, str(option.plain())) for key, option in pairs)))
    return tuple(providers)


class Session:
    """With no `providers`, it asks for the best that this build of onnxruntime has."""

    def __init__(self, model: Interface, providers: Providers) -> None:
        onnxruntime = _onnxruntime()
        present = onnxruntime.get_available_providers()
        best = [(name + SUFFIX, ()) for name in BEST_FIRST if name + SUFFIX in present]
        self.model = model
        self._wanted = {name: _default_options(name) | dict(options) for name, options in providers or best}
        self._formats: dict[tuple[tuple[int, ...], ...], list[Format]] = {}
        self._has_warned = False
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cpu_threads()
        # Its threads spin between operators, which is quick, but must sleep while our kernels have the cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.log_severity_level = 4  # its errors reach us as exceptions too
        usable = [entry for entry in self._wanted.items() if entry[0] in present] or [(f"CPU{SUFFIX}", {})]
        with self._reporting("load"):
            self._session = onnxruntime.InferenceSession(str(model.path), options, providers=usable)
        self._session.disable_fallback()
        self.providers: list[str] = self._session.get_providers()  # those really in use

    def check_providers(self, strict: bool) -> None:
        """onnxruntime lists a provider whose libraries are missing, and then does without it."""
        missing = [name for name in self._wanted if name not in self.providers]
        if not missing:
            return
        message = (
            f"{self.model.path.name} runs on {', '.join(self.providers)}, and not on {', '.join(missing)}, "
            'which this onnxruntime lacks or could not load. Install that, or leave it out of "providers".'
        )
        if strict:
            raise StrictError(f"{message} `strict` forbids the fallback.")
        if not self._has_warned:
            log.warning(message)
        self._has_warned = True

    def output_formats(self, feeds: Sequence[Feed]) -> list[Format]:
        """Where the model leaves a size open, one run on zeros settles it."""
        key = tuple(feed.shape for feed in feeds)
        if key not in self._formats:
            shapes: Any = [output.shape for output in self.model.outputs]
            if any(shape is None or str in map(type, shape) for shape in shapes):
                with self._reporting(f"run {' and '.join('x'.join(map(str, shape)) for shape in key)} on"):
                    results = self._session.run(None, {feed.name: _zeros(feed) for feed in feeds})
                shapes = [result.shape for result in results]
            self._formats[key] = list(map(self._format, self.model.outputs, shapes))
        return self._formats[key]

    def runner(self, feeds: Sequence[Feed], runtime: Runtime) -> Callable[..., None]:
        """A host step, which takes the arrays of the feeds that have a source, and then the outputs."""
        gpu = self._shared_gpu(runtime)
        inputs = [feed for feed in feeds if feed.constant is None]
        outputs = [(output.name, self._varying_axis(output) is not None) for output in self.model.outputs]

        def run(*arrays: DeviceArray) -> None:
            binding = self._session.io_binding()
            results = arrays[len(inputs) :]
            held = []  # what the bound addresses point into
            for feed in feeds:
                if feed.constant is not None:
                    binding.bind_cpu_input(feed.name, feed.constant)
            for feed, array in zip(inputs, arrays, strict=False):
                if gpu is None:
                    held.append(runtime.memory.read(array))
                    binding.bind_input(feed.name, "cpu", 0, feed.dtype, feed.shape, held[-1].ctypes.data)
                else:
                    binding.bind_input(feed.name, "cuda", gpu, feed.dtype, feed.shape, _address(array))
            to_copy = []
            for number, ((name, varies), array) in enumerate(zip(outputs, results, strict=True)):
                if varies or (gpu is None and not runtime.device.works_in_host_memory):
                    binding.bind_output(name, "cpu")
                    to_copy.append(number)
                elif gpu is None:
                    address = runtime.memory.read(array).ctypes.data
                    binding.bind_output(name, "cpu", 0, array.dtype, array.shape, address)
                else:
                    binding.bind_output(name, "cuda", gpu, array.dtype, array.shape, _address(array))
            with self._reporting("run"):
                self._session.run_with_iobinding(binding)
                binding.synchronize_outputs()
            for number in to_copy:
                values = binding.get_outputs()[number].numpy()
                runtime.memory.write(results[number], _padded(values, results[number], outputs[number][0]))

        return run

    def _shared_gpu(self, runtime: Runtime) -> int | None:
        """The number of the CUDA device that both the runtime and the first provider work on, if any."""
        first = self.providers[0]
        if runtime.device.api != "cuda" or first not in (f"Tensorrt{SUFFIX}", f"CUDA{SUFFIX}"):
            return None
        number = int(self._session.get_provider_options()[first].get("device_id", 0))
        return number if number == runtime.device.handle else None

    def _format(self, output: Signature, shape: tuple[int, ...]) -> Format:
        axis = self._varying_axis(output)
        if axis is not None:
            shape = (*shape[:axis], ROOM, *shape[axis + 1 :])
        if 0 in shape:
            raise InputError(f"{self.model.path}: the size of the output {output} depends on the pixels")
        return Format(shape, output.dtype)

    def _varying_axis(self, output: Signature) -> int | None:
        """A model that suppresses overlaps itself gives a row for each object, perhaps after a batch axis."""
        if "NonMaxSuppression" not in self.model.operators:
            return None
        given = {axis for each in self.model.inputs for axis in each.shape or ()} - {"?"}
        axes = enumerate((output.shape or ())[:2])
        return max((n for n, axis in axes if isinstance(axis, str) and axis not in given), default=None)

    @contextmanager
    def _reporting(self, verb: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # onnxruntime's exceptions have no base class of their own
            cause = " ".join(str(error).split())
            raise InputError(f"onnxruntime cannot {verb} {self.model.path}: {cause}") from None


def _onnxruntime() -> Any:
    try:
        import onnxruntime
    except ImportError:
        raise AccelError(f"this network needs onnxruntime; {INSTALL}") from None
    return onnxruntime


def _default_options(provider: str) -> dict[str, str]:
    """TensorRT takes minutes to build an engine, so it keeps what it has built."""
    if provider != f"Tensorrt{SUFFIX}":
        return {}
    return {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(cache_folder() / "tensorrt")}


def _zeros(feed: Feed) -> np.ndarray:
    return np.zeros(feed.shape, feed.dtype) if feed.constant is None else feed.constant


def _address(array: DeviceArray) -> int:
    """In a CUDA device's memory. onnxruntime has a stream of its own, so our work there must be done."""
    array.wait()
    return array.block.buffer.address


def _padded(values: np.ndarray, target: DeviceArray, name: str) -> np.ndarray:
    if values.shape == target.shape:
        return values
    if values.ndim != len(target.shape) or np.greater(values.shape, target.shape).any():
        raise InputError(f'the output "{name}" has the shape {values.shape}, and room for {target.shape}')
    return np.pad(values, [(0, room - size) for size, room in zip(values.shape, target.shape, strict=True)])
