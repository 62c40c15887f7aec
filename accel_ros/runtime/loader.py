"""Finds the best installed form of a kernel for a device: a native artefact, SPIR-V, or source."""

from __future__ import annotations

import logging
import os
import platform
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from accel_ros.declarations.fields import Pairs
from accel_ros.declarations.manifest import MACRO, KernelDeclaration, switch_text
from accel_ros.declarations.record import Artefact, DamagedError, Target
from accel_ros.declarations.source import Source, expand
from accel_ros.errors import AccelError, CompileError, InputError, StrictError
from accel_ros.runtime import program_cache
from accel_ros.runtime.device import Device, generation
from accel_ros.runtime.devices import DRIVERS, matching
from accel_ros.runtime.driver import Binary, Request
from accel_ros.runtime.kernel import Program
from accel_ros.runtime.open_device import OpenDevice
from accel_ros.runtime.opencl import halide
from accel_ros.workspace import index

# What each FPGA holds, and its checksum.
_only_binary: WeakKeyDictionary[OpenDevice, tuple[str, Program]] = WeakKeyDictionary()
log = logging.getLogger(__name__)


def load(runtime: OpenDevice, name: str, defines: Pairs = ()) -> tuple[Program, str]:
    """The program of the declared kernel `package/name`, and its declared entry point."""
    versions = {
        kernel.name: _with_defines(kernel, defines)
        for kernel in (*index.implementations(name), index.kernel(name))
    }
    built = [one for version in versions for one in index.artefacts(version) if not one.record.pipeline]
    faults: list[str] = []
    for artefact in _best_first(built, runtime.device):
        kernel = versions[artefact.record.name]
        if not artefact.record.matches(kernel):
            reason = "has other defines" if defines else "is stale: the source has changed since it was built"
            faults.append(f"{artefact.path} {reason}")
            continue
        try:
            program = _program(runtime, name, artefact)
        except (DamagedError, CompileError) as error:
            faults.append(f"{artefact.path} is unusable: {error}")
            continue
        if faults:
            log.warning("%s: using %s, because %s", name, artefact.path, "; ".join(faults))
        return program, kernel.entry
    if built and not faults:
        others = ", ".join(sorted({artefact.record.firmware for artefact in built}))
        faults.append(f"its artefacts ({others}) are for another device or driver version")
    why = "; ".join(faults) or "none was built"
    if runtime.strict:
        raise StrictError(
            f"{name} has no artefact for {runtime.device} ({why}), and `strict` forbids compiling. "
            f"Run `accel-ros build {name.partition('/')[0]}`."
        )
    if faults and runtime.device.unfit:
        raise CompileError(f"{name} has no artefact for {runtime.device} ({why}), and {runtime.device.unfit}")
    kernel, options = _for_compiling(list(versions.values()), runtime.device)
    # A variant is meant to be compiled, and our own kernels have no artefacts after a plain pip install.
    expected = defines or (name.startswith("accel_ros/") and not faults)
    message = "%s: loading from source, for want of an artefact for %s (%s). `accel-ros build` makes one."
    log.log(logging.INFO if expected else logging.WARNING, message, kernel.name, runtime.device, why)
    request = Request(name, expand(kernel).text, tuple(options), kernel.language)
    return program_cache.program(runtime, request), kernel.entry


def as_defines(given: Mapping[str, Any]) -> Pairs:
    """Macros as a manifest gives them: True and None mean 1, and False means 0."""
    defines = []
    for name, value in given.items():
        text = switch_text(value) or str(value)
        if not (isinstance(name, str) and re.fullmatch(MACRO, name)) or "\n" in text:
            raise InputError(f"a define is a macro's name and one line of text, not {name!r}: {value!r}")
        defines.append((name, text))
    return tuple(sorted(defines))


def prebuilt(runtime: OpenDevice, source: str) -> Program | None:
    """An artefact for this device that a declared pipeline built from exactly this generated source."""
    digest = Source(source).digest
    built = (one for one in index.artefacts(f"*/*.{digest[:16]}") if one.record.source == digest)
    for artefact in _best_first(built, runtime.device):
        try:
            return _program(runtime, artefact.record.name, artefact)
        except (DamagedError, CompileError) as error:
            log.warning("%s: not using an artefact: %s", artefact.record.name, error)
    return None


