import cv2
import numpy as np
import pytest
from pipelines import BORDERS, assert_within, interpreted, run

from accel_ros.bench.scenes import general_kernel, noise
from accel_ros.stages.image.convolve import PRESETS

ENCODINGS = ["mono8", "rgb8", "bgra8", "mono16", "rgb16", "16SC1", "32FC1", "32FC3", "32FC4"]


@pytest.mark.parametrize(("encoding", "border"), list(zip(ENCODINGS, list(BORDERS) * 3, strict=True)))
def test_convolve_is_filter2d(runtime, photo, encoding, border):
    kernel, image = general_kernel(5), photo(encoding)
    ours = run(runtime, {"op": "convolve", "kernel": kernel, "border": border}, image, encoding)
    assert_within(ours, cv2.filter2D(image, -1, kernel, borderType=BORDERS[border]))


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (6, 1), (2, 2), (4, 3), (9, 9), (31, 31)])
@pytest.mark.parametrize("border", BORDERS)
def test_any_kernel_shape_works_even_on_an_image_smaller_than_it(runtime, shape, border):
    kernel = np.random.default_rng(1).uniform(-0.2, 1, shape).astype(np.float32) / np.prod(shape)
    for width, height in ((1, 1), (2, 3), (5, 3), (150, 40)):
        image = noise(width, height, "rgb8")
        ours = interpreted(runtime, {"op": "convolve", "kernel": kernel, "border": border}, image)
        assert_within(ours, cv2.filter2D(image, -1, kernel, borderType=BORDERS[border]))


def test_the_largest_kernel_compiles(runtime):
    kernel, image = general_kernel(31).round(5), noise(150, 40, "mono8")
    for way in (run, interpreted):
        assert_within(
            way(runtime, {"op": "convolve", "kernel": kernel}, image), cv2.filter2D(image, -1, kernel)
        )


@pytest.mark.parametrize("preset", PRESETS)
def test_presets_are_exact_on_8_bits(runtime, photo, preset):
    image = photo("rgb8")
    assert_within(
        run(runtime, {"op": "convolve", "preset": preset}, image), cv2.filter2D(image, -1, PRESETS[preset]), 0
    )


@pytest.mark.parametrize(
    "kernel",
    [
        [[0]],
        [[2]],
        [[-1]],
        [[0.5, 0.5]],
        [[300, -299]],
        [[3, 6, 3]],
        [[0.1] * 10],
        np.outer([1, -2, 0, 2, -1], [-2, 4, 6, 4]) / 8,
        np.ones((15, 15)) / 225,
    ],
)
@pytest.mark.parametrize("to", ["uint8", "int16", "float32"])
def test_weights_that_have_a_short_cut_give_the_same_sums(cpu, kernel, to):
    image = noise(70, 20, "mono8")
    exact = cv2.filter2D(image.astype(np.float64), -1, np.array(kernel, np.float64))
    expected = exact if to == "float32" else np.clip(np.rint(exact), np.iinfo(to).min, np.iinfo(to).max)
    assert_within(
        interpreted(cpu, {"op": "convolve", "kernel": kernel, "to": to}, image), expected.astype(to)
    )


@pytest.mark.parametrize(
    "stage",
    [
        {"op": "convolve", "kernel": general_kernel(5)},
        {"op": "gaussian", "size": 5},
        {"op": "box", "size": 5},
    ],
)
def test_one_nan_spreads_over_the_footprint_and_no_further(runtime, stage):
    image = noise(64, 32, "32FC1")
    image[10, 40] = np.nan
    expected = np.zeros(image.shape, bool)
    expected[8:13, 38:43] = True
    assert np.array_equal(np.isnan(run(runtime, stage, image)), expected)


@pytest.mark.parametrize(("encoding", "luma"), [("yuv422", 1), ("yuv422_yuy2", 0)])
def test_packed_yuv_filters_luma_u_and_v_each_alone(runtime, encoding, luma):
    image, kernel = noise(128, 20, encoding), general_kernel(3)
    ours = run(runtime, {"op": "convolve", "kernel": kernel}, image, encoding)
    for part in (np.s_[:, :, luma], np.s_[:, 0::2, 1 - luma], np.s_[:, 1::2, 1 - luma]):
        assert_within(ours[part], cv2.filter2D(image[part], -1, kernel))


