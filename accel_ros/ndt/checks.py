"""The cases that `accel-ros check` runs. They are tiny, because a simulator runs them."""

import numpy as np

from accel_ros.geometry import pose
from accel_ros.ndt import NdtMatcher
from accel_ros.runtime import Runtime


def cpu_schedule(runtime: Runtime) -> np.ndarray:
    return _corner(runtime, "cpu")


def gpu_schedule(runtime: Runtime) -> np.ndarray:
    return _corner(runtime, "gpu")


def _corner(runtime: Runtime, schedule: str) -> np.ndarray:
    random = np.random.default_rng(0)
    walls = 0.3 + random.uniform(0, 3, (1500, 3)) * (1 - np.eye(3)[np.arange(1500) % 3])
    matcher = NdtMatcher(runtime, walls, max_iterations=8, schedule=schedule)
    return matcher.align(walls[:150], pose.from_xyz_rpy([0.1, -0.1, 0.05, 0, 0, 0.02])).transform
