"""The case that `accel-ros check` runs."""

import numpy as np

from accel_ros.runtime import Runtime
from accel_ros.stages.cloud import DeviceCloud, Limits, crop_box, transform, voxel_grid
from accel_ros.stages.cloud.deskew import deskewed


def every_filter(runtime: Runtime) -> list[np.ndarray]:
    random = np.random.default_rng(0)
    points = np.zeros(300, [("ring", "u1"), ("x", "f4"), ("y", "f4"), ("z", "f4"), ("rgb", "u4")])
    for name in points.dtype.names or ():
        points[name] = random.uniform(0, 4, len(points))
    cloud, box = DeviceCloud.upload(runtime, points), ((1, 1, 1), (3, 3, 3))
    results = [
        voxel_grid(cloud, 1.0, min_points=2, limits=Limits("ring", 0, 2)),
        crop_box(cloud, *box),
        crop_box(cloud, *box, keep_organized=True),
        transform(cloud, np.eye(4)[[1, 2, 0, 3]]),
    ]
    return [np.nan_to_num(result.positions().download()) for result in results]


def absolute_times(runtime: Runtime) -> np.ndarray:
    random = np.random.default_rng(0)
    points = np.zeros(300, [("x", "f4"), ("y", "f4"), ("z", "f4"), ("ring", "u1"), ("timestamp", "f8")])
    for axis in "xyz":
        points[axis] = random.uniform(1, 4, len(points))
    points["timestamp"] = 1.7e9 + random.uniform(0, 0.1, len(points))
    return deskewed(DeviceCloud.upload(runtime, points), (5, 0, 0, 0, 0, 1)).positions().download()
