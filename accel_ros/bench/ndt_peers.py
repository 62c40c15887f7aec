"""The CPU libraries that NDT is timed beside. Each prepares its map once, and aligns from the identity."""

import ctypes
from collections.abc import Callable

import numpy as np

from accel_ros.bench import pcl
from accel_ros.errors import AccelError
from accel_ros.runtime.environment import cpu_threads

Align = Callable[[], np.ndarray]


def vgicp(map_points: np.ndarray, scan: np.ndarray, resolution: float) -> Align:
    """The timed part estimates the scan's covariances, which VGICP cannot do without."""
    try:
        import small_gicp
    except ImportError:
        raise AccelError("it needs `pip install small_gicp`") from None
    threads = cpu_threads()
    target = small_gicp.PointCloud(map_points)
    small_gicp.estimate_covariances(target, num_threads=threads)
    voxels = small_gicp.GaussianVoxelMap(resolution)
    voxels.insert(target)

    def align() -> np.ndarray:
        source = small_gicp.PointCloud(scan)
        small_gicp.estimate_covariances(source, num_threads=threads)
        return small_gicp.align(voxels, source, num_threads=threads).T_target_source

    return align


def pcl_ndt(map_points: np.ndarray, scan: np.ndarray, resolution: float) -> Align:
    library = pcl.driver("pcl_ndt.cpp")
    map_points, scan = (np.ascontiguousarray(points, np.float32) for points in (map_points, scan))
    library.set_map(map_points.ctypes, len(map_points), ctypes.c_float(resolution))

    def align() -> np.ndarray:
        found = np.empty((4, 4), np.float32)
        library.align(scan.ctypes, len(scan), found.ctypes)
        return found

    return align
