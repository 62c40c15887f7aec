"""Opens OpenCL contexts. On NVIDIA all runtimes share one, which lasts until it fails.

There, a context takes a third of a second to make. And after one was destroyed, CUDA's copies in the same
process have failed with CUDA_ERROR_CONTEXT_IS_DESTROYED.
"""

import pyopencl as cl

from accel_ros.runtime.device import Device

_shared: dict[cl.Device, cl.Context] = {}


def open(device: Device) -> cl.Context:
    context = _shared.get(device.handle) or cl.Context([device.handle])
    if "ptx" in device.features:
        return _shared.setdefault(device.handle, context)
    return context


def discard(device: Device) -> None:
    """After a failure, the next runtime needs a new context."""
    _shared.pop(device.handle, None)
