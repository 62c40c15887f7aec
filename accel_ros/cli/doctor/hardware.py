"""Whether each device works, why one is missing, and which firmware can be built."""

import ctypes
import os
from collections.abc import Iterator
from pathlib import Path

from accel_ros.backends.driver import unregistered
from accel_ros.cli import firmware
from accel_ros.cli.doctor import trial
from accel_ros.cli.doctor.finding import Finding
from accel_ros.errors import DeviceError
from accel_ros.runtime.devices import Device, devices, matching, select

# By PCI vendor: the word in its OpenCL devices' vendor name, its device files, and its driver.
GPUS = {
    "0x10de": (
        "nvidia",
        "nvidia[0-9]*",
        "NVIDIA's driver, and a file nvidia.icd that names libnvidia-opencl.so.1",
    ),
    "0x1002": ("advanced micro", "kfd", "rocm-opencl-icd"),
    "0x8086": ("intel", "dri/renderD*", "intel-opencl-icd"),
}


def findings() -> Iterator[Finding]:
    yield _default_device()
    yield from map(examine, devices())
    yield from _drivers()
    yield from gpus_without_driver()
    yield from _firmware()


def _default_device() -> Finding:
    try:
        return Finding("default device", "ok", str(select()))
    except DeviceError as error:
        detail = (
            str(error).removesuffix(" Run `accel-ros doctor`.").replace(", or run `accel-ros doctor`", "")
        )
        return Finding("default device", "problem", detail)


def examine(device: Device) -> Finding:
    if device.unfit:
        return Finding(str(device), "note", f"left out of `auto` and `local`: {device.unfit}")
    if missing := device.missing_tools():
        return Finding(str(device), "note", missing)
    if fault := trial.fault(device):
        return Finding(str(device), "problem", fault)
    return Finding(str(device), "ok", f"{device.type}, driver {device.driver}; compiled and ran a kernel")


def _drivers() -> Iterator[Finding]:
    """What the OpenCL loader was told to load, and cannot."""
    chosen = os.environ.get("OCL_ICD_VENDORS")
    if chosen:
        detail = f"it hides every driver but {chosen}"
        if "/" in chosen and not Path(chosen).exists():  # A bare name is a library on the loader's path.
            detail += ", which does not exist"
        yield Finding(
            "OCL_ICD_VENDORS", "note" if devices() else "problem", f"{detail}. Unset it to see the others."
        )
    for path in sorted(Path(chosen or "/etc/OpenCL/vendors").glob("*.icd")):
        try:
            ctypes.CDLL(path.read_text(errors="replace").strip())
        except (OSError, ValueError) as error:
            yield Finding(str(path), "note", f"{error}. Install that driver again, or remove this file.")
    for selector, library in unregistered().items():
        if not matching(selector):
            yield Finding(
                selector, "note", f"installed, but not registered. To use it, set OCL_ICD_VENDORS={library}"
            )


def gpus_without_driver(
    pci: Path = Path("/sys/bus/pci/devices"), dev: Path = Path("/dev")
) -> Iterator[Finding]:
    for slot in sorted(pci.glob("*")):
        kind, vendor = ((slot / name).read_text().strip() for name in ("class", "vendor"))
        if not kind.startswith("0x03") or vendor not in GPUS:  # 03 is a display controller
            continue
        word, pattern, driver = GPUS[vendor]
        if any(device.type == "gpu" and word in device.vendor.lower() for device in devices()):
            continue
        files = sorted(dev.glob(pattern))
        if not files:
            fix = (
                f"{dev / pattern} is missing. Load its kernel module or, in a container, pass the device in."
            )
        elif not os.access(files[0], os.R_OK | os.W_OK):
            fix = f"this user cannot open {files[0]}. Join its group (render or video), and log in again."
        else:
            fix = f"Install {driver}."
        yield Finding(f"GPU at {slot.name}", "note", f"OpenCL does not list it. {fix}")


def _firmware() -> Iterator[Finding]:
    for one in firmware.survey():
        subject = f"firmware {one['name']}"
        if one["available"]:
            yield Finding(subject, "ok", "can be built")
        else:
            yield Finding(subject, "problem" if one["selected"] else "note", one["reason"])
