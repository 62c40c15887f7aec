"""The devices of this machine, and the selectors that pick one."""

from __future__ import annotations

import hashlib
import os
import platform
import struct
import uuid
from dataclasses import dataclass, field
from functools import cache

from accel_ros.declarations.firmware import Limits
from accel_ros.errors import DeviceError, InputError, suggest
from accel_ros.runtime.driver import cl, opencl_devices
from accel_ros.runtime.native import device_info
from accel_ros.runtime.pocl import cpu_flags
from accel_ros.workspace import index

TYPES = ("gpu", "accelerator", "cpu")  # best first
CPU_DRIVER = "for the CPU, `pip install 'pyopencl[pocl]'` or `apt install pocl-opencl-icd`"
_SIMULATORS = ("oclgrind", "emulation", "emulator", "simulator")
_FEATURES = {
    "cl_khr_fp16": "fp16",
    "cl_khr_fp64": "fp64",
    "cl_khr_il_program": "spirv",
    "cl_khr_subgroups": "subgroups",
    "cl_intel_subgroups": "subgroups",
    "cl_khr_integer_dot_product": "integer_dot_product",
    "cl_khr_external_memory_opaque_fd": "external_memory_opaque_fd",
    "cl_khr_external_memory_dma_buf": "external_memory_dma_buf",
    "cl_khr_external_semaphore_opaque_fd": "external_semaphore_opaque_fd",
    "cl_khr_suggested_local_work_size": "suggested_work_size",
    "cl_nv_device_attribute_query": "ptx",
}
_UUID_KHR, _PCI_BUS_INFO_KHR = 0x106A, 0x410F


@dataclass(frozen=True)
class Device:
    name: str
    type: str
    platform: str
    vendor: str
    driver: str
    uuid: str | None
    pci: str | None
    features: tuple[str, ...]
    simulated: bool
    compute_units: int
    memory: int  # bytes, like the next two
    max_allocation: int
    local_memory: int
    max_work_group_size: int
    shares_host_memory: bool
    fingerprint: str  # a native binary runs only where this is the same
    handle: cl.Device = field(repr=False)

    @property
    def works_in_host_memory(self) -> bool:
        """With no copy and no mapping. A GPU with unified memory needs the second."""
        return self.shares_host_memory and self.type == "cpu"

    @property
    def limits(self) -> Limits:
        """What pipelines are generated for. A simulator gets the GPU's schedule."""
        on_cpu = self.type == "cpu" and not self.simulated
        clang = on_cpu and self.platform == "PoCL"
        avx512 = clang and "avx512bw" in cpu_flags()
        return Limits("cpu" if on_cpu else "gpu", self.local_memory, clang, avx512)

    def __str__(self) -> str:
        return f"{self.name} ({self.platform})"


@cache
def devices() -> tuple[Device, ...]:
    """Every device, the one that `auto` picks first."""
    found: dict[object, tuple[object, Device]] = {}
    for position, handle in enumerate(opencl_devices()):
        device = _describe(handle)
        # A driver that is registered twice lists its devices twice; twins within one platform are real.
        key = (device.fingerprint, device.uuid, device.pci)
        owner, first = found.setdefault(key, (handle.platform, device))
        if owner == handle.platform and first.handle != handle:
            found[position] = (owner, device)
    listed = (device for _, device in found.values())
    return tuple(sorted(listed, key=_rank))


def select(selector: str | None = None) -> Device:
    """The device that `selector` names, else `ACCEL_ROS_DEVICE`, else the selected firmware, else `auto`."""
    if not isinstance(selector, str | None):
        raise InputError(f'a device selector is text, such as "gpu" or "gpu#1", not {selector!r}')
    selector = (selector or os.environ.get("ACCEL_ROS_DEVICE") or _firmware_selector()).strip()
    if found := matching(selector):
        return found[0]
    if not devices():
        raise DeviceError(
            f"no OpenCL driver was found. Install one ({CPU_DRIVER}), or run `accel-ros doctor`."
        )
    present = ", ".join(map(str, devices()))
    raise DeviceError(f'no device matches "{selector}". Found: {present}. Run `accel-ros doctor`.')


