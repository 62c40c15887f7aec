"""Numbers the points that a filter keeps, so that it can pack them in their order."""

import numpy as np

from accel_ros.runtime import DeviceArray
from accel_ros.stages.cloud.array import DeviceCloud, launch

BLOCK = 64  # cloud.cl's


def pack(cloud: DeviceCloud, kept: DeviceArray, entry: str, *arguments: object) -> DeviceCloud:
    """Runs the kernel that writes a point for each one marked in `kept`. Waits to learn their number."""
    runtime, blocks = cloud.runtime, -(-cloud.size // BLOCK)
    totals = runtime.empty(blocks, np.int32)
    launch(runtime, "rank", blocks, kept, cloud.size, blocks, totals)
    starts = np.zeros(blocks + 1, np.int32)
    np.cumsum(runtime.memory.read(totals), out=starts[1:])
    # With room for every point, so that the pool has one size to serve however many are kept.
    result = DeviceCloud(cloud.empty_like(), cloud.dtype, (int(starts[-1]),), cloud.header)
    cloud.launch(entry, kept, runtime.borrow(starts), *arguments, result.bytes)
    return result
