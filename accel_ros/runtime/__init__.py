"""One device: its queues, its memory and its loaded kernels."""

from accel_ros.runtime.arguments import LocalMemory
from accel_ros.runtime.array import DeviceArray, DeviceImage
from accel_ros.runtime.image_arguments import Texture
from accel_ros.runtime.kernel import Kernel
from accel_ros.runtime.runtime import Runtime
from accel_ros.runtime.sampling import Sampler

__all__ = ["DeviceArray", "DeviceImage", "Kernel", "LocalMemory", "Runtime", "Sampler", "Texture"]