def matching(selector: str) -> list[Device]:
    """The devices that `selector` names, best first. A final `#N` keeps only the one at index N."""
    wanted, _, number = selector.lower().partition("#")
    found = [device for device in devices() if _matches(device, wanted)]
    if not number:
        return found
    return found[int(number) : int(number) + 1] if number.isdecimal() else []


def _matches(device: Device, selector: str) -> bool:
    if selector in ("auto", *TYPES):
        return not device.simulated and selector in ("auto", device.type)
    kind, _, value = selector.partition(":")
    if kind == "uuid":  # nvidia-smi puts "GPU-" in front
        return (device.uuid or "?").replace("-", "") == value.removeprefix("gpu-").replace("-", "")
    if kind == "pci":  # lspci leaves out domain 0, and nvidia-smi pads it to eight digits
        return device.pci == f"0000:{value}"[-12:]
    return selector in f"{device.name}\n{device.platform}".lower()


def _firmware_selector() -> str:
    """The first of the selected firmware's selectors that finds a device, else its first, to fail with."""
    if (name := index.selected_firmware()) is None:
        return "auto"
    if name not in (known := index.firmware()):
        raise DeviceError(f'the selected firmware "{name}" is not installed{suggest(name, known)}')
    selectors = known[name].devices or ("auto",)
    return next(filter(matching, selectors), selectors[0])


def _rank(device: Device) -> tuple[bool, int, bool, int]:
    return device.simulated, TYPES.index(device.type), device.shares_host_memory, -device.compute_units


def _describe(handle: cl.Device) -> Device:
    extensions = handle.extensions.split()
    name, vendor_platform = handle.name.strip(), handle.platform.name.strip()
    kinds = {cl.device_type.CPU: "cpu", cl.device_type.GPU: "gpu"}
    kind = next((kind for bit, kind in kinds.items() if handle.type & bit), "accelerator")
    simulated = any(word in f"{name} {vendor_platform}".lower() for word in _SIMULATORS)
    identity = [name, vendor_platform, handle.platform.version, handle.driver_version, platform.machine()]
    if kind == "cpu":
        identity += _instruction_sets()
    raw_uuid = device_info(handle, _UUID_KHR, 16) if "cl_khr_device_uuid" in extensions else None
    raw_pci = device_info(handle, _PCI_BUS_INFO_KHR, 16) if "cl_khr_pci_bus_info" in extensions else None
    return Device(
        name=name,
        type=kind,
        platform="PoCL" if vendor_platform == "Portable Computing Language" else vendor_platform,
        vendor=handle.vendor.strip(),
        driver=handle.driver_version.strip(),
        uuid=str(uuid.UUID(bytes=raw_uuid)) if raw_uuid else None,
        pci="{:04x}:{:02x}:{:02x}.{:x}".format(*struct.unpack("4I", raw_pci)) if raw_pci else None,
        features=tuple(sorted({_FEATURES[name] for name in extensions if name in _FEATURES})),
        simulated=simulated,
        compute_units=handle.max_compute_units,
        memory=handle.global_mem_size,
        max_allocation=handle.max_mem_alloc_size,
        local_memory=handle.local_mem_size,
        max_work_group_size=handle.max_work_group_size,
        shares_host_memory=not simulated and (kind == "cpu" or _unified(handle)),
        fingerprint=hashlib.sha256("\n".join(identity).encode()).hexdigest()[:16],
        handle=handle,
    )


def _unified(handle: cl.Device) -> bool:
    try:
        return bool(handle.host_unified_memory)
    except cl.Error:  # OpenCL 2.0 made the query optional
        return False


def _instruction_sets() -> list[str]:
    """Drivers give different processors one name, yet compile for the instructions of this one."""
    families = ("sse", "ssse", "avx", "amx", "fma", "f16c", "bmi", "gfni", "asimd", "sve", "i8mm")
    return sorted(flag for flag in cpu_flags() if flag.startswith(families))
