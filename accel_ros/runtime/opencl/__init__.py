"""Devices through OpenCL. No other part of the runtime imports pyopencl."""

import importlib
import os

from accel_ros.files import cache_folder
from accel_ros.runtime.environment import overridden

os.environ.setdefault("PYOPENCL_NO_CACHE", "1")  # ours is checksummed, and survives a read-only home

# Before 2024.2, pyopencl makes a cache folder regardless, and fails where the home is read-only.
with overridden(XDG_CACHE_HOME=str(cache_folder())):
    importlib.import_module("pyopencl.invoker")
