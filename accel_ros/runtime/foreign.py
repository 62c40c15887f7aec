"""The public path of `interop.foreign`."""

from accel_ros.runtime.interop.foreign import Semaphore, import_memory

__all__ = ["Semaphore", "import_memory"]
