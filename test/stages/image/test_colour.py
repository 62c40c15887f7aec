import cv2
import numpy as np
import pytest
from pipelines import assert_within, interpreted, run

from accel_ros import Pipeline
from accel_ros.bench.scenes import noise
from accel_ros.errors import InputError
from accel_ros.geometry.camera import Calibration


@pytest.mark.parametrize(
    ("source", "to", "code"),
    [
        ("bgr8", "rgb8", cv2.COLOR_BGR2RGB),
        ("bgr8", "mono8", cv2.COLOR_BGR2GRAY),
        ("rgba16", "mono16", cv2.COLOR_RGBA2GRAY),
        ("mono8", "bgra8", cv2.COLOR_GRAY2BGRA),
        ("rgba8", "bgr8", cv2.COLOR_RGBA2BGR),
    ],
)
def test_convert_is_cvt_color(runtime, photo, source, to, code):
    assert_within(
        run(runtime, {"op": "convert", "to": to}, photo(source), source), cv2.cvtColor(photo(source), code)
    )


@pytest.mark.parametrize(
    ("source", "to", "code"),
    [
        ("yuv422", "rgb8", cv2.COLOR_YUV2RGB_UYVY),
        ("yuv422_yuy2", "bgr8", cv2.COLOR_YUV2BGR_YUY2),
        ("yuyv", "mono8", cv2.COLOR_YUV2GRAY_YUY2),
        ("nv12", "rgb8", cv2.COLOR_YUV2RGB_NV12),
        ("nv21", "bgra8", cv2.COLOR_YUV2BGRA_NV21),
    ],
)
def test_yuv_is_cvt_color(runtime, source, to, code):
    image = noise(322, 60, source)
    assert_within(run(runtime, {"op": "convert", "to": to}, image, source), cv2.cvtColor(image, code))


def test_colours_scale_between_depths_and_plain_values_do_not(cpu):
    levels = np.array([[0, 1, 128, 255]], np.uint8)
    wide = interpreted(cpu, {"op": "convert", "to": "mono16"}, levels, "mono8")
    assert wide.tolist() == [[0, 257, 32896, 65535]]
    assert interpreted(cpu, {"op": "convert", "to": "mono8"}, wide, "mono16").tolist() == levels.tolist()
    assert interpreted(cpu, {"op": "convert", "to": "32FC1"}, levels, "mono8").tolist() == levels.tolist()
    floats = np.array([[-3, 0.5, 1.5, 300, np.nan, np.inf]], np.float32)
    assert interpreted(cpu, {"op": "convert", "to": "mono8"}, floats).tolist() == [[0, 0, 2, 255, 0, 255]]


