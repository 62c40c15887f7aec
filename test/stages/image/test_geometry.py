from dataclasses import replace

import cv2
import numpy as np
import pytest
from pipelines import BORDERS, assert_within, interpreted, run

from accel_ros import Pipeline
from accel_ros.bench.scenes import noise
from accel_ros.bench.stages import INTERPOLATIONS
from accel_ros.formats import calibration
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline.tools.prebuild import nominal_camera


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize(
    ("encoding", "size"),
    [("rgb8", (369, 250)), ("rgb8", (492, 333)), ("mono8", (500, 333)), ("32FC3", (1476, 1000))],
)
def test_resize_is_opencvs(runtime, photo, interpolation, encoding, size):
    image = np.ascontiguousarray(photo(encoding)[:, :738])
    ours = run(
        runtime, {"op": "resize", "width": size[0], "height": size[1], "interpolation": interpolation}, image
    )
    expected = cv2.resize(image, size, interpolation=INTERPOLATIONS[interpolation])
    assert_within(ours, expected, 0 if interpolation == "nearest" else 1e-4 if encoding == "32FC3" else 1)


@pytest.mark.parametrize(("encoding", "scale"), [("32FC3", 10), ("bgra8", 7)])
def test_enlarging_many_times_is_opencvs(runtime, encoding, scale):
    image = noise(45, 9, encoding)
    ours = run(runtime, {"op": "resize", "scale": scale, "interpolation": "lanczos"}, image)
    expected = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_LANCZOS4)
    assert_within(ours, expected, 1e-4 if encoding == "32FC3" else 1)


def test_shrinking_by_area_keeps_a_nan_in_the_pixels_that_cover_it(runtime):
    image = noise(100, 40, "32FC1")
    image[::9, ::7] = np.nan
    ours = run(runtime, {"op": "resize", "scale": 0.7, "interpolation": "area"}, image)
    assert_within(ours, cv2.resize(image, None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA), 1e-4)


@pytest.mark.parametrize(("source", "width"), [(2, 98), (6, 74), (9, 111)])
def test_enlarging_by_area_picks_opencvs_pixel_where_edges_meet(cpu, source, width):
    image, stage = (
        noise(source, 3, "mono8"),
        {"op": "resize", "width": width, "height": 6, "interpolation": "area"},
    )
    assert_within(interpreted(cpu, stage, image), cv2.resize(image, (width, 6), interpolation=cv2.INTER_AREA))


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize("encoding", ["rgb8", "mono16", "32FC1"])
def test_resize_takes_any_scale_and_any_size(cpu, interpolation, encoding):
    scales = {
        (60, 36): [(0.5, 0.5), (2 / 3, 2 / 3), (1 / 3, 0.25), (0.13, 0.77), (1, 2), (0.4, 1.7), (0.02, 0.03)],
        (61, 37): [(0.5, 0.5)],
        (63, 35): [(0.5, 0.5), (2 / 3, 2 / 3)],
        (7, 5): [(3, 4)],
        (3, 2): [(2.6, 10), (2 / 3, 1)],
        (1, 1): [(5, 5)],
    }
    for (width, height), scale in ((size, scale) for size in scales for scale in scales[size]):
        image = noise(width, height, encoding)
        ours = interpreted(cpu, {"op": "resize", "scale": scale, "interpolation": interpolation}, image)
        expected = cv2.resize(
            image, None, fx=scale[0], fy=scale[1], interpolation=INTERPOLATIONS[interpolation]
        )
        assert_within(ours, expected, 1e-4 if encoding == "32FC1" else 1)


def opencv_maps(camera):
    k, r, p = np.reshape(camera.k, (3, 3)), np.reshape(camera.r, (3, 3)), np.reshape(camera.p, (3, 4))
    make = (
        cv2.fisheye.initUndistortRectifyMap if camera.model == "equidistant" else cv2.initUndistortRectifyMap
    )
    return make(k, np.array(camera.d), r, p[:, :3], (camera.width, camera.height), cv2.CV_16SC2)


@pytest.mark.parametrize(
    ("file", "picture", "encoding"),
    [
        ("plumb_bob/left_intrinsics_ros.yaml", "camera/plumb_bob/image_raw.jpg", "mono8"),
        ("fisheye_car/front.yaml", "camera/fisheye_car/front.png", "bgr8"),
        ("calibrations/rational_polynomial_left.json", "photo/rocket.jpg", "32FC3"),
        ("calibrations/oak_left.yaml", "photo/gray.png", "mono16"),
    ],
)
def test_rectify_is_remap_with_fixed_point_maps(runtime, samples, file, picture, encoding):
    camera = calibration.read(samples / "camera" / file)
    image = cv2.imread(
        str(samples / picture), cv2.IMREAD_GRAYSCALE if "mono" in encoding else cv2.IMREAD_COLOR
    )
    image = cv2.resize(image, (camera.width, camera.height))
    image = {"32FC3": image / np.float32(255), "mono16": image.astype(np.uint16) * 257}.get(encoding, image)
    ours = run(runtime, {"op": "rectify"}, image, encoding, samples / "camera" / file)
    assert_within(ours, cv2.remap(image, *opencv_maps(camera), cv2.INTER_LINEAR))


