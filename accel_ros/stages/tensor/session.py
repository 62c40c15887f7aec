"""Loads a model in onnxruntime, with the providers that it can have, and runs it."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from accel_ros.declarations.document import Value
from accel_ros.errors import AccelError, InputError, StrictError, suggest
from accel_ros.files import cache_folder
from accel_ros.geometry.encoding import Format
from accel_ros.runtime import DeviceArray, Runtime
from accel_ros.runtime.environment import cpu_threads
from accel_ros.stages.tensor.binding import Binding, padded
from accel_ros.stages.tensor.feeds import Feed
from accel_ros.stages.tensor.model import Interface, Signature

Providers = tuple[tuple[str, tuple[tuple[str, str], ...]], ...]  # each one's name and options
Shape = tuple[int, ...]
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
        for given, options in _named_options(item).items():
            name = given.removesuffix(SUFFIX).lower()
            if name not in known:
                raise item.error(f'onnxruntime has no provider "{given}"{suggest(name, known)}')
            pairs = tuple((key, str(option.plain())) for key, option in options.items())
            providers.append((known[name], pairs))
    return tuple(providers)


def _named_options(item: Value) -> dict[str, dict[str, Value]]:
    if not isinstance(item.data, dict):
        return {item.text(): {}}
    return {name: options.mapping() for name, options in item.mapping().items()}


@dataclass(frozen=True)
class _Room:
    """What an output needs."""

    format: Format
    varies: bool  # whether it has a row for each object that the model finds


class Session:
    """With no `providers`, it asks for the best that this build of onnxruntime has."""

    def __init__(self, model: Interface, providers: Providers) -> None:
        onnxruntime = _onnxruntime()
        present = onnxruntime.get_available_providers()
        if not providers:
            providers = tuple((name + SUFFIX, ()) for name in BEST_FIRST if name + SUFFIX in present)
        self.model = model
        self._wanted = {name: _default_options(name) | dict(options) for name, options in providers}
        self._rooms: dict[tuple[Shape, ...], list[_Room]] = {}  # by the inputs' shapes, like the next
        self._latest_blank: dict[tuple[Shape, ...], list[np.ndarray]] = {}
        self._has_warned = False
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cpu_threads()
        # Its threads spin between operators, which is quick, but must sleep while our kernels have the cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.log_severity_level = 4  # its errors reach us as exceptions too
        usable = [(name, settings) for name, settings in self._wanted.items() if name in present]
        with self._reporting("load"):
            self._session = onnxruntime.InferenceSession(
                str(model.path), options, providers=usable or [(f"CPU{SUFFIX}", {})]
            )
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
        return [room.format for room in self._rooms_for(feeds)]

    def blank_output(self, feeds: Sequence[Feed], position: int) -> np.ndarray:
        """One of the outputs for inputs of zeros, in its format."""
        shape = self.output_formats(feeds)[position].shape
        return padded(self._run_blank(feeds)[position], shape, self.model.outputs[position].name)

    def runner(self, feeds: Sequence[Feed], runtime: Runtime) -> Callable[..., None]:
        """A host step, which takes the arrays of the feeds that have a source, and then the outputs."""
        gpu = self._shared_gpu(runtime)
        rooms = self._rooms_for(feeds)

        def run(*arrays: DeviceArray) -> None:
            remaining = iter(arrays)
            binding = Binding(self._session, runtime, gpu)
            with self._reporting("run"):
                for feed in feeds:
                    if feed.constant is None:
                        binding.input(feed.name, next(remaining).view(feed.shape))
                    else:
                        binding.constant(feed.name, feed.constant)
                for output, room in zip(self.model.outputs, rooms, strict=True):
                    binding.output(output.name, next(remaining), room.varies)
                binding.run()

        return run

    def _rooms_for(self, feeds: Sequence[Feed]) -> list[_Room]:
        """Where the model leaves a size open, one run on zeros settles it."""
        key = tuple(feed.shape for feed in feeds)
        if key not in self._rooms:
            outputs = self.model.outputs
            shapes: list[Any] = [output.shape for output in outputs]
            if not all(output.is_fixed for output in outputs):
                shapes = [values.shape for values in self._run_blank(feeds)]
            self._rooms[key] = [
                self._room(output, shape, shapes) for output, shape in zip(outputs, shapes, strict=True)
            ]
        return self._rooms[key]

    def _run_blank(self, feeds: Sequence[Feed]) -> list[np.ndarray]:
        key = tuple(feed.shape for feed in feeds)
        results = self._latest_blank.get(key)
        if results is None:
            sizes = " and ".join("x".join(map(str, shape)) for shape in key)
            with self._reporting(f"run {sizes} on"):
                results = self._session.run(None, {feed.name: _zeros(feed) for feed in feeds})
            self._latest_blank = {key: results}
        return results

    def _shared_gpu(self, runtime: Runtime) -> int | None:
        """The number of the CUDA device that both the runtime and the first provider work on, if any."""
        first = self.providers[0]
        if runtime.device.api != "cuda" or first not in (f"Tensorrt{SUFFIX}", f"CUDA{SUFFIX}"):
            return None
        number = int(self._session.get_provider_options()[first].get("device_id", 0))
        return number if number == runtime.device.handle else None

    def _room(self, output: Signature, shape: Shape, all_shapes: Sequence[Shape]) -> _Room:
        axis = self._varying_axis(output, shape, all_shapes)
        if axis is not None:
            shape = (*shape[:axis], max(ROOM, shape[axis]), *shape[axis + 1 :])
        if 0 in shape:
            raise InputError(f"{self.model.path}: the size of the output {output} depends on the pixels")
        return _Room(Format(shape, output.dtype), varies=axis is not None)

    def _varying_axis(self, output: Signature, shape: Shape, all_shapes: Sequence[Shape]) -> int | None:
        """A model that suppresses overlaps itself gives a row for each object, perhaps after a batch axis.

        Exporters often leave the batch axis open too, under any name, so it is known by its size of 1. Two
        axes of 1xN might be one object's row, unless another output is 1xNxK.
        """
        if not self.model.suppresses or not shape:
            return None
        axes = output.shape or ("?",) * len(shape)
        of_inputs = {axis for each in self.model.inputs for axis in each.shape or ()} - {"?"}
        is_open = [isinstance(axis, str) and axis not in of_inputs for axis in axes]
        starts_a_batch = any(len(other) > 2 and other[:2] == shape[:2] for other in all_shapes)
        has_batch = shape[0] == 1 and len(shape) > 1 and (starts_a_batch or not is_open[0])
        axis = int(has_batch)
        return axis if is_open[axis] else None

    @contextmanager
    def _reporting(self, verb: str) -> Iterator[None]:
        try:
            yield
        except AccelError:
            raise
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
