"""The cases that `accel-ros check` runs."""

import numpy as np

from accel_ros.geometry.encoding import Format
from accel_ros.geometry.points import POINTS
from accel_ros.pipeline.language.ports import Cloud
from accel_ros.pipeline.tools.checks import run_recorded
from accel_ros.runtime import Runtime
from accel_ros.stages.cloud import DeviceCloud, Limits, crop, crop_box, transform, voxel, voxel_grid
from accel_ros.stages.cloud.deskew import deskewed
from accel_ros.stages.cloud.functions import apply
from accel_ros.stages.cloud.radius import radius_outliers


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
        apply("pass_through", cloud, field="ring", max=1.0),
        apply("concatenate", cloud, _yard(runtime)),
    ]
    return [np.nan_to_num(result.positions().download()) for result in results]


def filters_on_a_cpu(runtime: Runtime) -> list[np.ndarray]:
    """A simulator takes the GPU's schedule, so this asks for the other."""
    cloud = Cloud(Format((3, 101), POINTS["xyz"]))
    values = np.random.default_rng(0).uniform(0, 4, (cloud.capacity, 4)).astype(np.float32)
    values[:200] = np.sort(values[:200], axis=0)  # so that neighbours share a voxel, and stay together

    def filtered(result: Cloud) -> np.ndarray:
        assert result.opaque is not None
        inputs = {cloud.view(np.float32): values}
        return run_recorded(runtime, result.opaque.record, inputs, result, schedule="cpu")["x"]

    return [
        filtered(crop.crop_box(cloud, min=(1, 1, 1), max=(3, 3, 3))),
        filtered(voxel.voxel_grid(cloud, leaf_size=(1.0,))),
        filtered(radius_outliers(cloud, radius=0.5)),
    ]


def absolute_times(runtime: Runtime) -> np.ndarray:
    random = np.random.default_rng(0)
    points = np.zeros(300, [("x", "f4"), ("y", "f4"), ("z", "f4"), ("ring", "u1"), ("timestamp", "f8")])
    for axis in "xyz":
        points[axis] = random.uniform(1, 4, len(points))
    points["timestamp"] = 1.7e9 + random.uniform(0, 0.1, len(points))
    return deskewed(DeviceCloud.upload(runtime, points), (5, 0, 0, 0, 0, 1)).positions().download()


def neighbours(runtime: Runtime) -> np.ndarray:
    return apply("radius_outliers", _yard(runtime), radius=0.5, min_neighbours=3).positions().download()


def ground(runtime: Runtime) -> np.ndarray:
    return apply("remove_ground", _yard(runtime)).positions().download()


def scan(runtime: Runtime) -> np.ndarray:
    return apply("laser_scan", _yard(runtime), angle_increment=0.5, empty=0.0).download()


def _yard(runtime: Runtime) -> DeviceCloud:
    """Level ground, and some points a metre above it."""
    points = np.random.default_rng(0).uniform(-3, 3, (300, 3))
    points[:, 2] = -1
    points[::10, 2] = 0
    return DeviceCloud.upload(runtime, points)
