"""Runs one case on one device. It is a program of its own, for a faulty kernel may crash or never return."""

from __future__ import annotations

import contextlib
import ctypes
import signal
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from accel_ros.checks import case_values, oclgrind
from accel_ros.checks.declared import Check, PipelineCase, Version
from accel_ros.declarations import cases
from accel_ros.declarations.manifest import KernelDeclaration
from accel_ros.declarations.source import expand
from accel_ros.errors import AccelError, CompileError, InputError, suggest
from accel_ros.geometry.encoding import Format
from accel_ros.runtime import DeviceArray, Kernel, Runtime
from accel_ros.runtime.array import Shape
from accel_ros.runtime.devices import Device, select
from accel_ros.runtime.pool import Block, Lease

# No multiple of a tile or vector, yet even, as Bayer and YUV need.
WIDTH = 70
HEIGHT = 46
_SET_PARENT_DEATH_SIGNAL = 1


@dataclass(frozen=True)
class Trial:
    check: Check
    version: Version
    selector: str
    posing_as: str | None = None  # a simulator's type of device, which decides the schedule that it gets


@dataclass(frozen=True)
class Outcome:
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    error: str = ""
    skipped: str = ""
    timed_out: bool = False


class _InapplicableError(AccelError):
    pass


class _TrialRuntime(Runtime):
    """Gives the trial's version of its kernel, and memory that starts as zeros on every device."""

    def __init__(self, device: Device, trial: Trial) -> None:
        super().__init__(replace(device, type=trial.posing_as or device.type))
        self._trial = trial
        self.simulates = device.simulated
        # A pipeline would give a simulator the GPU's schedule alone.
        if isinstance(trial.check.case, PipelineCase):
            self.device = replace(self.device, simulated=False)

    def kernel(self, name: str, entry: str | None = None, *, defines: Any = None) -> Kernel:
        version = self._trial.version
        owner = self._trial.check.owner
        is_ours = name == self._trial.check.name
        if is_ours and version.kernel is None and owner and owner.language == "cuda":
            self._require_language(owner)
        if not is_ours or version.kernel is None or defines:
            return super().kernel(name, entry, defines=defines)
        if (name, entry) not in self._kernels:
            self._kernels[name, entry] = self.declared(version.kernel, entry, version.portable)
        return self._kernels[name, entry]

    def declared(self, kernel: KernelDeclaration, entry: str | None, portable: bool) -> Kernel:
        if kernel.language == "halide":
            return super().kernel(kernel.name, entry)
        self._require_language(kernel)
        try:
            program = self.compile(kernel.name, expand(kernel).text, kernel.options, kernel.language)
        except CompileError as error:
            if portable:
                raise
            reason = next((line for line in str(error).splitlines() if "error" in line), "")
            raise _InapplicableError(
                f"it is for other firmware, and does not compile here: {reason}"
            ) from None
        return Kernel(self, program, entry or kernel.entry)

    def _require_language(self, kernel: KernelDeclaration) -> None:
        if kernel.language not in ("opencl", self.device.api):
            raise _InapplicableError(f"it is {kernel.language}, which only its own firmware builds")

    def zeros(self, shape: Shape, dtype: Any) -> DeviceArray:
        return self.empty(shape, dtype)

    def lease(self, nbytes: int) -> Lease:
        if self.simulates:  # the pool rounds sizes up, which would hide an access just past the end
            lease = Lease(Block(self.driver.allocate(nbytes or 1), nbytes))
        else:
            lease = super().lease(nbytes)
        self.memory.write(DeviceArray(self, lease, (nbytes,), np.dtype("u1")), np.zeros(nbytes, np.uint8))
        return lease


def attempt(trial: Trial) -> Outcome:
    case = trial.check.case
    oclgrind.look_for_races(not case.known_race)
    try:
        runtime = _TrialRuntime(select(trial.selector), trial)
        if isinstance(case, cases.LaunchCase):
            results = _launch(runtime, trial, case)
        elif isinstance(case, cases.CallCase):
            results = _call(runtime, case)
        else:
            results = _pipeline(runtime, trial.check.name, case)
        runtime.finish()
        return Outcome(_in_order(_arrays(results, "result"), case))
    except _InapplicableError as error:
        return Outcome(skipped=str(error))
    except AccelError as error:
        return Outcome(error=str(error))
    except Exception:  # a `call` runs the package's own code
        return Outcome(error=traceback.format_exc().strip())


