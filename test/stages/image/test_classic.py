"""The stages that are built on the public language, beside OpenCV. Most cases run on the generic kernel."""

from itertools import product

import cv2
import numpy as np
import pytest
from pipelines import assert_within, disguised, generic, interpreted

from accel_ros import Pipeline
from accel_ros.bench.classic import WARP_LEVELS
from accel_ros.bench.scenes import noise
from accel_ros.errors import InputError
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline.language.trace import trace

AFFINE = [[0.9, 0.3, -40.2], [-0.2, 1.1, 30.7]]
PERSPECTIVE = [[1.1, 0.2, -60], [0.02, 1.3, -30], [1e-4, 4e-4, 1]]
GREEN = {"op": "in_range", "space": "hsv", "low": [35, 40, 40], "high": [85, 255, 200]}
CAMERA = Calibration(
    64, 48, (60, 0, 30, 0, 55, 25, 0, 0, 1), (-0.2, 0.05, 0.01, -0.02, 0, 0, 0, 0, 0.01, 0, 0.02, 0)
)


@pytest.fixture(scope="module")
def as_gpu(cpu):
    return disguised(cpu, type="gpu")


@pytest.fixture(scope="module")
def greys(samples):
    names = ("stereo/motorcycle_left.png", "photo/rocket.jpg", "camera/plumb_bob/image_raw.jpg")
    return [cv2.imread(str(samples / name), cv2.IMREAD_GRAYSCALE) for name in names]


def traced(stage, encoding="rgb8"):
    (result,) = trace(Pipeline.of([stage]).graph, [Format.image(64, 48, encoding)], CAMERA).outputs.values()
    return result


@pytest.mark.parametrize(
    ("stages", "encoding"),
    [
        ([{"op": "warp", "matrix": PERSPECTIVE}, {"op": "white_balance"}, GREEN], "rgb8"),
        ([{"op": "rotate", "angle": 90}, {"op": "gamma", "gamma": 0.6}], "mono8"),
        ([{"op": "clahe", "tiles": [3, 2]}, {"op": "canny", "low": 60, "high": 300}], "mono8"),
        ([{"op": "gamma", "gamma": 2.2}, {"op": "statistics"}], "32FC3"),
    ],
)
def test_every_schedule_gives_the_same_bits(runtime, cpu, as_gpu, photo, stages, encoding):
    image = np.ascontiguousarray(photo(encoding)[100:231, 200:403])
    expected = interpreted(runtime, stages, image, encoding)
    assert expected.any()
    for each in (runtime, as_gpu) if runtime.device == cpu.device else (runtime,):
        compiled = Pipeline.of(stages).compile(each)
        np.testing.assert_array_equal(compiled(image, encoding=encoding), expected)
        assert compiled.tuned


@pytest.mark.parametrize(
    ("stage", "changes"),
    [
        ({"op": "warp", "matrix": AFFINE}, {"matrix": [2, 0, 0, 0, 1, 5], "width": 99}),
        ({"op": "rotate", "angle": 10}, {"angle": -33.3}),
        ({"op": "gamma", "gamma": 0.5}, {"gamma": 2}),
        ({"op": "white_balance", "gains": [1, 1, 1]}, {"gains": [1.5, 1, 2]}),
        (GREEN, {"low": [170, 0, 0], "high": [10, 255, 255]}),
        ({"op": "in_range", "low": 0, "high": 255}, {"low": [1, 2, 3], "high": 900}),
        ({"op": "canny", "low": 10, "high": 20}, {"low": 0, "high": 9000}),
        ({"op": "clahe"}, {"clip_limit": 2, "tiles": [4, 6]}),
    ],
)
def test_tuning_an_option_needs_no_other_kernel(cpu, stage, changes):
    format = Format.image(64, 48, "mono8" if stage["op"] == "clahe" else "rgb8")
    before, after = (Pipeline.of([each]).compile(cpu).plan(format) for each in (stage, stage | changes))
    assert [step.source for step in before.steps] == [step.source for step in after.steps]


