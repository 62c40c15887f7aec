import numpy as np
import pytest
from lidar import moved, rigid
from pipelines import disguised
from pypcd4 import PointCloud

from accel_ros.errors import InputError
from accel_ros.stages.cloud import DeviceCloud, Limits, crop_box, transform, voxel_grid
from accel_ros.stages.cloud.functions import downsample

# Packed, so that nothing after `ring` is aligned.
POINT = np.dtype(
    [
        ("ring", "u1"),
        *((name, "f4") for name in ("z", "x", "y", "intensity", "rgb", "normal_x", "normal_y", "normal_z")),
        ("time", "f8"),
        ("label", "i2"),
    ]
)


def positions(points):
    return np.stack([points[axis] for axis in "xyz"], axis=-1)


def usable(points):
    return points[np.isfinite(positions(points)).all(axis=1) & positions(points).any(axis=1)]


def groups(points, leaf):
    found = {}
    cells = np.floor(positions(points) * (1 / np.float32(leaf)))
    for index, cell in enumerate(cells.tolist()):
        found.setdefault(tuple(cell), []).append(index)
    return [points[members] for members in found.values()]


@pytest.fixture(scope="module")
def points():
    random, points = np.random.default_rng(0), np.zeros(5001, POINT)
    for name in POINT.names:
        points[name] = random.uniform(0 if name == "ring" else -3, 3, len(points))
    points["rgb"] = random.integers(0, 1 << 32, len(points), np.uint32).view("f4")
    points["x"][::50], points["y"][1::50] = np.nan, np.inf
    for axis in "xyz":
        points[axis][2::10] = 0
    return points


@pytest.mark.parametrize(("leaf", "min_points"), [(1.0, 1), (0.4, 2), ((0.5, 1, 8), 1)])
def test_a_voxel_has_the_mean_of_floats_and_colours_and_its_first_points_labels(
    runtime, points, leaf, min_points
):
    result = voxel_grid(DeviceCloud.upload(runtime, points), leaf, min_points=min_points).download()[0]
    expected = [group for group in groups(usable(points), leaf) if len(group) >= min_points]
    assert result.dtype == POINT
    for name in ("x", "y", "z", "intensity", "normal_z"):
        assert result[name] == pytest.approx([g[name].astype(float).mean() for g in expected], abs=1e-6)
    for name in ("ring", "time", "label"):
        assert result[name].tolist() == [group[name][0] for group in expected]
    colours = [group["rgb"].copy().view("4u1").mean(axis=0) for group in expected]
    assert np.abs(result["rgb"].copy().view("4u1") - colours).max() <= 0.5


@pytest.mark.parametrize("point", [np.dtype([(name, "f4") for name in "xyzi"]), POINT])
@pytest.mark.parametrize("type", ["cpu", "gpu"])
def test_both_schedules_filter_a_scan_whose_neighbours_lie_together(cpu, point, type):
    random = np.random.default_rng(0)
    scan = np.zeros(9003, point)
    for axis in "xyz":
        scan[axis] = random.normal(0, 0.02, len(scan)).cumsum()
    scan["y"][100:140] = scan["z"][4095::128] = np.nan
    scan["x"][-20:] = np.repeat([-3e30, 5e6, -5e6 - 0.5, 1e7], 5)
    cloud = DeviceCloud.upload(disguised(cpu, type=type), scan)
    expected = [positions(group).mean(axis=0, dtype=float) for group in groups(usable(scan), 0.25)]
    np.testing.assert_allclose(positions(voxel_grid(cloud, 0.25).download()[0]), expected, 1e-6, 1e-6)
    inside = (abs(positions(scan)) <= 1).all(axis=1)
    assert 1000 < inside.sum() < 8000
    assert crop_box(cloud, (-1, -1, -1), (1, 1, 1)).download().tobytes() == scan[inside].tobytes()


