"""The CPU libraries that NDT is timed beside. Each prepares its map once, and aligns from the identity."""

import ctypes
import hashlib
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np

from accel_ros.errors import AccelError
from accel_ros.files import cache_folder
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
    library = ctypes.CDLL(str(_pcl_driver()))
    map_points, scan = (np.ascontiguousarray(points, np.float32) for points in (map_points, scan))
    library.set_map(map_points.ctypes, len(map_points), ctypes.c_float(resolution))

    def align() -> np.ndarray:
        found = np.empty((4, 4), np.float32)
        library.align(scan.ctypes, len(scan), found.ctypes)
        return found

    return align


def _pcl_driver() -> Path:
    """Compiled once. The algorithm itself comes from the system's libpcl_registration."""
    headers = sorted(Path("/usr/include").glob("pcl-*"))
    if not headers or not shutil.which("c++"):
        raise AccelError("it needs `apt install libpcl-dev g++`")
    source = Path(__file__).with_name("pcl_ndt.cpp")
    library = cache_folder() / f"{headers[-1].name}-{hashlib.sha256(source.read_bytes()).hexdigest()[:16]}.so"
    if not library.exists():
        partial = library.with_suffix(".partial")
        parts = ("registration", "filters", "search", "kdtree", "common")
        flags = [
            "-O2",
            "-DNDEBUG",
            "-std=c++17",
            "-shared",
            "-fPIC",
            f"-I{headers[-1]}",
            "-I/usr/include/eigen3",
        ]
        command = ["c++", *flags, str(source), "-o", str(partial), *(f"-lpcl_{part}" for part in parts)]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise AccelError(f"its driver does not compile: {done.stderr[-500:]}")
        partial.replace(library)
    return library
