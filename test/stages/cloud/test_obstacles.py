"""The stages between a cloud and a scan, held to SciPy, to plain NumPy, and to scenes of known labels."""

import math

import numpy as np
import pytest
from pipelines import generic
from scipy.spatial import cKDTree

from accel_ros import Pipeline
from accel_ros.errors import InputError
from accel_ros.geometry.camera import Calibration

POINT = np.dtype([("ring", "u1"), ("x", "f4"), ("y", "f4"), ("z", "f4"), ("index", "i4")])


def cloud_of(positions):
    points = np.zeros(len(positions), POINT)
    points["x"], points["y"], points["z"] = np.transpose(positions)
    points["index"] = np.arange(len(points))
    return points


def run(runtime, stage, *clouds):
    inputs = [{"name": f"cloud{number}", "type": "cloud"} for number in range(len(clouds))]
    stages = [stage | {"from": [each["name"] for each in inputs]}]
    return Pipeline.of(stages, inputs=inputs).compile(runtime)(*clouds)


@pytest.mark.parametrize(("radius", "neighbours", "offset"), [(0.2, 3, 0), (0.5, 30, 0), (0.2, 1, 5000)])
def test_a_point_stays_if_it_has_enough_neighbours(runtime, radius, neighbours, offset):
    positions = (np.random.default_rng(0).normal(0, 1, (4000, 3)) + offset).astype("f4")
    counts = cKDTree(positions).query_ball_point(positions, radius, return_length=True) - 1
    positions = np.vstack([positions, [[np.nan, 0, 0]], np.zeros((50, 3))])
    stage = {"op": "radius_outliers", "radius": radius, "min_neighbours": neighbours}
    expected = np.flatnonzero(counts >= neighbours)
    assert 500 < len(expected) < 3500 and (counts == neighbours).any()
    assert run(runtime, stage, cloud_of(positions))["index"].tolist() == expected.tolist()


def test_a_voxel_takes_runs_of_points_and_any_number_of_them(runtime):
    line = np.linspace((100, -50, 1), (101, -49, 1.5), 20_000).astype("f4")
    result = run(runtime, {"op": "voxel_grid", "leaf_size": 0.03}, cloud_of(line))
    _, first, voxel = np.unique(np.floor(line * (1 / np.float32(0.03))), True, True, axis=0)
    assert result["index"].tolist() == sorted(first)
    means = np.bincount(voxel.ravel(), line[:, 0]) / np.bincount(voxel.ravel())
    assert result["x"] == pytest.approx(means[np.argsort(first)], abs=1e-5)
    (one,) = run(runtime, {"op": "voxel_grid", "leaf_size": 1000}, cloud_of(line))
    assert (one["x"], one["y"], one["z"]) == pytest.approx(line.mean(axis=0, dtype=float), abs=1e-5)


@pytest.mark.parametrize("negative", [False, True])
def test_pass_through_keeps_a_range_of_any_field(cpu, negative):
    points = cloud_of(np.ones((100, 3)))
    stage = {"op": "pass_through", "field": "index", "min": 10, "max": 20, "negative": negative}
    expected = [index for index in range(100) if (10 <= index <= 20) != negative]
    assert run(cpu, stage, points)["index"].tolist() == expected


def test_a_range_that_cannot_be_applied_is_reported(cpu, caplog):
    points = np.ones(3, [("x", "f4"), ("y", "f4"), ("z", "f4"), ("timestamp", "f8")])
    run(cpu, {"op": "pass_through", "field": "timestamp", "min": 1.7e9}, points)
    assert "coarse at 1.7e+09" in caplog.text
    with pytest.raises(InputError, match="need a `field`"):
        run(cpu, {"op": "voxel_grid", "leaf_size": 1, "field_max": 1}, points)


def test_plain_numbers_must_be_three_to_a_point(cpu):
    with pytest.raises(InputError, match=r"N x 3, .* not \(9, 4\)"):
        run(cpu, {"op": "laser_scan"}, np.ones((9, 4)))


