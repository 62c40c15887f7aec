"""Stereo matching, against a plain reference, true disparities and OpenCV."""

import logging
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
import stereo_reference
from pipelines import disguised
from stereo_scenes import cameras, pair_of, slanted_scene

from accel_ros import Pipeline, Runtime
from accel_ros.errors import AccelError, InputError
from accel_ros.geometry.encoding import Format

INPUTS = ["left", "right"]
MATCH = {"op": "disparity", "from": INPUTS}


def matcher(runtime, camera=None, then=(), **options):
    return Pipeline.of([MATCH | options, *then], inputs=INPUTS).compile(runtime, camera)


@cache
def as_gpu(runtime):
    return disguised(runtime, type="gpu")


def score(found, truth):
    """The share of known pixels that have an answer, and the share of those that is over 2 px off."""
    known = np.isfinite(truth)
    answered = known & (found >= 0)
    return answered.sum() / known.sum(), np.mean(abs(found - truth)[answered] > 2)


@pytest.mark.parametrize("method", ["sgm", "block"])
@pytest.mark.parametrize(
    ("width", "height", "options"),
    [
        (150, 37, {}),
        (
            64,
            32,
            {"disparities": 23, "min_disparity": -7, "p2": 239, "speckle_size": 9, "speckle_range": 0.25},
        ),
        (33, 131, {"disparities": 8, "min_disparity": 5, "uniqueness": 0, "max_difference": -1, "window": 3}),
        (45, 9, {"disparities": 300, "speckle_size": 0, "window": 41, "p1": 239, "uniqueness": 100}),
        (
            90,
            20,
            {
                "disparities": 16,
                "window": 5,
                "texture_threshold": 500,
                "max_difference": 0,
                "speckle_size": 3,
            },
        ),
        (1, 1, {"disparities": 4, "uniqueness": 0, "speckle_size": 0}),
    ],
)
def test_every_schedule_gives_the_references_bits(runtime, method, width, height, options):
    left, right, _ = slanted_scene(width, height, noise=12)
    expected = stereo_reference.disparity(left, right, method, **options)
    expected = np.nan_to_num(expected, nan=min(options.get("min_disparity", 0), 0) - 1)
    for device in (runtime, as_gpu(runtime)):
        np.testing.assert_array_equal(matcher(device, method=method, **options)(left, right), expected)


@pytest.mark.parametrize("method", ["sgm", "block"])
def test_the_cpus_portable_path_gives_the_same_bits(cpu, method):
    portable = Runtime(cpu.device)

    def kernel(name, entry=None, usual=portable.kernel):
        return usual(name, entry, defines={"PORTABLE": 1} if name.endswith("_cpu") else None)

    portable.kernel = kernel
    left, right, _ = slanted_scene(150, 37, noise=12)
    expected = matcher(cpu, method=method)(left, right)
    np.testing.assert_array_equal(matcher(portable, method=method)(left, right), expected)


@pytest.mark.parametrize("method", ["sgm", "block"])
def test_a_slanted_wall_is_found_to_a_fraction_of_a_pixel(runtime, method):
    left, right, truth = slanted_scene(240, 120)
    dimmer = (right * 0.7 + 20).astype(np.uint8)
    found = matcher(runtime, method=method, disparities=32)(left, dimmer)
    answered, wrong = score(found, truth)
    assert answered > 0.85
    assert wrong < 0.03
    assert np.median(abs(found - truth)[found >= 0]) < 0.15  # whole pixels would give 0.25


@pytest.mark.parametrize("disparities", [64, 128])
def test_the_motorcycle_is_matched_better_than_opencv_does(runtime, data, disparities):
    left, right = (cv2.imread(str(data / f"stereo/motorcycle_{side}.png"), 0) for side in INPUTS)
    truth = np.load(data / "stereo/motorcycle_disp.npz")["arr_0"]
    answered, wrong = score(matcher(runtime, disparities=disparities)(left, right), truth)
    assert answered > 0.89
    assert wrong < 0.055
    answered, wrong = score(matcher(runtime, method="block", disparities=disparities)(left, right), truth)
    peers_answered, peers_wrong = score(cv2.StereoBM.create(disparities, 15).compute(left, right) / 16, truth)
    assert answered > peers_answered
    assert wrong < peers_wrong


@pytest.mark.parametrize("method", ["sgm", "block"])
def test_images_with_nothing_to_match_are_unknown(runtime, method):
    match = matcher(runtime, method=method)
    blank = np.full((60, 100), 128, np.uint8)
    assert (match(blank, blank) == -1).all()
    unrelated = np.random.default_rng(0).integers(0, 256, (2, 100, 200), np.uint8)
    assert np.mean(match(*unrelated) == -1) > 0.9


