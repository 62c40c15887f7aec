"""The public path of `interop.split`."""

from accel_ros.runtime.interop.split import Split

__all__ = ["Split"]
