"""Clouds as a pipeline's inputs and results."""

import numpy as np
import pytest
from lidar import moved, rigid

from accel_ros import Pipeline
from accel_ros.errors import InputError
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format
from accel_ros.stages.cloud import DeviceCloud, crop_box, transform

POINTS = [{"name": "points", "type": "cloud"}]
BOX = {"op": "crop_box", "min": [-1, -1, 0], "max": [1, 2, 3]}


def xyz(points):
    return np.stack([points[axis] for axis in "xyz"], axis=-1)


def in_box(points):
    return points[((points >= BOX["min"]) & (points <= BOX["max"])).all(axis=1)]


def voxel_means(points, leaf):
    _, first, voxel = np.unique(np.floor(points / leaf), axis=0, return_index=True, return_inverse=True)
    return np.array([points[voxel.ravel() == number].mean(axis=0) for number in np.argsort(first)])


def test_depth_goes_to_a_filtered_cloud_with_no_wait_between(runtime, monkeypatch):
    depth = np.random.default_rng(0).integers(0, 4000, (48, 64), np.uint16)
    camera = Calibration(64, 48, (50, 0, 31.5, 0, 50, 23.5, 0, 0, 1))
    stages = [{"op": "depth_to_cloud"}, BOX, {"op": "voxel_grid", "leaf_size": 0.5}]
    compiled = Pipeline.of(stages).compile(runtime, camera)
    v, u = np.mgrid[:48, :64]
    points = np.stack([(u - 31.5) / 50, (v - 23.5) / 50, np.ones(u.shape)], -1) * depth[..., None]
    expected = voxel_means(in_box((points[depth > 0] * np.float32(0.001)).astype("f4")), 0.5)
    assert xyz(compiled(depth)) == pytest.approx(expected, abs=0.02)

    image = runtime.upload(depth).as_image()
    with monkeypatch.context() as patch:
        patch.setattr(runtime.queues, "wait", lambda event: pytest.fail("the host waited"))
        cloud = compiled.on_device(image)["voxel_grid"]
    assert cloud.shape == (1, len(expected))


def test_scans_of_different_lengths_share_a_plan(runtime):
    pose = rigid(0.1, 0.2, 0.3, 0.1, -0.2, 0.3)
    move = {"op": "transform", "translation": [0.1, 0.2, 0.3], "rotation": [0.1, -0.2, 0.3], "frame": "base"}
    compiled = Pipeline.of([move, BOX], inputs=POINTS).compile(runtime)
    plans = []
    for count in (4000, 2049, 3333):
        points = np.random.default_rng(count).uniform(-2, 2, (count, 3))
        assert xyz(compiled(points)) == pytest.approx(in_box(moved(points, pose)), abs=1e-5)
        plans.append(compiled.current_plan(DeviceCloud.upload(runtime, points)))
    assert plans[0] is plans[1] is plans[2] and plans[0].outputs["crop_box"].frame == "base"


def test_a_pose_may_come_with_each_scan(cpu):
    inputs = [*POINTS, {"name": "pose", "type": "tensor"}]
    compiled = Pipeline.of([{"op": "transform", "from": ["points", "pose"]}], inputs=inputs).compile(cpu)
    points = np.random.default_rng(0).uniform(1, 2, (50, 3))
    for pose in (rigid(1, 2, 3, 0, 0, 1), rigid(0, 0, 1, 1, 0, 0)):
        assert xyz(compiled(points, pose)) == pytest.approx(moved(points, pose), abs=1e-5)


@pytest.mark.parametrize(
    ("stages", "inputs", "message"),
    [
        ([BOX], None, 'takes a cloud, but "image" is an image; put `{op: depth_to_cloud}` first'),
        ([{"op": "box"}], POINTS, 'takes an image, but "points" is a cloud'),
        ([{"op": "transform"}], POINTS, "give one of"),
        ([BOX], [{"name": "points", "type": "clod"}], 'did you mean "cloud"'),
    ],
)
def test_a_stage_of_the_wrong_type_is_named(cpu, stages, inputs, message):
    format = Format((1, 8), np.dtype([(a, "f4") for a in "xyz"])) if inputs else Format.image(8, 8, "16UC1")
    with pytest.raises(InputError) as error:
        Pipeline.of(stages, inputs=inputs).compile(cpu).plan(format)
    assert message in str(error.value)


def test_a_cloud_whose_count_is_known_takes_no_more_room_than_it_needs(cpu):
    cloud = DeviceCloud.upload(cpu, np.random.default_rng(0).uniform(1, 100, (300_000, 3)))
    assert 300_000 <= cloud.format.shape[1] < 340_000
    near = crop_box(cloud, (0, 0, 0), (5, 5, 5))
    assert 0 < near.size < 100 and transform(near, np.eye(4)).block.nbytes < 20_000


def test_points_that_are_no_device_cloud_are_refused(cpu):
    points = cpu.upload(np.ones((2, 5), [(axis, "f8") for axis in "xyz"]))
    with pytest.raises(InputError, match=r"DeviceCloud\.upload"):
        Pipeline.of([BOX], inputs=POINTS).compile(cpu).on_device(points)
