import itertools
import subprocess
import sys
from array import array
from functools import partial

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ros_rig import BEST_EFFORT, image_array, image_message, stamped
from sensor_msgs.msg import Image

from accel_ros.errors import InputError
from accel_ros.nodes.convolution import rows_of

random = np.random.default_rng(2)
stamps = itertools.count(1)
KERNEL = np.array([[0.1, -0.2, 0.05], [0.3, 0.7, 0.1], [-0.15, 0.0, 0.1]])
BORDERS = {
    "reflect101": cv2.BORDER_REFLECT_101,
    "replicate": cv2.BORDER_REPLICATE,
    "constant": cv2.BORDER_CONSTANT,
}
COLOUR = random.integers(0, 256, (40, 50, 3), np.uint8)


class Filter:
    def __init__(self, rig, **options):
        self.rig = rig
        self.process = rig.start("convolution", kernel=KERNEL.ravel().tolist(), **options)
        self.camera, self.results = rig.publisher(Image, "image"), rig.collect(Image, "image_filtered")

    def __call__(self, pixels, encoding="rgb8"):
        return self.ask(image_message(pixels, encoding))

    def ask(self, message):
        result = self.rig.ask(self.camera, stamped(message, next(stamps)), self.results)
        assert (result.encoding, result.header) == (message.encoding, message.header)
        return image_array(result)

    def set(self, **parameters):
        return self.rig.set("convolution", **parameters)


def assert_filtered(result, pixels, kernel=KERNEL, border="reflect101"):
    expected = cv2.filter2D(pixels, -1, np.array(kernel, float), borderType=BORDERS[border])
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-5 if pixels.dtype.kind == "f" else 1)


@pytest.fixture(scope="module")
def shared(module_rig):
    return Filter(module_rig)


@pytest.fixture
def node(shared):
    assert shared.set(
        kernel=KERNEL.ravel().tolist(), kernel_width=0, preset="", border="reflect101"
    ).successful
    return shared


@pytest.mark.parametrize(
    ("encoding", "shape", "dtype"),
    [
        ("mono8", (9, 70), "u1"),
        ("bgra8", (9, 70, 4), "u1"),
        ("16UC1", (9, 70), "u2"),
        ("32FC3", (9, 70, 3), "f4"),
        ("rgb8", (1, 2, 3), "u1"),
    ],
)
def test_each_size_and_encoding_matches_opencv(node, encoding, shape, dtype):
    pixels = (random.random(shape) * (1 if dtype == "f4" else np.iinfo(dtype).max)).astype(dtype)
    assert_filtered(node(pixels, encoding), pixels)


def test_yuv422_keeps_its_colours_apart(node):
    assert node.set(preset="box").successful
    flat = np.tile(np.array([[40, 100], [220, 100]], np.uint8), (8, 10, 1))  # U Y V Y
    assert np.array_equal(node(flat, "yuv422"), flat)


def test_padded_rows_are_read_as_if_unpadded(node):
    pixels = COLOUR[:3, :5].copy()
    padded = np.pad(pixels.reshape(3, 15), ((0, 0), (0, 1)), constant_values=255)
    message = Image(width=5, height=3, step=16, encoding="rgb8", data=array("B", padded.tobytes()))
    assert_filtered(node.ask(message), pixels)


def test_big_endian_data_is_swapped(node):
    assert node.set(kernel=[1]).successful
    message = Image(width=1, height=1, step=2, encoding="mono16", is_bigendian=1, data=[1, 2])
    assert node.ask(message).item() == 258 and not node.results[-1].is_bigendian


def test_a_nan_spreads_over_the_footprint_and_no_further(node):
    assert node.set(preset="box").successful
    pixels = np.ones((9, 40), np.float32)
    pixels[4, 20] = np.nan
    expected = np.zeros(pixels.shape, bool)
    expected[3:6, 19:22] = True
    assert np.array_equal(np.isnan(node(pixels, "32FC1")), expected)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"step": 149}, "step is 149"),
        ({"height": 41}, "too short"),
        ({"width": 0}, "is empty"),
        ({"encoding": "rbg8"}, '"rbg8"'),
        ({"width": 1 << 31}, "past the limit"),
    ],
)
def test_a_bad_frame_is_rejected_with_the_cause_and_the_next_goes_through(node, fault, cause):
    bad = image_message(COLOUR, "rgb8", next(stamps))
    for field, value in fault.items():
        setattr(bad, field, value)
    node.camera.publish(bad)
    assert_filtered(node(COLOUR), COLOUR)
    assert cause in node.process.log


def test_filtering_bayer_data_draws_a_warning(node):
    node(COLOUR[..., 0].copy(), "bayer_rggb8")
    assert any("WARN" in line and "bayer" in line.lower() for line in node.process.log.splitlines())