@pytest.mark.parametrize("matrix", [AFFINE, PERSPECTIVE])
@pytest.mark.parametrize(("encoding", "level"), [("bgra8", 1), ("mono16", 8), ("32FC3", 2e-4)])
def test_warp_is_opencvs(cpu, photo, matrix, encoding, level):
    image = photo(encoding)
    square = np.array([*matrix, [0, 0, 1]][:3], float)
    if WARP_LEVELS > 1:
        level = WARP_LEVELS / 255 * float(image.max())
    stage = {"op": "warp", "matrix": matrix, "width": 600, "height": 450}
    assert_within(interpreted(cpu, stage, image), cv2.warpPerspective(image, square, (600, 450)), level)
    nearest = interpreted(cpu, stage | {"interpolation": "nearest"}, image)
    assert np.mean(nearest != cv2.warpPerspective(image, square, (600, 450), flags=cv2.INTER_NEAREST)) < 0.01


@pytest.mark.parametrize("size", [(1, 1), (1, 5), (9, 1), (2, 2)])
def test_a_warp_of_a_tiny_image_by_whole_pixels_moves_it(cpu, size):
    image = noise(*size, "rgb8")
    stage = {"op": "warp", "matrix": [1, 0, 2, 0, 1, 1], "width": size[0] + 4, "height": size[1] + 2}
    np.testing.assert_array_equal(interpreted(cpu, stage, image), np.pad(image, ((1, 1), (2, 2), (0, 0))))


def test_a_horizon_inside_the_result_reads_nothing_outside_the_image(cpu):
    matrix = np.linalg.inv([[1, 0, 0], [0, 1, 0], [0, -0.125, 1]])
    result = interpreted(cpu, {"op": "warp", "matrix": matrix.tolist()}, np.ones((16, 16), np.float32))
    assert result[0].all() and not result[8:].any()


