"""The stages for depth images, against NumPy, SciPy and OpenCV."""

import cv2
import numpy as np
import pytest
from pipelines import disguised, interpreted, run
from scipy import ndimage
from scipy.spatial.transform import Rotation

from accel_ros import Pipeline
from accel_ros.errors import InputError
from accel_ros.geometry.camera import Calibration

DEPTH_CAMERA = Calibration(64, 48, (60, 0, 31.3, 0, 61, 23.6, 0, 0, 1))
COLOUR_CAMERA = Calibration(150, 110, (140, 0, 74.2, 0, 141, 55.9, 0, 0, 1))
INLINE_CAMERA = {"width": 150, "height": 110, "projection": list(COLOUR_CAMERA.p)}


def room():
    """Millimetres: a sloping wall, a box before it, and a hole."""
    y, x = np.indices((48, 64))
    depth = 2000 + 7 * x + 3 * y
    depth[15:30, 20:35] = 600
    depth[40:, :9] = 0
    return depth.astype(np.uint16)


def transform(translation, rotation):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xyz", rotation).as_matrix()
    matrix[:3, 3] = translation
    return matrix


def registered(runtime, depth, **options):
    return run(runtime, {"op": "register", "camera": INLINE_CAMERA, **options}, depth, camera=DEPTH_CAMERA)


def test_every_depth_in_millimetres_comes_back_from_metres(runtime):
    millimetres = np.arange(65536, dtype=np.uint16).reshape(256, 256)
    metres = run(runtime, {"op": "convert_metric"}, millimetres)
    np.testing.assert_allclose(metres, np.where(millimetres, millimetres / 1000, np.nan), rtol=2e-7)
    np.testing.assert_array_equal(run(runtime, {"op": "convert_metric"}, metres), millimetres)


def test_what_millimetres_cannot_hold_becomes_zero(runtime):
    metres = np.array([[np.nan, np.inf, -np.inf, -1, 0, 65.536, 1e30, 65.535, 0.0016]], np.float32)
    assert run(runtime, {"op": "convert_metric"}, metres).tolist() == [[0] * 7 + [65535, 2]]


def test_depth_that_is_already_in_the_wanted_unit_stays(cpu):
    np.testing.assert_array_equal(interpreted(cpu, {"op": "convert_metric", "to": "16UC1"}, room()), room())


def test_only_a_positive_disparity_within_the_search_has_a_depth(runtime):
    disparities = np.array([[-3, -1, 0, 1.9, np.nan, np.inf, 2, 12]], np.float32)
    stage = {"op": "disparity_to_depth", "baseline": 0.1, "min_disparity": 2}
    depth = run(runtime, stage, disparities, camera=Calibration(8, 1, DEPTH_CAMERA.k))
    np.testing.assert_allclose(depth, [[np.nan] * 6 + [3, 0.5]], rtol=1e-6)


@pytest.mark.parametrize(
    ("prefer", "unit"), [("farthest", "uint16"), ("nearest", "uint16"), ("nearest", "float32")]
)
def test_holes_take_a_depth_from_around_them(runtime, prefer, unit):
    depth = np.where(np.random.default_rng(0).random((48, 64)) < 0.3, 0, room()).astype(float)
    if prefer == "farthest":
        around = ndimage.maximum_filter(depth, (3, 5))
    else:
        around = np.nan_to_num(ndimage.minimum_filter(np.where(depth, depth, np.inf), (3, 5)), posinf=0)
    expected = np.where(depth, depth, around)
    if unit == "float32":
        depth, expected = (np.where(image, image / 1000, np.nan) for image in (depth, expected))
    filled = run(runtime, {"op": "fill_holes", "size": [5, 3], "prefer": prefer}, depth.astype(unit))
    np.testing.assert_array_equal(filled, expected.astype(unit))


@pytest.mark.parametrize(
    ("translation", "rotation"),
    [([0.1, 0.02, 0], [0.02, -0.03, 1.2]), ([0, 0, -1], [0, 0, 0]), ([0, 0, 0], [0, 3.1, 0])],
)
def test_registration_keeps_the_nearest_point_in_front_of_the_camera(runtime, translation, rotation):
    y, x = np.nonzero(room())
    points = (
        np.linalg.solve(np.reshape(DEPTH_CAMERA.k, (3, 3)), [x, y, np.ones(len(x))]) * room()[y, x] / 1000
    )
    points = Rotation.from_euler("xyz", rotation).apply(points.T) + translation
    points = points[points[:, 2] > 0]
    expected = np.full((110, 150), np.nan)
    for point in points:
        u, v = np.rint(np.reshape(COLOUR_CAMERA.k, (3, 3)) @ point / point[2])[:2].astype(int)
        if 0 <= u < 150 and 0 <= v < 110:
            expected[v, u] = np.fmin(expected[v, u], point[2])

    pose = {"translation": translation, "rotation": rotation}
    millimetres = registered(runtime, room(), **pose)
    metres = registered(runtime, (room() / 1000).astype(np.float32), **pose)
    # A point that lands within rounding of a pixel's edge may go to either side.
    assert np.sum(abs(millimetres - np.nan_to_num(expected) * 1000) > 0.51) <= 8
    assert np.sum(~np.isclose(metres, expected, rtol=1e-5, equal_nan=True)) <= 8