@pytest.mark.parametrize(("pattern", "bits"), [("rggb", 16), ("grbg", 8), ("gbrg", 8), ("bggr", 16)])
def test_debayer_is_opencvs_bilinear(runtime, samples, pattern, bits):
    raw = np.fromfile(samples / "bayer/rggb_1920x1080_u16.raw", np.uint16).reshape(1080, 1920)
    y, x = divmod(pattern.index("r"), 2)
    mosaic = np.ascontiguousarray((raw * 64 if bits == 16 else (raw // 4).astype(np.uint8))[y:, x:])
    expected = cv2.cvtColor(mosaic, getattr(cv2, f"COLOR_Bayer{pattern.upper()}2RGB"))
    assert_within(run(runtime, {"op": "debayer"}, mosaic, f"bayer_{pattern}{bits}"), expected)


def test_half_debayer_makes_a_pixel_of_each_cell(runtime):
    mosaic = noise(131, 41, "mono8")
    b, g1, g2, r = (mosaic[y:40:2, x:130:2].astype(int) for y in (0, 1) for x in (0, 1))
    ours = run(runtime, {"op": "debayer", "method": "half", "to": "bgr8"}, mosaic, "bayer_bggr8")
    assert np.array_equal(ours, np.dstack([b, (g1 + g2) // 2, r]))


@pytest.mark.parametrize("type", ["binary", "binary_inv", "trunc", "tozero", "tozero_inv"])
def test_threshold_is_exact(runtime, photo, type):
    flag = getattr(cv2, f"THRESH_{type.upper()}")
    for way, encoding, value in (
        (run, "rgb8", 99.5),
        (interpreted, "32FC1", 0.4),
        (interpreted, "mono8", -3),
        (interpreted, "mono8", 300),
    ):
        ours = way(
            runtime, {"op": "threshold", "value": value, "maximum": 200, "type": type}, photo(encoding)
        )
        assert_within(ours, cv2.threshold(photo(encoding), value, 200, flag)[1], 0)


@pytest.mark.parametrize("encoding", ["rgb8", "32FC1"])
def test_add_and_blend_are_opencvs(runtime, photo, encoding):
    a, b = photo(encoding), photo(encoding)[::-1]
    stages = [
        {"op": "add", "from": ["a", "b"]},
        {"op": "blend", "from": ["a", "b"], "alpha": 0.3, "gamma": 2},
    ]
    ours = Pipeline.of(stages, outputs=["add", "blend"], inputs=["a", "b"]).compile(runtime)(a, b=b)
    assert_within(ours["add"], cv2.add(a, b), 0)
    assert_within(ours["blend"], cv2.addWeighted(a, 0.3, b, 0.7, 2))


def test_normalise_takes_a_mean_and_deviation_for_each_channel(runtime, photo):
    mean, std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    ours = run(runtime, {"op": "normalise", "mean": mean, "std": std}, photo("rgb8"))
    assert_within(ours, ((photo("rgb8") / 255 - mean) / std).astype(np.float32))


@pytest.mark.parametrize("encoding", ["16UC1", "32FC1"])
def test_depth_to_cloud_gives_the_kinects_own_cloud(runtime, samples, encoding):
    from pypcd4 import PointCloud

    depth = cv2.imread(str(samples / "depth/kinect_depth.tiff"), cv2.IMREAD_UNCHANGED)
    if encoding == "32FC1":
        depth = np.where(depth > 0, depth / np.float32(1000), np.float32("inf"))
    colour = cv2.imread(str(samples / "depth/kinect_rgb.tiff"))
    pipeline = Pipeline.of(
        [{"op": "depth_to_cloud", "from": ["depth", "colour"]}], inputs=["depth", "colour"]
    )
    camera = Calibration(640, 480, (525, 0, 320, 0, 525, 240, 0, 0, 1))
    cloud = pipeline.compile(runtime, camera)(depth, colour, encoding=[encoding, "bgr8"])
    expected = (
        PointCloud.from_path(samples / "depth/kinect_cloud.pcd").numpy(("x", "y", "z")).reshape(480, 640, 3)
    )
    assert_within(cloud[..., :3], expected.astype(np.float32), 1e-6)
    assert np.array_equal(cloud.view(np.uint8)[..., 12:15], colour)
    assert pipeline.kinds == {"depth_to_cloud": "xyzrgb"}


@pytest.mark.parametrize(("pattern", "bits"), [("rggb", 8), ("gbrg", 16)])
def test_edge_aware_debayer_is_opencvs(runtime, pattern, bits):
    mosaic = noise(131, 20, f"mono{bits}")
    ours = run(runtime, {"op": "debayer", "method": "edge_aware"}, mosaic, f"bayer_{pattern}{bits}")
    assert_within(ours, cv2.cvtColor(mosaic, getattr(cv2, f"COLOR_Bayer{pattern.upper()}2RGB_EA")))


def test_bayer_to_mono_is_within_two_levels_of_opencv(cpu):
    mosaic = noise(131, 20, "mono8")
    ours = interpreted(cpu, {"op": "convert", "to": "mono8"}, mosaic, "bayer_rggb8")
    assert_within(ours, cv2.cvtColor(mosaic, cv2.COLOR_BayerRGGB2GRAY), 2)


def test_nv24_has_a_u_and_v_for_each_pixel(runtime):
    mosaic = noise(67, 18, "mono8")
    luma = mosaic[:6].ravel()
    u, v = mosaic[6:].reshape(-1, 2).T
    doubled = np.stack([luma, u, luma, v], axis=1).reshape(6, -1, 2)
    expected = cv2.cvtColor(doubled, cv2.COLOR_YUV2RGB_YUY2)[:, ::2]
    for way in (run, interpreted):
        assert_within(way(runtime, {"op": "convert", "to": "rgb8"}, mosaic, "nv24"), expected)


@pytest.mark.parametrize(
    "before",
    [
        [{"op": "convert", "to": "32FC1"}],
        [{"op": "convert", "to": "32FC1"}, {"op": "median"}, {"op": "resize", "scale": 1}],
        [{"op": "gaussian", "size": 3, "to": "float32"}, {"op": "threshold", "value": 9, "type": "tozero"}],
        [{"op": "convert", "to": "32FC1"}, {"op": "convolve", "kernel": [[0.001]]}],
        [{"op": "normalise", "scale": 0.001}],
    ],
)
def test_millimetres_become_metres_whatever_type_they_pass_through(cpu, before):
    camera = Calibration(8, 6, (5, 0, 4, 0, 5, 3, 0, 0, 1))
    depth = np.full((6, 8), 2000, np.uint16)
    points = interpreted(cpu, [*before, {"op": "depth_to_cloud"}], depth, "16UC1", camera)
    np.testing.assert_allclose(points[0, 0, :3], [-1.6, -1.2, 2], rtol=1e-5)


def test_metres_that_were_rounded_to_integers_are_refused_as_depth(cpu):
    camera = Calibration(8, 6, (5, 0, 4, 0, 5, 3, 0, 0, 1))
    stages = [{"op": "convert", "to": "16UC1"}, {"op": "depth_to_cloud"}]
    with pytest.raises(InputError, match="whole metres"):
        interpreted(cpu, stages, np.full((6, 8), 2.5, np.float32), camera=camera)