def _launch(runtime: _TrialRuntime, trial: Trial, case: cases.LaunchCase) -> dict[str, DeviceArray]:
    kernel = runtime.kernel(trial.check.name, case.entry)
    owner = trial.check.owner
    declared = kernel.entry.arguments
    if owner is not None and len(trial.check.versions) > 1:  # the versions need not agree on names
        declared = runtime.declared(owner, case.entry, portable=not owner.only).entry.arguments
    values = case_values.arguments(runtime, case, kernel.name, declared)
    if case.global_size is None and type(kernel) is Kernel:
        raise InputError(f'{case.place}: the key "global_size" is missing')
    kernel(*values.values(), global_size=case.global_size or 1, local_size=case.local_size)
    return {name: value for name, value in values.items() if isinstance(value, DeviceArray)}


def _call(runtime: Runtime, case: cases.CallCase) -> Any:
    module, _, name = case.function.partition(":")
    try:
        function = getattr(import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"{case.place}: cannot find {case.function}: {error}") from None
    return function(runtime)


def _pipeline(runtime: _TrialRuntime, name: str, case: PipelineCase) -> Any:
    from accel_ros.pipeline import Pipeline  # slow to import, and most packages declare none
    from accel_ros.pipeline.tools import prebuild

    pipeline = Pipeline.load(name)
    for source, kind in pipeline.input_types.items():
        if kind != "image":  # devices may put a random point in different voxels or bins, and both be right
            raise _InapplicableError(f'its input "{source}" is a {kind}, and only images are generated')

    def run(formats: Sequence[Format]) -> Any:
        camera = prebuild.nominal_cameras(pipeline, formats)
        images = [
            runtime.upload(case_values.random(source, format.shape, format.dtype)).as_image(format.encoding)
            for source, format in zip(pipeline.inputs, formats, strict=True)
        ]
        return pipeline.compile(runtime, camera_info=camera).on_device(*images)

    declared = prebuild.formats(case.encoding, len(pipeline.inputs))
    try:
        return run([Format.image(WIDTH, HEIGHT, format.encoding) for format in declared])
    except InputError as error:  # a crop may lie outside so small an image
        if runtime.simulates:
            raise _InapplicableError(f"it does not take an image of {WIDTH}x{HEIGHT}: {error}") from None
    return run(declared)


def _arrays(results: Any, name: str) -> dict[str, np.ndarray]:
    if isinstance(results, list | tuple):
        results = {f"{name} {number}": result for number, result in enumerate(results, 1)}
    if isinstance(results, Mapping):
        return {key: array for label, part in results.items() for key, array in _arrays(part, label).items()}
    array = results.download() if isinstance(results, DeviceArray) else np.asarray(results)
    if array.dtype.names:
        return _arrays({f"{name}.{member}": array[member] for member in array.dtype.names}, name)
    if array.dtype.kind not in "biuf":
        raise InputError(f"a case must give arrays of numbers, but its {name} is {results!r}")
    return {name: np.array(array)}


def _in_order(arrays: dict[str, np.ndarray], case: cases.Case | PipelineCase) -> dict[str, np.ndarray]:
    """The arrays, with the rows of each unordered one sorted. A struct's members are sorted together."""
    for name in case.unordered:
        parts = [part for part in arrays if name in (part, part.partition(".")[0])]
        if not parts:
            raise InputError(f'{case.place}: "unordered" names no array "{name}"{suggest(name, arrays)}')
        rows = [np.atleast_1d(arrays[part]) for part in parts]
        columns = [column for one in rows for column in one.reshape(len(one), -1).T]
        order = np.lexsort(columns[::-1])
        arrays |= {part: one[order] for part, one in zip(parts, rows, strict=True)}
    return arrays


def serve(fd: int) -> None:
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)  # or an endless kernel would outlive it
    with Connection(fd) as link, contextlib.suppress(EOFError, OSError, KeyboardInterrupt):
        while True:
            link.send(attempt(link.recv()))