@pytest.mark.parametrize("encoding", ["rgb8", "rgba8", "16SC1", "32FC1"])
def test_rectify_is_black_where_the_camera_did_not_see(runtime, encoding):
    image = noise(96, 64, encoding)
    narrow = nominal_camera(Format.of(image.shape, image.dtype))
    camera = replace(narrow, d=(0.0,) * 5, p=(51.3, 0, 48, 0, 0, 51.3, 32, 0, 0, 0, 1, 0))
    ours = run(runtime, {"op": "rectify"}, image, camera=camera)
    assert_within(ours, cv2.remap(image, *opencv_maps(camera), cv2.INTER_LINEAR))
    assert not ours[:8].any() and ours[32].any()
    nearest = run(runtime, {"op": "rectify", "interpolation": "nearest"}, image, camera=camera)
    assert_within(nearest, cv2.remap(image, *camera.rectify_map(), cv2.INTER_NEAREST), 0)


def wide_camera(image):
    """Its rectified view is wider than what the lens saw."""
    narrow = nominal_camera(Format.of(image.shape, image.dtype))
    return replace(narrow, d=(0.05, 0, 0, 0, 0), p=(71.3, 0, 48, 0, 0, 71.3, 32, 0, 0, 0, 1, 0))


@pytest.mark.parametrize(
    ("encoding", "way"), [("rgb8", run), ("mono16", interpreted), ("32FC1", interpreted)]
)
def test_cubic_rectify_is_remap(runtime, encoding, way):
    image = noise(96, 64, encoding)
    ours = way(runtime, {"op": "rectify", "interpolation": "cubic"}, image, camera=wide_camera(image))
    assert_within(ours, cv2.remap(image, *opencv_maps(wide_camera(image)), cv2.INTER_CUBIC))


@pytest.mark.parametrize(("interpolation", "reach"), [("linear", 0), ("cubic", 1)])
def test_rectify_may_leave_nan_where_the_camera_did_not_see(cpu, interpolation, reach):
    image = noise(96, 64, "32FC1")
    stage = {"op": "rectify", "interpolation": interpolation, "outside": "nan"}
    ours = interpreted(cpu, stage, image, camera=wide_camera(image))
    corners, fractions = opencv_maps(wide_camera(image))
    expected = cv2.remap(image, corners, fractions, INTERPOLATIONS[interpolation])
    expected[((corners < reach) | (corners + 1 + reach >= (96, 64))).any(axis=2)] = np.nan
    off_the_grid = (fractions % 32 > 0) & (fractions >= 32)  # On it, a neighbour outside may weigh nothing.
    assert_within(ours[off_the_grid], expected[off_the_grid])


@pytest.mark.parametrize(("encoding", "luma"), [("yuv422", 1), ("yuyv", 0)])
def test_rectify_keeps_the_colours_of_packed_yuv_apart(cpu, encoding, luma):
    image = noise(96, 64, encoding)
    image[..., 1 - luma] = np.tile([90, 200], 48)
    ours = interpreted(cpu, {"op": "rectify"}, image, encoding, wide_camera(image))
    maps = opencv_maps(wide_camera(image))
    assert_within(ours[..., luma], cv2.remap(image[..., luma].copy(), *maps, cv2.INTER_LINEAR))
    assert ours[32, 48:50, 1 - luma].tolist() == [90, 200]
    assert ours[0, :2, 1 - luma].tolist() == [128, 128]


@pytest.mark.parametrize(
    ("stage", "part"),
    [
        ({"op": "crop", "x": 13, "y": 7, "width": 600}, np.s_[7:, 13:613]),
        ({"op": "flip", "horizontal": True}, np.s_[:, ::-1]),
        ({"op": "flip", "vertical": True}, np.s_[::-1]),
        ({"op": "flip", "horizontal": True, "vertical": True}, np.s_[::-1, ::-1]),
        ({"op": "decimate", "x": 2, "y": 3}, np.s_[:498:3, :740:2]),
        ({"op": "decimate", "x": 7}, np.s_[:, :735:7]),
    ],
)
def test_moving_pixels_is_slicing(runtime, photo, stage, part):
    assert_within(run(runtime, stage, photo("rgb8")), photo("rgb8")[part], 0)


@pytest.mark.parametrize(("border", "value"), [*((border, 0) for border in BORDERS), ("constant", 114)])
def test_pad_is_copy_make_border(runtime, photo, border, value):
    stage = {"op": "pad", "top": 3, "bottom": 600, "left": 21, "right": 2, "border": border, "value": value}
    expected = cv2.copyMakeBorder(photo("rgb8"), 3, 600, 21, 2, BORDERS[border], value=(value,) * 3)
    assert_within(run(runtime, stage, photo("rgb8")), expected, 0)


@pytest.mark.parametrize(
    ("stage", "pattern"),
    [
        ({"op": "crop", "x": 1}, "grbg"),
        ({"op": "flip", "vertical": True}, "gbrg"),
        ({"op": "pad", "top": 1, "left": 1}, "bggr"),
    ],
)
def test_a_bayer_pattern_follows_its_pixels(cpu, stage, pattern):
    (result,) = Pipeline.of([stage]).compile(cpu).plan(Format.image(8, 8, "bayer_rggb8")).outputs.values()
    assert result.format.encoding == f"bayer_{pattern}8"


def test_the_calibration_follows_the_image(cpu):
    format = Format.image(640, 480, "mono8")
    stages = [{"op": "rectify"}, {"op": "crop", "x": 40, "y": 20}, {"op": "resize", "scale": 0.5}]
    camera = Pipeline.of(stages).compile(cpu, nominal_camera(format)).cameras(format)["resize"]
    assert (camera.width, camera.height, camera.fx, camera.cx, camera.cy) == (300, 230, 320, 140, 110)
    assert not any(camera.d)
