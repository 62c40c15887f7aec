"""The devices of this machine, and the selectors that pick one."""

from __future__ import annotations

import logging
import os
from functools import cache

from accel_ros.errors import DeviceError, InputError, suggest
from accel_ros.runtime.cuda import library
from accel_ros.runtime.cuda.driver import Cuda
from accel_ros.runtime.device import Device
from accel_ros.runtime.driver import Driver
from accel_ros.runtime.opencl.driver import OpenCL
from accel_ros.workspace import index

__all__ = ["CPU_DRIVER", "DRIVERS", "Device", "devices", "matching", "select"]

DRIVERS: dict[str, type[Driver]] = {"opencl": OpenCL, "cuda": Cuda}
TYPES = ("gpu", "accelerator", "cpu")  # best first
CPU_DRIVER = "for the CPU, `pip install 'pyopencl[pocl]'` or `apt install pocl-opencl-icd`"
log = logging.getLogger(__name__)


@cache
def devices() -> tuple[Device, ...]:
    """Every device, the one that `auto` picks first."""
    return tuple(sorted((device for driver in DRIVERS.values() for device in driver.devices()), key=_rank))


def select(selector: str | None = None) -> Device:
    """The device that `selector` names, else `ACCEL_ROS_DEVICE`, else the selected firmware, else `auto`."""
    if not isinstance(selector, str | None):
        raise InputError(f'a device selector is text, such as "gpu" or "gpu#1", not {selector!r}')
    selector = (selector or os.environ.get("ACCEL_ROS_DEVICE") or _firmware_selector()).strip()
    if found := matching(selector):
        if selector == "auto" and found[0].type != "gpu" and (fault := library.fault()):
            log.warning("using %s, because %s", found[0], fault)
        return found[0]
    if selector.lower().startswith(("cuda", "gpu")) and (fault := library.fault()):
        raise DeviceError(f'no device matches "{selector}": {fault}')
    if not devices():
        raise DeviceError(
            f"no OpenCL driver was found. Install one ({CPU_DRIVER}), or run `accel-ros doctor`."
        )
    present = ", ".join(f"{one}, but {one.unfit}" if one.unfit else str(one) for one in devices())
    raise DeviceError(f'no device matches "{selector}". Found: {present}. Run `accel-ros doctor`.')


def matching(selector: str) -> list[Device]:
    """The devices that `selector` names, best first. A final `#N` keeps only the one at index N."""
    wanted, _, number = selector.lower().partition("#")
    found = [device for device in devices() if _matches(device, wanted)]
    if not number:
        return found
    return found[int(number) : int(number) + 1] if number.isdecimal() else []


def _matches(device: Device, selector: str) -> bool:
    if selector == "cuda":
        return device.api == "cuda"
    if _is_second_listing(device):
        return False
    if selector == "auto":
        return not (device.simulated or device.unfit)
    if selector in TYPES:
        return not device.simulated and selector == device.type
    kind, _, value = selector.partition(":")
    if kind == "uuid":  # nvidia-smi puts "GPU-" in front
        return (device.uuid or "?").replace("-", "") == value.removeprefix("gpu-").replace("-", "")
    if kind == "pci":  # lspci leaves out domain 0, and nvidia-smi pads it to eight digits
        return device.pci == f"0000:{value}"[-12:]
    if kind == "ip":  # "12.55" stands for every revision
        version = f"{device.architecture}."
        return version.startswith((f"{value}.", "0."))  # a driver from before 2023 has other numbers
    return selector in f"{device.name}\n{device.platform}".lower()


def _is_second_listing(device: Device) -> bool:
    """A GPU that has OpenCL is listed by CUDA too, and only the selector `cuda` means that listing."""
    return device.api == "cuda" and any(one.api == "opencl" and one.uuid == device.uuid for one in devices())


def _firmware_selector() -> str:
    """The first of the selected firmware's selectors that finds a device, else its first, to fail with."""
    if (name := index.selected_firmware()) is None:
        return "auto"
    if name not in (known := index.firmware()):
        raise DeviceError(f'the selected firmware "{name}" is not installed{suggest(name, known)}')
    selectors = known[name].devices or ("auto",)
    return next(filter(matching, selectors), selectors[0])


def _rank(device: Device) -> tuple[int, ...]:
    unusual = device.simulated or device.unfit is not None
    kind = TYPES.index(device.type)
    slow = device.name.startswith("llvmpipe")  # Mesa's rasteriser, many times slower than PoCL
    return unusual, kind, slow, device.shares_host_memory, -device.compute_units, device.api == "cuda"
