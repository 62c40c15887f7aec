from dataclasses import replace

import cv2
import numpy as np
import pytest

from accel_ros.errors import InputError
from accel_ros.geometry.camera import Calibration

K = np.array([[210.0, 0, 161.5], [0, 205, 118], [0, 0, 1]])
R = cv2.Rodrigues(np.array([0.02, -0.03, 0.01]))[0]
P = np.array([[190.0, 0, 155, -20], [0, 192, 121, 0], [0, 0, 1, 0]])
D = (-0.26, 0.08, 0.002, -0.001, 0.01, 0.05, 0.02, 0.003, 0.001, -0.002, 0.003, 0.001, 0.02, -0.03)
LENSES = [("plumb_bob", 4), ("plumb_bob", 5), ("equidistant", 4)]
LENSES += [("rational_polynomial", count) for count in (8, 12, 14)]
CAMERA = Calibration(320, 240, K, D[:5], R, P)


def opencv_map(camera, k=K, p=P, size=(320, 240)):
    module = cv2.fisheye if camera.model == "equidistant" else cv2
    return np.array(module.initUndistortRectifyMap(k, np.array(camera.d), R, p, size, cv2.CV_32FC1))


@pytest.fixture(params=LENSES, ids=str)
def camera(request):
    model, count = request.param
    return replace(CAMERA, model=model, d=D[:count])


def test_the_map_is_opencvs(camera):
    np.testing.assert_allclose(camera.rectify_map(), opencv_map(camera), atol=1e-4)


def test_in_float64_it_rounds_to_opencvs_fixed_point_map(camera):
    module = cv2.fisheye if camera.model == "equidistant" else cv2
    whole, part = module.initUndistortRectifyMap(K, np.array(camera.d), R, P, (320, 240), cv2.CV_16SC2)
    expected = whole[..., 0] * 32 + (part & 31), whole[..., 1] * 32 + (part >> 5)
    np.testing.assert_array_equal(np.rint(32 * np.array(camera.rectify_map(np.float64))), expected)


def test_binning_and_a_region_cut_the_binned_map_as_image_geometry_does(camera):
    fitted = replace(camera, binning=(2, 4), roi=(40, 16, 201, 122)).fitted(100, 30)
    scale = np.diag([1 / 2, 1 / 4, 1])
    whole = opencv_map(camera, scale @ K, scale @ P, (160, 60))
    np.testing.assert_allclose(fitted.rectify_map(), whole[:, 4:34, 20:120] - [[[20]], [[4]]], atol=1e-4)
    assert (fitted.fx, fitted.fy, fitted.cx, fitted.cy, fitted.p[3]) == (95, 48, 57.5, 26.25, -10)
    assert fitted.fitted(100, 30) == fitted


@pytest.mark.parametrize(("horizontal", "vertical"), [(True, False), (False, True), (True, True)])
def test_flipping_then_rectifying_is_rectifying_then_flipping(camera, horizontal, vertical):
    x, y = opencv_map(camera)[:, :: -1 if vertical else 1, :: -1 if horizontal else 1]
    flipped = camera.flipped(horizontal, vertical)
    expected = (319 - x if horizontal else x, 239 - y if vertical else y)
    np.testing.assert_allclose(flipped.rectify_map(), expected, atol=1e-4)
    assert (flipped.fx, flipped.fy) == (190, 192)


def test_resizing_and_cropping_move_the_principal_point():
    small = CAMERA.resized(160, 60).cropped(10, -5, 100, 70)
    assert (small.width, small.height) == (100, 70)
    assert small.k == (105, 0, 70.75, 0, 51.25, 34.5, 0, 0, 1)
    assert small.p == (95, 0, 67.5, -10, 0, 48, 35.25, 0, 0, 0, 1, 0)


def test_a_rectified_camera_has_nothing_left_to_undo(camera):
    np.testing.assert_allclose(camera.rectified().rectify_map(), np.mgrid[:240, :320][::-1], atol=1e-9)


@pytest.mark.parametrize("model", ["", "plumb_bob", "equidistant"])
def test_no_coefficients_mean_no_distortion_in_any_model(model):
    camera = Calibration(32, 24, K, (0, 0, 0, 0), r=(0,) * 9, p=(0,) * 12, model=model)
    np.testing.assert_allclose(camera.rectify_map(), np.mgrid[:24, :32][::-1], atol=1e-9)


def test_rays_behind_the_camera_map_outside_the_image():
    turned = replace(CAMERA, r=cv2.Rodrigues(np.array([0, np.pi, 0]))[0])
    assert all(np.isfinite(axis).all() and (axis < -1).all() for axis in turned.rectify_map())


def test_a_calibration_of_unknown_size_takes_the_images():
    assert replace(CAMERA, width=0, height=0).fitted(320, 240) == CAMERA


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"k": (0,) * 9}, "not calibrated: its matrix K is all zero"),
        ({"k": (1, 2, 3)}, "K has 3 numbers, not 9"),
        ({"k": (0, 0, 1, 0, 1, 1, 0, 0, 1)}, "focal length of zero"),
        ({"d": (np.nan, 0, 0, 0, 0)}, "D holds NaN"),
        ({"d": (0.1, 0.2)}, "but D has 2"),
        ({"r": (1,) + (0,) * 8}, "cannot be inverted"),
        ({"model": "equidistant"}, "equidistant has 4 coefficients, but D has 5"),
        ({"model": "plum_bob"}, 'did you mean "plumb_bob"'),
        ({"width": 640, "height": 480}, "is for 640x480, but the image is 320x240"),
        ({"binning": (2, 2)}, "is for 160x120 after binning"),
    ],
)
def test_a_wrong_calibration_is_refused_with_the_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        replace(CAMERA, **change).fitted(320, 240).rectify_map()
