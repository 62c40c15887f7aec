"""Describes the GPUs that the CUDA driver lists."""

import ctypes
import hashlib
import uuid
from ctypes import byref, c_size_t

from accel_ros.runtime.cuda import library
from accel_ros.runtime.device import Device

_ATTRIBUTES = {
    "max_threads": 1, "shared_memory": 8, "multiprocessors": 16, "integrated": 18,
    "pci_bus": 33, "pci_device": 34, "pci_domain": 50, "major": 75, "minor": 76,
}  # fmt: skip
_FEATURES = ("external_memory_opaque_fd", "external_semaphore_opaque_fd", "fp64", "ptx")


def devices() -> list[Device]:
    if not library.start():
        return []
    count = library.number("cuDeviceGetCount")
    return [_describe(library.number("cuDeviceGet", ordinal)) for ordinal in range(count)]


def _describe(handle: int) -> Device:
    found = {key: library.number("cuDeviceGetAttribute", code, handle) for key, code in _ATTRIBUTES.items()}
    name = ctypes.create_string_buffer(256)
    library.call("cuDeviceGetName", name, len(name), handle)
    identifier = ctypes.create_string_buffer(16)
    library.call("cuDeviceGetUuid", identifier, handle)
    memory = c_size_t()
    library.call("cuDeviceTotalMem_v2", byref(memory), handle)
    architecture = f"sm_{found['major']}{found['minor']}"
    identity = "\n".join(["CUDA", name.value.decode(), architecture, library.version()])
    return Device(
        name=name.value.decode(),
        type="gpu",
        platform="CUDA",
        vendor="NVIDIA Corporation",
        driver=library.version(),
        uuid=str(uuid.UUID(bytes=identifier.raw)),
        pci="{pci_domain:04x}:{pci_bus:02x}:{pci_device:02x}.0".format(**found),
        architecture=architecture,
        features=_FEATURES,
        simulated=False,
        unfit=None,
        compute_units=found["multiprocessors"],
        memory=memory.value,
        max_allocation=memory.value,
        local_memory=found["shared_memory"],
        max_work_group_size=found["max_threads"],
        shares_host_memory=bool(found["integrated"]),
        fingerprint=hashlib.sha256(identity.encode()).hexdigest()[:16],
        api="cuda",
        handle=handle,
    )