@pytest.mark.parametrize(
    ("encoding", "size", "sigma"),
    [("rgb8", 5, 1.1), ("mono8", 5, 0), ("mono16", 7, 2.0), ("32FC3", 9, 0), ("rgb8", 31, 6.0)],
)
def test_gaussian_is_gaussian_blur(runtime, photo, encoding, size, sigma):
    image = photo(encoding)
    ours = run(runtime, {"op": "gaussian", "size": size, "sigma": sigma}, image)
    assert_within(ours, cv2.GaussianBlur(image, (size, size), sigma))


@pytest.mark.parametrize("size", [None, (1, 1), (3, 3), (1, 5), (7, 1), (7, 7), (9, 3), (11, 11), (21, 13)])
@pytest.mark.parametrize("encoding", ["mono8", "mono16", "32FC1"])
def test_gaussian_takes_any_size_and_sigma(cpu, size, encoding):
    image = noise(90, 40, encoding)
    for sigma in (0, 0.1, 0.4, 0.8, 3.0)[size is None :]:
        ours = interpreted(cpu, {"op": "gaussian", "size": size, "sigma": sigma}, image)
        assert_within(ours, cv2.GaussianBlur(image, size or (0, 0), sigma))


@pytest.mark.parametrize(
    ("encoding", "size"), [("rgb8", (5, 5)), ("mono8", (4, 6)), ("mono16", (3, 3)), ("32FC1", (7, 5))]
)
def test_box_is_blur(runtime, photo, encoding, size):
    assert_within(run(runtime, {"op": "box", "size": size}, photo(encoding)), cv2.blur(photo(encoding), size))


@pytest.mark.parametrize(("dx", "dy", "size"), [(1, 0, 3), (0, 1, 1), (1, 1, 5), (2, 0, 7), (0, 2, 3)])
def test_sobel_is_exact(runtime, photo, dx, dy, size):
    ours = run(runtime, {"op": "sobel", "dx": dx, "dy": dy, "size": size, "to": "int16"}, photo("mono8"))
    assert_within(ours, cv2.Sobel(photo("mono8"), cv2.CV_16S, dx, dy, ksize=size), 0)


@pytest.mark.parametrize(("encoding", "size"), [("rgb8", 3), ("mono16", 5), ("32FC1", 3), ("mono8", 7)])
def test_median_is_exact(runtime, photo, encoding, size):
    image = photo(encoding)
    for way in (run, interpreted):
        assert_within(way(runtime, {"op": "median", "size": size}, image), cv2.medianBlur(image, size), 0)


@pytest.mark.parametrize(
    ("op", "encoding", "size"),
    [
        ("erode", "rgb8", (3, 3)),
        ("dilate", "mono16", (4, 7)),
        ("erode", "32FC1", (5, 1)),
        ("dilate", "16SC1", (3, 3)),
    ],
)
def test_morphology_is_exact(runtime, photo, op, encoding, size):
    image = photo(encoding)
    assert_within(
        run(runtime, {"op": op, "size": size}, image),
        getattr(cv2, op)(image, np.ones(size[::-1], np.uint8)),
        0,
    )


@pytest.mark.parametrize(
    ("stage", "encoding", "warning"),
    [
        ({"op": "gaussian", "size": 3}, "bayer_rggb8", "debayer"),
        ({"op": "resize", "scale": 0.5}, "16UC1", "depth"),
        ({"op": "resize", "scale": 0.7}, "32FC1", "depth"),
        ({"op": "resize", "scale": 0.5, "interpolation": "nearest"}, "16UC1", None),
    ],
)
def test_mixing_depths_or_bayer_colours_gets_a_warning(cpu, caplog, stage, encoding, warning):
    interpreted(cpu, stage, noise(16, 16, encoding), encoding)
    said = [record.message for record in caplog.records if record.name.startswith("accel_ros.stages")]
    assert [warning in message for message in said] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("op", "size", "way"),
    [
        ("erode", 3, run),
        ("dilate", 4, run),
        ("median", 3, run),
        ("median", 5, interpreted),
        ("median", 7, interpreted),
    ],
)
def test_a_hole_stays_where_it_is_and_its_neighbours_pass_over_it(runtime, op, size, way):
    image = noise(70, 12, "32FC1")
    image[np.random.default_rng(0).random(image.shape) < 0.3] = np.nan
    padded = np.pad(image, (size // 2, (size - 1) // 2), "edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size))
    expected = image.copy()
    for place in zip(*np.nonzero(np.isfinite(image)), strict=True):
        known = np.sort(windows[place][np.isfinite(windows[place])])
        expected[place] = known[{"erode": 0, "dilate": -1, "median": (len(known) - 1) // 2}[op]]
    np.testing.assert_array_equal(way(runtime, {"op": op, "size": size}, image), expected)