def test_concatenating_keeps_every_field_of_every_cloud(runtime):
    first = cloud_of(np.random.default_rng(0).uniform(1, 2, (70, 3)))
    second = np.ones((3, 5), [("intensity", "f4"), ("z", "f4"), ("y", "f4"), ("x", "f4")])
    assert run(runtime, {"op": "concatenate"}, first, first[:0], first[:9]).tobytes() == (
        first.tobytes() + first[:9].tobytes()
    )
    joined = run(runtime, {"op": "concatenate"}, first, second)
    assert joined["x"].tolist() == [*first["x"], *[1] * 15]
    assert joined["index"].tolist() == [*range(70), *[0] * 15]
    assert joined["intensity"].tolist() == [0] * 70 + [1] * 15
    with pytest.raises(InputError, match='"index" is int32 in one cloud, and float32 in another'):
        run(
            runtime,
            {"op": "concatenate"},
            first,
            np.ones(2, [(name, "f4") for name in ("x", "y", "z", "index")]),
        )


@pytest.mark.parametrize(
    ("first", "last", "bins"), [(-math.pi, math.pi, 360), (0, 2 * math.pi, 360), (-1, 0.5, 86)]
)
def test_a_scan_has_the_nearest_point_of_each_bin(runtime, first, last, bins):
    positions = np.random.default_rng(0).uniform(-9, 9, (900, 3)).astype("f4")
    positions[0] = (-0.7, 0, 0)  # exactly behind
    limits = {"min_height": -2, "max_height": 3, "range_min": 0.5, "range_max": 8}
    stage = {"op": "laser_scan", "angle_min": first, "angle_max": last, **limits}
    expected = np.full(bins, np.inf)
    for x, y, z in positions.astype(float):
        angle = math.atan2(y, x) - first
        angle += 2 * math.pi * (angle < 0)
        if -2 <= z <= 3 and 0.5 <= math.hypot(x, y) <= 8 and angle <= last - first:
            index = min(int(math.degrees(angle) + 1e-9), bins - 1)
            expected[index] = min(expected[index], math.hypot(x, y))
    assert np.isinf(expected).any()
    np.testing.assert_allclose(run(runtime, stage, cloud_of(positions)), expected, rtol=1e-6)


def test_a_depth_image_gives_a_scan_from_right_to_left(runtime):
    camera = Calibration(40, 30, (400, 0, 19.5, 0, 400, 10, 0, 0, 1))
    depth = np.full((30, 40), 3.0, np.float32)
    depth[9, 39], depth[12, 30], depth[8:12, 0], depth[8:12, 1] = 1.0, 1.0, np.nan, np.inf
    compiled = Pipeline.of([{"op": "depth_to_scan", "scan_height": 4}]).compile(runtime, camera)
    ranges = compiled(depth)
    assert ranges[0] == pytest.approx(math.hypot(1, 19.5 / 400)) and np.nanmin(ranges[1:]) >= 3
    assert np.isnan(ranges[39]) and ranges[38] == np.inf
    millimetres = np.nan_to_num(depth * 1000, posinf=0).astype(np.uint16)
    np.testing.assert_allclose(compiled(millimetres)[:38], ranges[:38], rtol=1e-6)
    converted = Pipeline.of([{"op": "convert", "to": "32FC1"}, {"op": "depth_to_scan", "scan_height": 4}])
    with generic():
        still_millimetres = converted.compile(runtime, camera)(millimetres)
    np.testing.assert_allclose(still_millimetres[:38], ranges[:38], rtol=1e-6)


def test_a_disparity_is_not_taken_for_depth(cpu):
    stages = [{"op": "disparity", "from": ["left", "right"]}, {"op": "depth_to_scan"}]
    camera = Calibration(40, 30, (400, 0, 19.5, 0, 400, 10, 0, 0, 1))
    with pytest.raises(InputError, match="disparity_to_depth"):
        Pipeline.of(stages, inputs=["left", "right"]).compile(cpu, camera)(*np.zeros((2, 30, 40), np.uint8))