@pytest.mark.parametrize("angle", [0, 90, 180, -90, 450])
def test_quarter_turns_are_exact_and_keep_the_calibration(cpu, angle):
    stage = {"op": "rotate", "angle": angle}
    for image in (
        noise(64, 48, "rgb8"),
        noise(67, 17, "mono8"),
        noise(16, 16, "mono8"),
        noise(15, 40, "mono8"),
    ):
        np.testing.assert_array_equal(interpreted(cpu, stage, image), np.rot90(image, angle // 90))
    # Rectifying finds the same raw pixel whether it comes before the turn or after it.
    pixels = np.indices((48, 64), np.float32)[::-1]
    raw = np.rot90(pixels, angle // 90, (1, 2)).transpose(1, 2, 0).copy()
    found = cv2.remap(raw, *traced(stage).camera.rectify_map(), cv2.INTER_LINEAR)
    corner = traced(stage).move(np.zeros(2)) if angle else np.zeros(2)
    np.testing.assert_array_equal(corner, raw[0, 0])
    expected = np.rot90(np.dstack(CAMERA.rectify_map()), angle // 90)
    np.testing.assert_allclose(found[4:-4, 4:-4], expected[4:-4, 4:-4], atol=0.04)


@pytest.mark.parametrize("encoding", ["mono8", "mono16", "rgb8", "bgra8", "32FC1", "rgb16"])
def test_a_quarter_turn_moves_pixels_of_any_size(cpu, as_gpu, encoding):
    for width, height in ((16, 17), (17, 16), (271, 50)):
        image = noise(width, height, encoding)
        for runtime, turns in product((cpu, as_gpu), (1, 3)):
            turned = interpreted(runtime, {"op": "rotate", "angle": 90 * turns}, image)
            np.testing.assert_array_equal(turned, np.rot90(image, turns))


def test_a_quarter_turn_of_colours_has_its_own_kernel_only_on_a_cpu(cpu, as_gpu):
    pipeline = Pipeline.of([{"op": "rotate", "angle": 90}, {"op": "gamma", "gamma": 2}])
    for runtime, schedules in ((cpu, ["opaque", "cpu"]), (as_gpu, ["gpu"])):
        plan = pipeline.compile(runtime).plan(Format.image(64, 48, "rgb8"))
        assert [step.notes.schedule for step in plan.steps] == schedules


@pytest.mark.parametrize("stage", [{"op": "rotate", "angle": 90}, {"op": "histogram"}, {"op": "statistics"}])
def test_a_cpu_reads_an_unaligned_array_in_place(cpu, monkeypatch, stage):
    image = noise(67, 48, "mono8")
    expected = interpreted(cpu, stage, image)
    unaligned = np.append(np.uint8(0), image)[1:].reshape(image.shape)
    monkeypatch.setattr(cpu, "aligned", lambda array: pytest.fail("the input was copied"))
    np.testing.assert_array_equal(interpreted(cpu, stage, unaligned), expected)


def test_other_angles_turn_about_the_centre(cpu, photo):
    image = photo("mono8")
    expected = cv2.warpAffine(image, cv2.getRotationMatrix2D((370, 249.5), 25, 1), (741, 500))
    assert_within(interpreted(cpu, {"op": "rotate", "angle": 25}, image), expected, WARP_LEVELS)
    whole = interpreted(cpu, {"op": "rotate", "angle": 25, "expand": True}, image)
    assert whole.shape == (767, 883)
    assert whole.sum() == pytest.approx(image.sum(), rel=1e-3)


def test_only_a_scale_and_a_shift_keep_a_warps_calibration():
    camera = traced({"op": "warp", "matrix": [[2, 0, 5], [0, 3, -1]], "width": 99}).camera
    assert (camera.width, camera.fx, camera.fy, camera.cx, camera.cy) == (99, 120, 165, 65, 74)
    assert traced({"op": "warp", "matrix": AFFINE}).camera is None
    assert traced({"op": "rotate", "angle": 1}).camera is None
    for stage in (GREEN, {"op": "canny", "low": 1, "high": 2}, {"op": "white_balance"}):
        assert traced(stage).camera == CAMERA
    assert traced({"op": "clahe", "tiles": 5}, "mono8").camera == CAMERA


@pytest.mark.parametrize("gamma", [0.01, 0.45, 2.2, 100])
def test_gamma_is_a_power_of_the_share_of_white(cpu, gamma):
    stage = {"op": "gamma", "gamma": gamma}
    for white, dtype in ((255, np.uint8), (65535, np.uint16)):
        image = np.arange(white + 1).astype(dtype).reshape(16, -1)
        assert_within(
            interpreted(cpu, stage, image), np.rint(white * (image / white) ** gamma).astype(dtype), 0
        )
    floats = np.float32([[*np.geomspace(1e-30, 1, 500), *np.linspace(0, 1, 500)]])
    assert_within(interpreted(cpu, stage, floats), cv2.pow(floats.astype(float), gamma).astype(np.float32))
    special = interpreted(cpu, stage, np.float32([[-1, np.nan, np.inf]]))
    np.testing.assert_array_equal(special, [[0, np.nan, np.inf]])


@pytest.mark.parametrize("encoding", ["bgr8", "bgra16", "32FC3"])
def test_white_balance_makes_the_mean_grey_or_takes_gains(cpu, photo, encoding):
    image = photo(encoding)
    means = np.array(cv2.mean(image)[:3])
    given = [0.5, 1, 1.7] if encoding == "32FC3" else [1.7, 1, 0.5]
    for options, gains in (({}, means.mean() / means), ({"gains": [0.5, 1, 1.7]}, given)):
        expected = cv2.transform(image, np.diag([*gains, 1][: image.shape[2]]))
        assert_within(interpreted(cpu, {"op": "white_balance", **options}, image, encoding), expected)
    assert not interpreted(cpu, {"op": "white_balance"}, np.zeros_like(image[:2]), encoding).any()


@pytest.mark.parametrize("encoding", ["rgb8", "32FC1"])
def test_mask_keeps_the_pixels_that_are_marked(cpu, encoding):
    image = noise(37, 9, encoding)
    flags = noise(37, 9, "mono8", seed=1) // 100
    for invert in (False, True):
        with generic():
            pipeline = Pipeline.of([{"op": "mask", "from": ["a", "b"], "invert": invert}], inputs=["a", "b"])
            ours = pipeline.compile(cpu)(image, flags)
        assert_within(ours, cv2.bitwise_and(image, image, mask=np.uint8((flags == 0) == invert)), 0)


def test_in_range_is_opencvs(cpu, photo):
    image = np.vstack([photo("rgb8"), noise(741, 300, "rgb8")])
    hsv = cv2.cvtColor(image, cv2.COLOR_BGR2HSV)
    assert_within(interpreted(cpu, GREEN, image, "bgr8"), cv2.inRange(hsv, (35, 40, 40), (85, 255, 200)), 0)
    red = cv2.inRange(hsv, (170, 90, 0), (180, 131, 255)) | cv2.inRange(hsv, (0, 90, 0), (7, 131, 255))
    stage = GREEN | {"low": [170, 90, 0], "high": [7, 131, 255]}
    assert_within(interpreted(cpu, stage, image, "bgr8"), red, 0)
    stage = {"op": "in_range", "low": [-5, 20, 30], "high": [100, 999, 130]}
    assert_within(interpreted(cpu, stage, image), cv2.inRange(image, (0, 20, 30), (100, 255, 130)), 0)
    assert not interpreted(cpu, {"op": "in_range", "low": 300, "high": 400}, image).any()
    depth = np.float32([[0.4, 0.5, np.nan, 2, 2.1]])
    assert interpreted(cpu, {"op": "in_range", "low": 0.5, "high": 2}, depth).tolist() == [
        [0, 255, 0, 255, 0]
    ]


@pytest.mark.parametrize(
    ("encoding", "options", "limits"),
    [
        ("rgb8", {}, (0, 256)),
        ("bgra8", {"bins": 7, "low": 10, "high": 200}, (10, 200)),
        ("mono16", {"bins": 1024}, (0, 65536)),
        ("16SC3", {"bins": 50, "low": -3000, "high": 9800}, (-3000, 9800)),
        ("32FC1", {"bins": 16}, (0, 1)),
    ],
)
def test_histogram_is_opencvs(runtime, as_gpu, photo, encoding, options, limits):
    image = photo(encoding)[:99]
    bins = options.get("bins", 256)
    expected = [
        cv2.calcHist([np.float32(each)], [0], None, [bins], limits).ravel() for each in cv2.split(image)
    ]
    for each in (runtime, as_gpu):
        assert_within(interpreted(each, {"op": "histogram", **options}, image), np.int32(expected), 0)


@pytest.mark.parametrize("encoding", ["mono8", "rgb8", "bgra16", "16SC3", "32FC3"])
def test_statistics_are_opencvs(runtime, as_gpu, photo, encoding):
    for image in (photo(encoding), photo(encoding)[:1, :1]):
        channels = np.atleast_3d(image).reshape(image.shape[0] * image.shape[1], -1).T.astype(float)
        means, deviations = (each.ravel() for each in cv2.meanStdDev(image))
        columns = [
            channels.min(1),
            channels.max(1),
            means,
            deviations,
            channels.sum(1),
            np.isfinite(channels).sum(1),
        ]
        ours = interpreted(runtime, {"op": "statistics"}, image)
        np.testing.assert_allclose(ours, np.transpose(columns), rtol=1e-5, atol=1e-7)
        np.testing.assert_allclose(interpreted(as_gpu, {"op": "statistics"}, image), ours, rtol=1e-6)


def test_measures_leave_out_holes_and_see_a_small_spread_of_large_values(cpu):
    depth = 30000 + noise(300, 200, "32FC1")
    depth[::3] = np.nan
    depth[1, :2] = np.inf, -np.inf
    known = depth[np.isfinite(depth)].astype(float)
    expected = [known.min(), known.max(), known.mean(), known.std(), known.sum(), known.size]
    np.testing.assert_allclose(interpreted(cpu, {"op": "statistics"}, depth)[0], expected, rtol=1e-3)
    assert interpreted(cpu, {"op": "histogram", "high": 1e5}, depth).sum() == known.size
    np.testing.assert_array_equal(interpreted(cpu, {"op": "statistics"}, depth[:1]), [[np.nan] * 4 + [0, 0]])


def test_equalise_is_opencvs(cpu, greys):
    for image in (*greys, np.full((3, 5), 77, np.uint8)):
        assert_within(interpreted(cpu, {"op": "equalise"}, image), cv2.equalizeHist(image), 0)


@pytest.mark.parametrize(("limit", "tiles"), [(40, (8, 8)), (2, (5, 1)), (0, (1, 3)), (0.7, (64, 64))])
def test_clahe_is_opencvs(cpu, greys, limit, tiles):
    for image in (*greys[1:], greys[0][:5, :7]):
        ours = interpreted(cpu, {"op": "clahe", "clip_limit": limit, "tiles": tiles}, image)
        assert_within(ours, cv2.createCLAHE(limit, tiles).apply(image))


@pytest.mark.parametrize(("low", "high", "norm"), [(50, 150, "l1"), (300.5, 10, "l1"), (20.5, 90, "l2")])
def test_canny_is_opencvs(cpu, greys, photo, low, high, norm):
    stage = {"op": "canny", "low": low, "high": high, "norm": norm}
    for image in (*greys, photo("rgb8"), *(noise(*size, "mono8") for size in ((1, 9), (2, 9), (9, 1)))):
        assert_within(interpreted(cpu, stage, image), cv2.Canny(image, low, high, L2gradient=norm == "l2"), 0)


def test_canny_follows_a_faint_edge_however_it_winds(runtime, as_gpu):
    image = np.zeros((90, 120), np.uint8)
    for turn, x in enumerate(range(4, 110, 8)):
        image[4:86, x : x + 4] = 20
        image[(4, 82)[turn % 2] :][:4, x : x + 12] = 20
    image[84:86, 4:8] = 90
    expected = cv2.Canny(image, 30, 200)
    assert expected[40, 105:115].any()
    for each in (runtime, as_gpu):
        assert_within(interpreted(each, {"op": "canny", "low": 30, "high": 200}, image), expected, 0)


@pytest.mark.parametrize(
    ("stage", "encoding", "message"),
    [
        ({"op": "warp", "matrix": [[1, 0], [0, 1], [0, 0]]}, "rgb8", "must be 2x3 or 3x3"),
        ({"op": "warp", "matrix": [[1, 2, 0], [2, 4, 0]]}, "rgb8", "cannot be inverted"),
        ({"op": "rotate", "angle": 90}, "bayer_rggb8", "put `debayer` first"),
        ({"op": "gamma", "gamma": 2}, "nv12", "convert"),
        ({"op": "white_balance"}, "mono8", "takes a colour image"),
        ({"op": "white_balance", "gains": [1, 2]}, "rgb8", r"\[red, green, blue\]"),
        ({"op": "mask", "from": ["image", "image"]}, "rgb8", "64x48 with one channel"),
        (GREEN, "8UC3", "hsv needs rgb8"),
        ({"op": "in_range", "low": [1, 2], "high": 9}, "rgb8", "one number or 3"),
        ({"op": "in_range", "low": 9, "high": 1}, "rgb8", "the range is empty"),
        ({"op": "histogram", "low": 300}, "rgb8", "from 300 to 256"),
        ({"op": "statistics"}, "64FC1", "8-bit, 16-bit and float32"),
        ({"op": "clahe"}, "rgb8", "takes mono8"),
        ({"op": "canny", "low": 1, "high": 2}, "mono16", "takes 8 bits"),
    ],
)
def test_a_slip_is_named(stage, encoding, message):
    with pytest.raises(InputError, match=message):
        traced(stage, encoding)