def test_a_recorded_scan_gives_pcls_count_and_the_same_bits_each_time(runtime, data):
    cloud = DeviceCloud.upload(runtime, PointCloud.from_path(data / "lidar/251371071.pcd").pc_data)
    results = {voxel_grid(cloud, 0.1).download().tobytes() for _ in range(5)}
    assert [len(result) // 16 for result in results] == [15950 - 1]  # PCL has a voxel for (0, 0, 0)


def test_a_nan_in_a_field_does_not_spoil_the_mean(runtime):
    points = np.array(
        [(1, 1, 1, 2), (1, 1, 1, np.nan), (1, 1, 1, 1e30), (5, 5, 5, np.nan)], [(n, "f4") for n in "xyzi"]
    )
    result = voxel_grid(DeviceCloud.upload(runtime, points), 1.0).download()[0]
    assert result["i"] == pytest.approx([5e29, np.nan], nan_ok=True)


@pytest.mark.parametrize("negative", [False, True])
@pytest.mark.parametrize("field", ["z", "ring", "time", "label"])
def test_limits_apply_to_a_field_of_any_type(runtime, points, field, negative):
    limits = Limits(field, -1.5, 1.5, negative)
    result = voxel_grid(DeviceCloud.upload(runtime, points), 1e-4, limits=limits).download()
    assert result.tobytes() == usable(points[(np.abs(points[field]) <= 1.5) != negative]).tobytes()


def test_downsampling_keeps_millimetres_in_utm(runtime, points):
    near, utm = positions(usable(points)).astype(float), (388096, 3948996, 0)
    assert downsample(runtime, near + utm, 0.5) - utm == pytest.approx(
        downsample(runtime, near, 0.5), abs=1e-5
    )


@pytest.mark.parametrize("negative", [False, True])
def test_cropping_keeps_whole_points_in_order(runtime, points, negative):
    low, high = (-1, -2, points["z"].min()), (2, 1, 0.5)
    result = crop_box(DeviceCloud.upload(runtime, points), low, high, negative=negative).download()
    inside = ((positions(points) >= low) & (positions(points) <= high)).all(axis=1)
    assert result.tobytes() == usable(points[inside != negative]).tobytes()


def test_an_organised_crop_leaves_nan_in_the_gaps(runtime, points):
    grid = usable(points)[:600].reshape(20, 30)
    result = crop_box(
        DeviceCloud.upload(runtime, grid), (-9, -9, 0), (9, 9, 9), keep_organized=True
    ).download()
    expected = np.where(grid["z"][..., None] >= 0, positions(grid), np.nan)
    np.testing.assert_array_equal(positions(result), expected)
    np.testing.assert_array_equal(result["time"], grid["time"])


def test_a_transform_moves_positions_turns_normals_and_leaves_no_return_alone(runtime, points):
    pose = rigid(1, 2, 3, 0.1, 0.2, 0.3)
    result = transform(DeviceCloud.upload(runtime, points), pose).download()[0]
    assert positions(usable(result)) == pytest.approx(moved(positions(usable(points)), pose), abs=1e-5)
    before, after = (np.stack([p[f"normal_{axis}"] for axis in "xyz"]) for p in (points, result))
    assert after == pytest.approx(pose[:3, :3] @ before, abs=1e-5)
    assert result["time"].tolist() == points["time"].tolist()


def test_a_download_fills_the_array_that_it_is_given_or_refuses_it(cpu):
    cloud = DeviceCloud.upload(cpu, np.arange(12, dtype="f4").reshape(4, 3))
    cloud.download(out := np.zeros((2, 2), cloud.dtype))
    assert out["x"].tolist() == [[0, 3], [6, 9]]
    for wrong in (np.zeros((2, 3), cloud.dtype)[:, :2], np.zeros(6, "f8"), np.zeros(3, cloud.dtype)):
        with pytest.raises(InputError, match="contiguous array of 4 "):
            cloud.download(wrong)


@pytest.mark.parametrize("count", [0, 100])
def test_a_cloud_with_nothing_usable_gives_an_empty_one(runtime, count):
    cloud = DeviceCloud.upload(runtime, np.zeros(count, POINT))
    for result in (voxel_grid(cloud, 0.1), crop_box(cloud, (-1, -1, -1), (1, 1, 1))):
        assert transform(result, np.eye(4)).download().shape == (1, 0)


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        (lambda cloud: voxel_grid(cloud, 0), "leaf size"),
        (lambda cloud: voxel_grid(cloud, (1, 1)), "leaf size"),
        (lambda cloud: voxel_grid(cloud, 1, limits=Limits("intesity", 0, 1)), 'did you mean "intensity"'),
        (lambda cloud: crop_box(cloud, (0, 2, 0), (1, 1, 1)), "y runs from 2 to 1"),
        (lambda cloud: transform(cloud, 2 * np.eye(4)), "last row"),
    ],
)
def test_a_bad_setting_is_refused(cpu, points, work, cause):
    with pytest.raises(InputError, match=cause):
        work(DeviceCloud.upload(cpu, points))