@pytest.mark.parametrize("angle", [0, np.pi / 4, np.pi / 2, np.pi])
def test_filling_leaves_no_holes_at_any_angle(runtime, angle):
    wall = np.full((48, 64), 1500, np.uint16)
    sparse = registered(runtime, wall, rotation=[0, 0, angle])
    filled = registered(runtime, wall, rotation=[0, 0, angle], fill_upsampling_holes=True)
    hull = cv2.fillConvexPoly(np.zeros(sparse.shape, np.uint8), cv2.convexHull(cv2.findNonZero(sparse)), 1)
    assert np.mean(sparse[hull > 0] > 0) < 0.25
    assert (filled[hull > 0] == 1500).all()
    assert not filled[cv2.dilate(hull, np.ones((11, 11))) == 0].any()


@pytest.mark.parametrize("fills", [False, True])
def test_both_schedules_register_alike(cpu, fills):
    options = {"matrix": transform([0.2, 0, -0.59], [0.1, 0, 0.5]).tolist(), "fill_upsampling_holes": fills}
    stage = {"op": "register", "camera": INLINE_CAMERA, **options}
    as_gpu = interpreted(disguised(cpu, type="gpu"), stage, room(), camera=DEPTH_CAMERA)
    np.testing.assert_array_equal(as_gpu, registered(cpu, room(), **options))
    assert as_gpu.any()


def test_registered_depth_takes_its_colours_from_the_second_input(cpu):
    stages = [
        {"op": "register", "from": ["depth", "colour"], "translation": [0.05, 0, 0]},
        {"op": "depth_to_cloud", "from": ["register", "colour"]},
    ]
    compiled = Pipeline.of(stages, inputs=["depth", "colour"]).compile(
        cpu, {"depth": DEPTH_CAMERA, "colour": COLOUR_CAMERA}
    )
    cloud = compiled(room(), np.full((110, 150, 3), 7, np.uint8), encoding=["16UC1", "rgb8"])
    assert cloud.shape == (110, 150, 4)
    box = cloud[cloud[..., 2] < 1]
    np.testing.assert_allclose(
        box[:, :3].mean(axis=0), [(27 - 31.3) / 100 + 0.05, (22 - 23.6) * 0.6 / 61, 0.6], atol=0.002
    )


@pytest.mark.parametrize(
    ("model", "d"), [("plumb_bob", (-0.1, 0.02, 0.001, 0, 0)), ("equidistant", (0.1, 0, 0, 0))]
)
def test_ranges_become_points_on_their_pixels_rays(cpu, model, d):
    camera = Calibration(64, 48, DEPTH_CAMERA.k, d, model=model)
    points = interpreted(cpu, {"op": "range_to_cloud"}, room(), camera=camera)[..., :3]
    assert np.isnan(points[room() == 0]).all()
    points = points[room() > 0].astype(float)
    np.testing.assert_allclose(np.linalg.norm(points, axis=1), room()[room() > 0] / 1000, rtol=1e-6)
    lens = cv2.fisheye if model == "equidistant" else cv2
    pixels, _ = lens.projectPoints(
        points[None], np.zeros(3), np.zeros(3), np.reshape(camera.k, (3, 3)), np.array(d, float)
    )
    np.testing.assert_allclose(pixels.reshape(-1, 2), np.argwhere(room())[:, ::-1], atol=0.01)


@pytest.mark.parametrize(
    ("stage", "words"),
    [
        ({"op": "register", "camera": INLINE_CAMERA}, "give the depth camera's pose"),
        ({"op": "register", "translation": [0, 0, 0]}, "second input, or its calibration"),
        ({"op": "disparity_to_depth"}, "right camera's calibration .* or a `baseline`"),
        ({"op": "disparity_to_depth", "baseline": -0.1}, "must be positive"),
    ],
)
def test_missing_geometry_is_never_guessed(cpu, stage, words):
    with pytest.raises(InputError, match=words):
        run(cpu, stage, np.ones((48, 64), np.float32), camera=DEPTH_CAMERA)


@pytest.mark.parametrize(
    "op", ["convert_metric", "fill_holes", "depth_to_cloud", "range_to_cloud", "depth_to_scan"]
)
def test_disparity_is_never_taken_for_depth(cpu, op):
    pipeline = Pipeline.of(
        [{"op": "disparity", "from": ["left", "right"]}, {"op": op}], inputs=["left", "right"]
    )
    grey = np.zeros((48, 64), np.uint8)
    with pytest.raises(InputError, match="takes depth, not disparity"):
        pipeline.compile(cpu, DEPTH_CAMERA)(grey, grey)


@pytest.mark.parametrize(
    ("model", "words"), [("fisheye", 'unknown distortion model "fisheye"'), ("equidistant", "D has 5")]
)
def test_ranges_are_refused_with_a_lens_that_rectify_would_refuse(cpu, model, words):
    camera = Calibration(64, 48, DEPTH_CAMERA.k, (0.1, 0, 0, 0, 0.01), model=model)
    with pytest.raises(InputError, match=words):
        run(cpu, {"op": "range_to_cloud"}, room(), camera=camera)