def test_kernel_preset_and_border_change_while_it_runs(node):
    sharpen = [[0, -1, 0], [-1, 5, -1], [0, -1, 0]]
    assert node.set(kernel=[0, -1, 0, -1, 5, -1, 0, -1, 0], border="replicate").successful
    assert_filtered(node(COLOUR), COLOUR, sharpen, "replicate")
    assert node.set(preset="sobel_x").successful
    assert np.array_equal(node(COLOUR), cv2.Sobel(COLOUR, -1, 1, 0, borderType=cv2.BORDER_REPLICATE))
    assert node.set(kernel=[1 / 31] * 31, kernel_width=31, border="constant").successful
    assert_filtered(node(COLOUR), COLOUR, [[1 / 31] * 31], "constant")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"kernel": [1, 2, 3]}, "do not make a square"),
        ({"kernel": [1.0] * 33**2}, "31x31"),
        ({"preset": "gausian"}, 'did you mean "gaussian"'),
        ({"kernel": [1], "preset": "box"}, "not both"),
    ],
)
def test_a_wrong_change_is_refused_and_the_filter_stays(node, change, reason):
    result = node.set(**change)
    assert not result.successful and reason in result.reason
    assert_filtered(node(COLOUR), COLOUR)


@settings(derandomize=True, deadline=None)
@given(
    st.integers(1, 5),
    st.integers(2, 5),
    st.sampled_from([" ", ",", ", "]),
    st.sampled_from([";", "\n", "], ["]),
)
def test_text_kernels_read_back(width, height, comma, row_end):
    rows = np.random.default_rng(width * height).normal(size=(height, width)).tolist()
    assert rows_of(row_end.join(comma.join(map(str, row)) for row in rows), 0) == rows


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.text("0123456789.-e,; []\nnaif", max_size=20), st.integers(0, 3))
def test_any_text_is_a_rectangle_of_numbers_or_an_input_error(text, width):
    try:
        rows = np.array(rows_of(text, width))
    except InputError:
        return
    assert rows.ndim == 2 and np.isfinite(rows).all()


def test_real_photos_match_opencv_on_the_tuned_kernel(node, samples):
    for name in ("photo/rocket.jpg", "stereo/motorcycle_left.png"):
        pixels = cv2.imread(str(samples / name))
        node(pixels, "bgr8")
        node.rig.status("convolution")  # this one may be older than the frame
        node.rig.status(
            "convolution", lambda status: status["tuned"] == "True", partial(node, pixels, "bgr8")
        )
        assert_filtered(node(pixels, "bgr8"), pixels)


def test_an_untuned_reliable_camera_at_1080p_loses_nothing(node):
    frame = np.tile(COLOUR, (27, 39, 1))[:, :1920].copy()
    node(frame)
    node.results.clear()
    sent = [next(stamps) for _ in range(12)]
    for count, stamp in enumerate(sent, 1):
        node.camera.publish(image_message(frame, "rgb8", stamp))
        node.rig.until(lambda count=count: sum(r.header.stamp.sec in sent for r in node.results) == count)
    assert_filtered(image_array(node.results[-1]), frame)


def test_a_best_effort_camera_and_viewer_connect(node):
    camera, viewer = (
        node.rig.publisher(Image, "image", BEST_EFFORT),
        node.rig.collect(Image, "image_filtered", BEST_EFFORT),
    )
    assert_filtered(
        image_array(node.rig.ask(camera, image_message(COLOUR, "rgb8", next(stamps)), viewer)), COLOUR
    )
    node.rig.node.destroy_publisher(camera)


def test_under_strict_with_no_linker_or_cache_memory_is_flat_over_10000_frames(rig):
    prefix = rig.folder / "prefix"
    build = ["build", "accel_ros", "--firmware", "cpu", "--prefix", prefix, "--only", "interpret_wide"]
    subprocess.run([sys.executable, "-m", "accel_ros.cli", *build], check=True)
    bare = {
        "AMENT_PREFIX_PATH": str(prefix),
        "PATH": "/nowhere",
        "HOME": "/proc/nowhere",
        "XDG_CACHE_HOME": "",
    }
    node = Filter(rig, env=bare, strict=True, device="cpu")
    assert_filtered(node(COLOUR), COLOUR)
    message = image_message(COLOUR[:8, :16].copy(), "rgb8")

    def stream(frames):
        for _ in range(frames // 5):
            node.results.clear()
            for _ in range(5):
                node.camera.publish(stamped(message, next(stamps)))
            rig.until(lambda: node.results and node.results[-1].header == message.header)
        return node.process.memory

    settled = stream(1000)
    assert stream(10_000) - settled < 1 << 20