def serves(target: Target, device: Device) -> bool:
    apis = {driver.kind: api for api, driver in DRIVERS.items()}
    if apis.get(target.kind, "opencl") != device.api:
        return False
    if target.machine not in (None, platform.machine()):
        return False
    if any(os.environ.get(name, "") != value for name, value in target.environment.items()):
        return False
    if target.fingerprint is not None:
        return target.fingerprint == device.fingerprint
    if target.kind == "spirv" and "spirv" not in device.features:
        return False
    return not target.devices or any(device in matching(selector) for selector in target.devices)


def _best_first(artefacts: Iterable[Artefact], device: Device) -> list[Artefact]:
    """Native before SPIR-V; then the selected firmware's, a vendor's, the driver's, and the newest PTX."""
    selected = index.selected_firmware()
    ours = {path.name for path in index.own_share().glob("firmware/*")}

    def rank(artefact: Artefact) -> tuple[int, ...]:
        firmware = artefact.record.firmware
        target = artefact.record.target
        behind = generation(device.architecture) - generation(target.name) if target.kind == "cuda" else 0
        last_resort = target.kind == "spirv" or behind < 0
        return last_resort, firmware != selected, firmware in ours, target.fingerprint is None, behind

    return sorted((one for one in artefacts if serves(one.record.target, device)), key=rank)


def _program(runtime: OpenDevice, name: str, artefact: Artefact) -> Program:
    record = artefact.record
    verified = artefact.read()
    if record.target.kind == "halide":
        program = halide.load(runtime, name, artefact.path, record.entries)
    elif not record.target.holds_one_binary:
        program = Program.load(
            runtime, name, Binary(verified, record.entries, record.target.kind), "artefact"
        )
    elif runtime not in _only_binary:
        program = Program.load(runtime, name, Binary(verified, record.entries), "artefact")
        _only_binary[runtime] = (record.sha256, program)
    else:
        checksum, loaded = _only_binary[runtime]
        if checksum != record.sha256:
            raise AccelError(
                f"{name} is in another xclbin than {loaded.name}, and the FPGA holds one at a time. "
                "Give both kernels the same `xclbin` setting (vitis_link_kernel in CMake)."
            )
        program = replace(loaded, name=name, entries=record.entries or loaded.entries)
    log.info("%s: loaded the %s artefact %s", name, record.firmware, artefact.path)
    return program


def _with_defines(kernel: KernelDeclaration, defines: Pairs) -> KernelDeclaration:
    """The caller's defines outrank the declared ones, also those for a firmware."""
    if not defines:
        return kernel
    overrides = tuple(replace(one, defines=one.defines + defines) for one in kernel.overrides)
    return replace(kernel, defines=tuple(dict(kernel.defines + defines).items()), overrides=overrides)


def _for_compiling(versions: list[KernelDeclaration], device: Device) -> tuple[KernelDeclaration, list[str]]:
    """The version to compile and its options: the selected firmware's if that serves the device."""
    original = versions[-1]
    selected = index.selected_firmware()
    languages = DRIVERS[device.api].languages
    known = index.firmware() if selected or original.only else {}
    candidates = [one for one in known.values() if one.name == selected]
    candidates += [one for one in known.values() if {one.name, one.backend} & set(original.only)]
    for firmware in candidates:
        if not firmware.devices or any(device in matching(selector) for selector in firmware.devices):
            for version in versions:
                kernel = version.for_firmware(firmware.name, firmware.backend)
                if not kernel.skip and kernel.language in languages:
                    return kernel, [*firmware.options, *kernel.options]
    # An override for the backend that has the API's name applies too.
    if device.api != "opencl" and not (kernel := original.for_firmware(device.api, device.api)).skip:
        original = kernel
    if original.language not in languages:
        advice = 'the device "cuda"' if original.language == "cuda" else f"an artefact for {device}"
        raise AccelError(f"{original.name} is {original.language}, so it needs {advice}")
    if original.only:
        raise InputError(f"{original.name} is only for {', '.join(original.only)}, not for {device}")
    return original, list(original.options)
