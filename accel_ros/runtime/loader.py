"""Finds the best installed form of a kernel for a device: a native artefact, SPIR-V, or source."""

from __future__ import annotations

import logging
import os
import platform
from collections.abc import Iterable
from typing import TYPE_CHECKING

from accel_ros.declarations.manifest import KernelDeclaration
from accel_ros.declarations.record import Artefact, DamagedError, Target
from accel_ros.declarations.source import Source, expand
from accel_ros.errors import AccelError, CompileError, InputError, StrictError
from accel_ros.runtime.devices import Device, matching
from accel_ros.runtime.driver import Binary
from accel_ros.runtime.kernel import Program
from accel_ros.runtime.opencl import halide
from accel_ros.workspace import index

if TYPE_CHECKING:
    from accel_ros.runtime.runtime import Runtime

log = logging.getLogger(__name__)


def load(runtime: Runtime, name: str) -> tuple[Program, str]:
    """The program of the declared kernel `package/name`, and its declared entry point."""
    versions = {kernel.name: kernel for kernel in (*index.implementations(name), index.kernel(name))}
    built = [one for version in versions for one in index.artefacts(version) if not one.record.pipeline]
    faults: list[str] = []
    for artefact in _best_first(built, runtime.device):
        kernel = versions[artefact.record.name]
        if not artefact.record.matches(kernel):
            faults.append(f"{artefact.path} is stale: the source has changed since it was built")
        elif program := _program(runtime, name, artefact):
            if faults:
                log.warning("%s: using %s, because %s", name, artefact.path, "; ".join(faults))
            return program, kernel.entry
        else:
            faults.append(f"{artefact.path} is unusable")
    if built and not faults:
        others = ", ".join(sorted({artefact.record.firmware for artefact in built}))
        faults.append(f"its artefacts ({others}) are for another device or driver version")
    why = "; ".join(faults) or "none was built"
    if runtime.strict:
        raise StrictError(
            f"{name} has no artefact for {runtime.device} ({why}), and `strict` forbids compiling. "
            f"Run `accel-ros build {name.partition('/')[0]}`."
        )
    kernel, options = _for_compiling(list(versions.values()), runtime.device)
    # Our own kernels have no artefacts after a plain pip install, which is no cause for alarm.
    level = logging.INFO if name.startswith("accel_ros/") and not faults else logging.WARNING
    message = "%s: loading from source, for want of an artefact for %s (%s). `accel-ros build` makes one."
    log.log(level, message, kernel.name, runtime.device, why)
    return runtime.compile(name, expand(kernel).text, options), kernel.entry


def prebuilt(runtime: Runtime, source: str) -> Program | None:
    """An artefact for this device that a declared pipeline built from exactly this generated source."""
    digest = Source(source).digest
    built = (one for one in index.artefacts(f"*/*.{digest[:16]}") if one.record.source == digest)
    programs = (_program(runtime, one.record.name, one) for one in _best_first(built, runtime.device))
    return next(filter(None, programs), None)


def serves(target: Target, device: Device) -> bool:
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
    """Native before SPIR-V; then the selected firmware's, a vendor's, and the driver's own build."""
    selected, ours = index.selected_firmware(), {path.name for path in index.own_share().glob("firmware/*")}

    def rank(artefact: Artefact) -> tuple[bool, ...]:
        firmware, target = artefact.record.firmware, artefact.record.target
        return target.kind == "spirv", firmware != selected, firmware in ours, target.fingerprint is None

    return sorted((one for one in artefacts if serves(one.record.target, device)), key=rank)


def _program(runtime: Runtime, name: str, artefact: Artefact) -> Program | None:
    record = artefact.record
    try:
        verified = artefact.read()
        if record.target.kind == "halide":
            program = halide.load(runtime, name, artefact.path, record.entries)
        else:
            program = runtime.load(name, Binary(verified, record.entries, record.target.kind), "artefact")
    except (DamagedError, CompileError) as error:
        log.warning("%s: not using an artefact: %s", name, error)
        return None
    log.info("%s: loaded the %s artefact %s", name, record.firmware, artefact.path)
    return program


def _for_compiling(versions: list[KernelDeclaration], device: Device) -> tuple[KernelDeclaration, list[str]]:
    """The version to compile and its options: the selected firmware's if that serves the device."""
    original, selected = versions[-1], index.selected_firmware()
    known = index.firmware() if selected or original.only else {}
    candidates = [one for one in known.values() if one.name == selected]
    candidates += [one for one in known.values() if {one.name, one.backend} & set(original.only)]
    for firmware in candidates:
        if not firmware.devices or any(device in matching(selector) for selector in firmware.devices):
            for version in versions:
                kernel = version.for_firmware(firmware.name, firmware.backend)
                if not kernel.skip and kernel.language == "opencl":
                    return kernel, [*firmware.options, *kernel.options]
    if original.language != "opencl":
        raise AccelError(f"{original.name} is {original.language}, so it needs an artefact for {device}")
    if original.only:
        raise InputError(f"{original.name} is only for {', '.join(original.only)}, not for {device}")
    return original, list(original.options)