def sweep(ground, boxes=(), height=1.5, ceiling=None, rings=32):
    """A lidar's returns, by marching each ray, and the height of each above the ground."""
    up, around = np.meshgrid(np.radians(np.linspace(-25, 15, rings)), np.linspace(0, 2 * np.pi, 400, False))
    rays = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], -1).reshape(-1, 3)

    def solid(ranges, rays):
        x, y, z = (rays * ranges[:, None] + (0, 0, height)).T
        hit = (z <= ground(x, y)) | (z >= (ceiling or np.inf))
        for middle_x, middle_y, half, top in boxes:
            hit |= (abs(x - middle_x) < half) & (abs(y - middle_y) < half) & (z < ground(x, y) + top)
        return hit

    ranges = np.full(len(rays), np.inf)
    for distance in np.arange(30, 0.5, -0.2):
        ranges[solid(np.full(len(rays), distance), rays)] = distance
    rays, ranges = rays[ranges < 30], ranges[ranges < 30]
    for step in (0.1, 0.05, 0.025, 0.0125):
        ranges -= step * solid(ranges - step, rays)
    points = rays * (ranges + np.random.default_rng(0).normal(0, 0.01, len(rays)))[:, None]
    x, y, z = points.T
    # The wall of a kerb or a ditch is ground, on whichever side of it the noise puts a point.
    return points, z + height - np.maximum(ground(x, y - 0.05), ground(x, y + 0.05))


BOXES = [(6, 1, 0.5, 0.6), (-8, 3, 1.0, 1.5), (3, -9, 0.3, 1.8), (14, -6, 1.0, 1.0), (-4, -4, 0.4, 0.45)]
GROUNDS = {
    "level": lambda x, y: 0 * x,
    "slope": lambda x, y: 0.12 * x + 0.04 * y,
    "ramp": lambda x, y: 0.15 * np.clip(x - 7, 0, 10) - 0.1 * np.clip(-x - 6, 0, 10),
    "kerbs": lambda x, y: 0.15 * (abs(y) > 4),
    "hills": lambda x, y: 0.5 * np.sin(x / 6) * np.cos(y / 9),
    "ditch": lambda x, y: -0.7 * (abs(y - 6) < 0.8),
}


def assert_separates(runtime, points, above, **options):
    kept = np.zeros(len(points), bool)
    kept[run(runtime, {"op": "remove_ground", **options}, cloud_of(points))["index"]] = True
    assert (above > 0.3).sum() > 100
    assert kept[above < 0.03].mean() < 0.01 and kept[above > 0.3].mean() > 0.98


@pytest.mark.parametrize("name", GROUNDS)
def test_the_ground_goes_and_obstacles_stay(runtime, name):
    assert_separates(runtime, *sweep(GROUNDS[name], BOXES))


def test_the_ground_is_found_from_the_base_under_a_ceiling_and_among_reflections(runtime):
    points, above = sweep(GROUNDS["level"], BOXES, height=0.5, ceiling=2.2, rings=16)
    mirrored = points[(above > 0.3) & (above < 2)][::2] * (1, 1, -1) - (0, 0, 1)
    points, above = np.vstack([points, mirrored]), np.r_[above, np.zeros(len(mirrored))]
    assert_separates(runtime, points, above)
    assert_separates(runtime, points + np.array([0, 0, 0.5]), above, ground_height=0)


def test_a_ceiling_alone_is_not_ground(cpu):
    points, above = sweep(GROUNDS["level"], ceiling=2.5)
    assert len(run(cpu, {"op": "remove_ground"}, cloud_of(points[above > 1]))) == (above > 1).sum()


@pytest.mark.parametrize("options", [{}, {"ground_height": 0, "max_step": 0.05, "thickness": 0.05}])
def test_a_low_bed_that_fills_the_view_is_not_ground(cpu, options):
    x, y = np.meshgrid(np.arange(0.45, 2.5, 0.02), np.arange(-1, 1, 0.02))
    bed = np.stack([x, y, np.full_like(x, 0.28)], -1)[abs(y) < 0.6 * x]
    assert len(run(cpu, {"op": "remove_ground", **options}, cloud_of(bed))) == len(bed)


def test_the_road_of_a_recorded_scan_goes(runtime, data):
    points = np.fromfile(data / "lidar/kitti_07/0.bin", np.float32).reshape(-1, 3)
    kept = np.zeros(len(points), bool)
    kept[run(runtime, {"op": "remove_ground"}, cloud_of(points))["index"]] = True
    near = np.hypot(points[:, 0], points[:, 1]) < 12
    # KITTI's lidar is 1.73 m above the road.
    assert kept[near & (points[:, 2] < -1.7)].mean() < 0.05 and kept[near & (points[:, 2] > -1)].mean() > 0.99
