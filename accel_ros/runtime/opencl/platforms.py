"""Starts the OpenCL drivers, with the settings that they read only once, and describes their devices."""

import atexit
import contextlib
import fcntl
import hashlib
import os
import platform
import shutil
import struct
import tempfile
import threading
import uuid
from functools import cache
from pathlib import Path

import pyopencl as cl

from accel_ros.files import cache_folder
from accel_ros.runtime.device import Device
from accel_ros.runtime.environment import cpu_flags, cpu_threads, overridden
from accel_ros.runtime.opencl import pocl
from accel_ros.runtime.opencl.external import MEMORY_HANDLES
from accel_ros.runtime.opencl.native import device_info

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
_UUID_KHR = 0x106A
_IMPORT_HANDLE_TYPES_KHR = 0x204F
_PCI_BUS_INFO_KHR = 0x410F
_IP_VERSION_INTEL = 0x4250
_starting = threading.Lock()


def devices() -> list[Device]:
    with _starting:
        handles = _start()
    found: list[Device] = []
    first_listings: dict[object, cl.Platform] = {}
    for handle in dict.fromkeys(handles):
        device = describe(handle)
        # A driver that is registered twice lists its devices twice; twins within one platform are real.
        identity = (device.fingerprint, device.uuid, device.pci)
        if first_listings.setdefault(identity, handle.platform) == handle.platform:
            found.append(device)
    return found


def describe(handle: cl.Device) -> Device:
    extensions = handle.extensions.split()
    name = handle.name.strip()
    platform_name = handle.platform.name.strip()
    kinds = {cl.device_type.CPU: "cpu", cl.device_type.GPU: "gpu"}
    kind = next((kind for bit, kind in kinds.items() if handle.type & bit), "accelerator")
    simulated = any(word in f"{name} {platform_name}".lower() for word in _SIMULATORS)
    identity = [name, platform_name, handle.platform.version, handle.driver_version, platform.machine()]
    if kind == "cpu":
        identity += _instruction_sets()
    return Device(
        name=name,
        type=kind,
        platform="PoCL" if platform_name == "Portable Computing Language" else platform_name,
        vendor=handle.vendor.strip(),
        driver=handle.driver_version.strip(),
        uuid=_uuid(handle) if "cl_khr_device_uuid" in extensions else None,
        pci=_pci_address(handle) if "cl_khr_pci_bus_info" in extensions else None,
        architecture=_ip_version(handle) if "cl_intel_device_attribute_query" in extensions else None,
        features=_features(handle, extensions),
        simulated=simulated,
        unfit=_unfit(handle),
        compute_units=handle.max_compute_units,
        memory=handle.global_mem_size,
        max_allocation=handle.max_mem_alloc_size,
        local_memory=handle.local_mem_size,
        max_work_group_size=handle.max_work_group_size,
        shares_host_memory=not simulated and (kind == "cpu" or _unified(handle)),
        fingerprint=hashlib.sha256("\n".join(identity).encode()).hexdigest()[:16],
        api="opencl",
        handle=handle,
    )


def _unfit(handle: cl.Device) -> str | None:
    # XRT refuses all source, and says that it is of version 1.0.
    if not handle.compiler_available or handle.version.startswith("OpenCL 1.0"):
        return "it has no compiler, so it runs only artefacts that were built for it"
    if handle.version.startswith("OpenCL 1.1"):  # Mesa's Clover
        return "it offers OpenCL 1.1, and kernels need 1.2"
    return None


def _features(handle: cl.Device, extensions: list[str]) -> tuple[str, ...]:
    features = {_FEATURES[name] for name in extensions if name in _FEATURES}
    if "cl_khr_external_memory" in extensions:  # Intel lists no extension for each kind of handle
        importable = memoryview(device_info(handle, _IMPORT_HANDLE_TYPES_KHR)).cast("I")
        features |= {f"external_memory_{kind}" for kind, code in MEMORY_HANDLES.items() if code in importable}
    return tuple(sorted(features))


def _uuid(handle: cl.Device) -> str | None:
    answer = device_info(handle, _UUID_KHR)
    return str(uuid.UUID(bytes=answer)) if answer else None


def _pci_address(handle: cl.Device) -> str | None:
    answer = device_info(handle, _PCI_BUS_INFO_KHR)
    return "{:04x}:{:02x}:{:02x}.{:x}".format(*struct.unpack("4I", answer)) if answer else None


def _ip_version(handle: cl.Device) -> str:
    version = int.from_bytes(device_info(handle, _IP_VERSION_INTEL), "little")
    return f"{version >> 22}.{version >> 14 & 0xFF}.{version & 0x3F}"


def _unified(handle: cl.Device) -> bool:
    try:
        return bool(handle.host_unified_memory)
    except cl.Error:  # OpenCL 2.0 made the query optional
        return False


def _instruction_sets() -> list[str]:
    """Drivers give different processors one name, yet compile for the instructions of this one."""
    families = ("sse", "ssse", "avx", "amx", "fma", "f16c", "bmi", "gfni", "asimd", "sve", "i8mm")
    return sorted(flag for flag in cpu_flags() if flag.startswith(families))


@cache
def _start() -> list[cl.Device]:
    # Otherwise PoCL compiles and links a finished binary again for each new work-group size.
    os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
    if not os.environ.get("OCL_ICD_FILENAMES"):  # an empty one makes pyopencl's loader corrupt the heap
        os.environ.pop("OCL_ICD_FILENAMES", None)
    settings = {"POCL_CACHE_DIR": str(_scratch_folder()), "POCL_MAX_PTHREAD_COUNT": str(cpu_threads())}
    unset = {name: value for name, value in settings.items() if name not in os.environ}
    found = []
    with overridden(**unset), contextlib.suppress(cl.Error):  # the loader reports "no platform" as an error
        for each in cl.get_platforms():
            with contextlib.suppress(cl.Error):  # and so does a driver with no hardware
                found += each.get_devices()
    for handle in found:
        pocl.choose_processor(handle)
    return found


def _scratch_folder() -> Path:
    """A fresh folder for PoCL's own cache, which it trusts blindly: a file cut short there crashes it."""
    root = cache_folder()
    guard = os.open(root, os.O_RDONLY)
    try:
        fcntl.flock(guard, fcntl.LOCK_EX)
        for old in root.glob("scratch-*"):
            with contextlib.suppress(OSError), (old / "lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # succeeds only if its process was killed
                shutil.rmtree(old)
        folder = Path(tempfile.mkdtemp(prefix="scratch-", dir=root))
        fcntl.flock(os.open(folder / "lock", os.O_CREAT | os.O_WRONLY, 0o600), fcntl.LOCK_EX)
    finally:
        os.close(guard)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
