"""The cases that `accel-ros check` runs. They are tiny, because a simulator runs them."""

import numpy as np

from accel_ros.geometry import pose
from accel_ros.ndt.scan import Scan
from accel_ros.ndt.search import Search, Stage
from accel_ros.ndt.voxels import COARSE, VoxelMap
from accel_ros.runtime import Runtime

_GUESS = pose.from_xyz_rpy([0.1, -0.1, 0.05, 0, 0, 0.02])[None]
_STAGES = [
    Stage(4, 2, 0.1, COARSE, 7, last_iteration=3),
    Stage(1, 0.5, 0.01, 0, 7, last_iteration=8),
    Stage(1, tolerance=0.1),
]


def cpu_schedule(runtime: Runtime) -> np.ndarray:
    search, scan = _corner(runtime, "cpu")
    return search.refine(scan, _GUESS)[0].transform


def gpu_schedule(runtime: Runtime) -> np.ndarray:
    search, scan = _corner(runtime, "gpu")
    return search.refine(scan, _GUESS)[0].transform


def contacts(runtime: Runtime) -> np.ndarray:
    search, scan = _corner(runtime, "cpu")
    return search.contacts(scan, _GUESS).mean(axis=1)


def _corner(runtime: Runtime, schedule: str) -> tuple[Search, Scan]:
    random = np.random.default_rng(0)
    walls = 0.3 + random.uniform(0, 3, (1500, 3)) * (1 - np.eye(3)[np.arange(1500) % 3])
    scan = Scan.of(runtime, walls[:150], 1.0)
    assert scan is not None
    return Search(runtime, VoxelMap(runtime, walls, 1.0), _STAGES, schedule), scan