def test_colour_images_are_matched_in_grey(cpu):
    left, right, _ = slanted_scene(90, 40)
    match = matcher(cpu)
    for encoding in ("bgr8", None):
        coloured = match(np.dstack([left] * 3), np.dstack([right] * 3), encoding=encoding)
        np.testing.assert_array_equal(coloured, match(left, right))


@pytest.mark.parametrize("shift", [0, 9.5, -20])
def test_raw_images_become_the_scenes_points_whatever_the_principal_points(runtime, shift):
    calibrations = cameras(160, 60, baseline=0.1, shift=shift)
    left, right = pair_of(np.full((60, 160), 200 * 0.1 / 2.0 - shift))  # a wall 2 m away
    stages = [
        {"op": "rectify", "from": "left", "name": "left_rect"},
        {"op": "rectify", "from": "right", "name": "right_rect"},
        {"op": "disparity", "from": ["left_rect", "right_rect"], "min_disparity": -8},
        {"op": "disparity_to_depth"},
        {"op": "depth_to_cloud", "name": "cloud"},
    ]
    pipeline = Pipeline.of(stages, outputs=["disparity", "cloud"], inputs=INPUTS)
    compiled = pipeline.compile(runtime, calibrations)
    results = compiled(left, right, encoding="mono8")
    x, y, z, _ = np.moveaxis(results["cloud"], 2, 0)
    np.testing.assert_allclose([x[40, 120], y[40, 120], np.nanmedian(z)], [0.4, 0.1, 2], rtol=0.02)

    details = compiled.plan(*[Format.image(160, 60, "mono8")] * 2).outputs["disparity"].details
    assert (details["baseline"], details["min_disparity"]) == (pytest.approx(0.1), shift - 8)
    unknown = results["disparity"] < details["min_disparity"]
    assert 0 < unknown.mean() < 0.3
    assert (results["disparity"][unknown] < -8).all()
    assert np.isnan(z[unknown]).all()


@pytest.mark.parametrize(
    ("baseline", "words"),
    [(0, "P.3. is 0.*not a stereo calibration"), (-0.1, "positive.*left and right are swapped")],
)
def test_a_calibration_that_is_not_stereo_is_refused(cpu, baseline, words):
    with pytest.raises(InputError, match=words):
        matcher(cpu, cameras(40, 20, baseline))(*slanted_scene(40, 20)[:2])


def test_cameras_that_were_not_rectified_together_are_refused(cpu):
    calibrations = cameras(40, 20, 0.1)
    calibrations["right"] = replace(calibrations["right"], p=(250, 0, 20, -25, 0, 250, 10, 0, 0, 0, 1, 0))
    with pytest.raises(InputError, match="not of one rectified stereo pair"):
        matcher(cpu, calibrations)(*slanted_scene(40, 20)[:2])


def test_a_baseline_in_millimetres_gets_a_warning(cpu, caplog):
    with caplog.at_level(logging.WARNING):
        matcher(cpu, cameras(40, 20, 120))(*slanted_scene(40, 20)[:2])
    assert "baseline of 120 metres; is it in millimetres?" in caplog.text


def test_depth_needs_both_calibrations_and_survives_a_crop(cpu):
    assert not Pipeline.of([MATCH], inputs=INPUTS).needs_camera
    then = [{"op": "crop", "x": 40, "width": 30}, {"op": "disparity_to_depth"}]
    compiled = matcher(cpu, cameras(90, 40, 0.1), then)
    assert compiled.pipeline.camera_inputs == ("left", "right")
    np.testing.assert_allclose(compiled(*pair_of(np.full((40, 90), 10))), 2, rtol=0.03)


def test_after_a_pair_of_two_sizes_the_next_goes_through(cpu):
    left, right, truth = slanted_scene(90, 40)
    match = matcher(cpu)
    with pytest.raises(InputError, match="left image is 90x40:8UC1, but the right is 80x40:8UC1"):
        match(left, right[:, :80])
    assert score(match(left, right), truth)[0] > 0.7


@pytest.mark.parametrize("method", ["sgm", "block"])
def test_1080p_with_128_disparities_needs_under_a_gigabyte(cpu, method):
    for device in (cpu, as_gpu(cpu)):
        plan = matcher(device, method=method, disparities=128).plan(*[Format.image(1920, 1080, "mono8")] * 2)
        assert sum(buffer.nbytes for buffer in plan.buffers) < 700e6


def test_a_search_that_cannot_fit_is_refused_with_the_memory_that_it_needs(cpu):
    image = np.zeros((8192, 16384), np.uint8)
    with pytest.raises(AccelError, match=r"needs 5\d{5} MiB"):
        matcher(cpu, disparities=4096)(image, image)
