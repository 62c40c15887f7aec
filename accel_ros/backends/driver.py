"""Builds with the driver of each device that the firmware serves."""

import os
import platform
import sys
from pathlib import Path

import pyopencl as cl

from accel_ros.backends import Built, Job, Target, UnavailableError
from accel_ros.declarations.firmware import Firmware
from accel_ros.runtime.devices import CPU_DRIVER, DRIVERS, Device, devices, matching
from accel_ros.runtime.driver import Request

_ADVICE = {
    "oclgrind": "oclgrind (or `pip install 'pyopencl[oclgrind]'`)",
    "FPGA Emulation": "Intel's emulator (`pip install intel-opencl-fpga-emu-rt`)",
}


def targets(firmware: Firmware) -> list[Target]:
    _reveal_drivers(firmware)
    selectors = firmware.devices or ("auto",)
    found = {device.fingerprint: device for selector in selectors for device in matching(selector)}
    if not found:
        advice = _ADVICE.get(selectors[0], f"an OpenCL driver ({CPU_DRIVER})")
        raise UnavailableError(f'no device matches "{selectors[0]}". Install {advice}.')
    if faults := [fault for device in found.values() if (fault := device.missing_tools())]:
        raise UnavailableError(faults[0])
    return [_target(device) for device in found.values()]


def build(job: Job, folder: Path) -> Built:
    _reveal_drivers(job.firmware)
    device = next(device for device in devices() if device.fingerprint == job.target.fingerprint)
    driver = DRIVERS[device.api]
    binary = driver.compile(device, Request("the source", job.source, tuple(job.options), job.language))
    driver(device).load("the binary", binary)  # validates it
    (folder / "kernel.bin").write_bytes(binary.code)
    return Built(folder / "kernel.bin", binary.entries)


def _reveal_drivers(firmware: Firmware) -> None:
    """Debian's Oclgrind and Intel's wheels do not register with the OpenCL loader."""
    if firmware.devices and (library := unregistered().get(firmware.devices[0])):
        os.environ.setdefault("OCL_ICD_VENDORS", str(library))


def unregistered() -> dict[str, Path]:
    """Drivers that are installed where the loader does not look, by the selector of their device."""
    places = {
        "oclgrind": Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so"),
        "FPGA Emulation": Path(sys.prefix, "lib/libintelocl_emu.so"),
        "Intel(R) OpenCL": Path(sys.prefix, "lib/libintelocl.so"),
    }
    if any(Path(cl.__file__).parent.glob(".libs/*oclgrind*.icd")):  # the wheel, which does register
        del places["oclgrind"]
    return {selector: path for selector, path in places.items() if path.is_file()}


def _target(device: Device) -> Target:
    return Target(
        name=device.fingerprint,
        compiler=f"{device.platform} {device.driver}",
        kind=DRIVERS[device.api].kind,
        devices=(device.name,),
        fingerprint=device.fingerprint,
        machine=platform.machine(),
        limits=device.limits,
    )
