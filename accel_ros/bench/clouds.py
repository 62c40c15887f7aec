"""From a depth image to a filtered cloud, beside PCL; and how the cloud stages grow."""

from collections.abc import Callable, Iterator
from ctypes import c_float
from functools import partial
from typing import Any

import numpy as np

from accel_ros.bench import pcl
from accel_ros.bench.measure import Result, Session, Skipped, check
from accel_ros.errors import AccelError
from accel_ros.formats import images
from accel_ros.geometry.camera import Calibration
from accel_ros.pipeline import Pipeline
from accel_ros.runtime import DeviceArray, Runtime
from accel_ros.runtime.cloud import DeviceCloud

FOCAL = 525.0
CAMERA = Calibration(640, 480, (FOCAL, 0, 320, 0, FOCAL, 240, 0, 0, 1))
CROP: dict[str, Any] = {"op": "crop_box", "min": [-2, -1, 0.3], "max": [2, 1.5, 4]}
VOXELS: dict[str, Any] = {"op": "voxel_grid", "leaf_size": 0.03}
OUTLIERS: dict[str, Any] = {"op": "radius_outliers", "radius": 0.06, "min_neighbours": 5}
SCAN = 130_000  # points
_POINTS = [{"name": "points", "type": "cloud"}]


def run(session: Session) -> Iterator[Result | Skipped]:
    try:
        yield from _beside_pcl(session, pcl.driver("pcl_filters.cpp"))
    except AccelError as error:
        yield Skipped("cloud filters beside PCL", str(error))
    yield from _growth(session)


def _beside_pcl(session: Session, peer: Any) -> Iterator[Result]:
    name, depth = _depth(session)
    corners = [np.array(CROP[key], np.float32).ctypes for key in ("min", "max")]
    steps = [
        partial(peer.project, depth.ctypes, 640, 480, c_float(FOCAL)),
        partial(peer.crop, *corners),
        partial(peer.thin, c_float(VOXELS["leaf_size"])),
        partial(peer.remove_outliers, c_float(OUTLIERS["radius"]), OUTLIERS["min_neighbours"]),
    ]

    def theirs() -> None:
        for step in steps:
            step()

    stages = [{"op": "depth_to_cloud"}, CROP, VOXELS, OUTLIERS]
    ours = partial(Pipeline.of(stages).compile(session.runtime, CAMERA), depth)
    workload = f"640x480 depth to a filtered cloud, {name}"
    theirs()
    kept = peer.points_after(3)
    check(workload, np.array(len(ours())), np.array(kept), kept / 200)
    yield session.compare(workload, ours, "PCL", theirs, 5.0, f"{kept} points are left; PCL has one thread")

    points = Pipeline.of(stages[:1]).compile(session.runtime, CAMERA)(depth)[..., :3].reshape(-1, 3)
    cloud = DeviceCloud.upload(session.runtime, points)
    for stage, step in zip(stages[1:], steps[1:], strict=True):
        alone = _on_device(session.runtime, stage, cloud)
        yield session.compare(f"{stage['op']}, {cloud.size} points", alone, "PCL", step, 0.8)
        cloud = alone()


def _growth(session: Session) -> Iterator[Result]:
    runtime = session.runtime
    usual = DeviceCloud.upload(runtime, _street(SCAN))
    large = DeviceCloud.upload(runtime, _street(10 * SCAN))
    crowded = DeviceCloud.upload(runtime, np.random.default_rng(0).uniform(1.01, 1.09, (SCAN, 3)))
    stages: list[dict[str, Any]] = [
        {"op": "voxel_grid", "leaf_size": 0.1},
        {"op": "radius_outliers", "radius": 0.3, "min_neighbours": 3},
        {"op": "remove_ground"},
        {"op": "laser_scan"},
    ]
    for stage in stages:
        once = _on_device(runtime, stage, usual)

        def ten_times(once: Callable[[], object] = once) -> None:
            for _ in range(10):
                once()

        workload = f"{stage['op']}, {10 * SCAN} points"
        yield session.compare(workload, _on_device(runtime, stage, large), "ten usual scans", ten_times)
        workload = f"{stage['op']}, {SCAN} points in one voxel"
        yield session.compare(workload, _on_device(runtime, stage, crowded), "a usual scan", once)


def _on_device(runtime: Runtime, stage: dict[str, Any], cloud: DeviceCloud) -> Callable[[], Any]:
    compiled = Pipeline.of([stage], inputs=_POINTS).compile(runtime)

    def work() -> DeviceArray:
        result = compiled.on_device(cloud)[stage["op"]]
        result.wait()
        return result

    return work


def _depth(session: Session) -> tuple[str, np.ndarray]:
    """PCL's Kinect frame where the data's folder has it, else a room with such noise and holes."""
    for path in session.data.rglob("kinect_depth.tiff") if session.data else ():
        return "a Kinect frame", images.read(path, "16UC1").pixels
    random = np.random.default_rng(0)
    down, right = (np.mgrid[-240:240, -320:320] + 0.5) / FOCAL
    metres = np.minimum.reduce([np.full(down.shape, 3.5), 1.6 / abs(right), 1.1 / abs(down)])
    metres[200:400, 250:420] = 1.5
    metres += random.normal(0, 0.001, metres.shape) * metres**2
    metres[random.random(metres.shape) < 0.02] = 0
    return "a generated room", (metres * 1000).astype(np.uint16)


def _street(count: int) -> np.ndarray:
    """A lidar's rings on level ground inside a wavy wall, in the order that it sweeps them."""
    around, up = np.meshgrid(np.linspace(0, 2 * np.pi, count // 64), np.radians(np.linspace(-24, 2, 64)))
    reach = np.minimum(25 + 10 * np.sin(5 * around), 1.7 / np.tan(np.maximum(-up, 1e-3)))
    reach += np.random.default_rng(0).normal(0, 0.02, reach.shape)
    directions = np.stack([np.cos(around), np.sin(around), np.tan(up)], axis=-1)
    return (directions * reach[..., None]).reshape(-1, 3).astype(np.float32)
