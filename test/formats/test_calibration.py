import json
import random

import cv2
import numpy as np
import pytest
import yaml
from mutation import damaged

from accel_ros.errors import InputError
from accel_ros.formats.calibration import read
from accel_ros.geometry.camera import Calibration

K = "K: [5, 0, 3, 0, 5, 2, 0, 0, 1]\n"
INI = "[image]\ncamera matrix\n5 0 3 0 5 2 0 0 1\ndistortion\n"
PLAIN = Calibration(6, 4, (5, 0, 3, 0, 5, 2, 0, 0, 1), (0.1, 0, 0, 0, 0))


def ros_yaml(camera):
    names = {"camera_matrix": camera.k, "distortion_coefficients": camera.d}
    names |= {"rectification_matrix": camera.r, "projection_matrix": camera.p}
    head = {"image_width": camera.width, "image_height": camera.height, "distortion_model": camera.model}
    return yaml.safe_dump(head | {name: {"data": list(values)} for name, values in names.items()})


def message(camera):
    head = {"width": camera.width, "height": camera.height, "distortion_model": camera.model}
    return head | {name: list(getattr(camera, name)) for name in "kdrp"}


def ini(camera):
    names = {"width": [camera.width], "height": [camera.height], "camera matrix": camera.k}
    names |= {"distortion": camera.d, "rectification": camera.r, "projection": camera.p}
    return "# a comment\n[image]\n" + "".join(f"{k}\n{' '.join(map(repr, v))}\n\n" for k, v in names.items())


def opencv(suffix):
    def write(camera):
        storage = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
        storage.write("image_width", camera.width)
        storage.write("image_height", camera.height)
        for name, values in {
            "cameraMatrix": camera.k,
            "distCoeffs": camera.d,
            "R": camera.r,
            "P": camera.p,
        }.items():
            storage.write(name, np.array([values]))
        return storage.releaseAndGetString()

    return write


LAYOUTS = {
    "ros": ros_yaml,
    "ini": ini,
    "json": lambda camera: json.dumps(message(camera), indent="\t"),
    "echo": lambda camera: yaml.safe_dump(message(camera)) + "---\n",
    "opencv-yaml": opencv(".yaml"),
    "opencv-xml": opencv(".xml"),
    "opencv-json": opencv(".json"),
}


def random_camera(seed):
    rng = np.random.default_rng(seed)
    model, count = [("plumb_bob", 5), ("rational_polynomial", 8)][seed % 2]
    k, d, r, p = (rng.normal(size=n) * 10.0 ** rng.integers(-7, 4, n) for n in (9, count, 9, 12))
    return Calibration(*rng.integers(1, 5000, 2).tolist(), k, d, r, p, model)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_back_what_was_written(tmp_path, layout):
    for seed in range(12):
        camera, path = random_camera(seed), tmp_path / "camera.txt"
        text = LAYOUTS[layout](camera).replace("\n", ["\n", "\r\n"][seed // 6])
        path.write_bytes(text.encode(["utf-8", "utf-8-sig", "utf-16"][seed % 3]))
        assert read(path) == camera


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path, layout):
    rng, path, refused = random.Random(layout), tmp_path / "camera.txt", 0
    for seed in range(60):
        text = LAYOUTS[layout](random_camera(seed))
        at = rng.randrange(len(text))
        path.write_text(
            text[:at] + rng.choice(["", "x", "[", "\n", "-", "1e999", ": "]) + text[at + rng.randrange(30) :]
        )
        try:
            read(path)
        except InputError as error:
            refused += 1
            assert str(path) in str(error)
    assert refused > 20


def test_binning_and_region_are_read(tmp_path):
    extra = {"binning_x": 2, "binning_y": 0, "roi": {"x_offset": 4, "y_offset": 6, "width": 20, "height": 10}}
    (path := tmp_path / "info.json").write_text(json.dumps(message(random_camera(0)) | extra))
    assert (read(path).binning, read(path).roi) == ((2, 1), (4, 6, 20, 10))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("K: [0, 0, 0, 0, 0, 0, 0, 0, 0]\nD: []", ":1: the camera is not calibrated"),
        ("D: []\nK: [1, 2]", ':2: "K" has 2 numbers, not 9'),
        ("K: [1]\nprojecton_matrix: [1]", ':2: unknown key "projecton_matrix"'),
        ("K: [1]\nK: [1]", ':2: duplicate key "K"'),
        ("K: [5, 0, 0, 0, 5, 0, 3, 2, 1]\nD: []", ":1: the matrix K is transposed"),
        (K + "D: []\ncamera_matrix: [1]", ':3: "camera_matrix" contradicts "K"'),
        (
            K + "D: {rows: 1, cols: 5, data: [0,1, 0, 0, 0, 0]}",
            ':2: "D" has 6 numbers, but rows and cols say 5',
        ),
        (K + "D: []\nroi: {xoffset: 4}", ':3: unknown key "xoffset"'),
        (INI + "nan 0.1 0 0 0", ':5: "distortion" must be a number, but is "nan"'),
        (INI + "O.2 0.1 0 0 0", ':5: "distortion" must be a number, but is "O.2"'),
        ("format: 1", "not a camera calibration"),
        ("[image]\nwidth\n1\n[left]\ndistortion\n0 0\n[right]\ndistortion\n0 0", ':8: a second "distortion"'),
    ],
)
def test_a_wrong_file_is_refused_with_line_and_cause(tmp_path, text, cause):
    (path := tmp_path / "camera.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read(path)


@pytest.mark.parametrize(
    ("name", "width", "model", "fx", "doubt"),
    [
        ("camera/calibrations/calib5.ini", 640, "plumb_bob", 262.927429, None),
        ("camera/calibrations/calib8.ini", 640, "rational_polynomial", 262.927429, None),
        ("camera/calibrations/oak_right.yaml", 1280, "plumb_bob", 833.04045, None),
        ("camera/calibrations/rational_polynomial_left.json", 1920, "rational_polynomial", 831.026306, None),
        ("camera/plumb_bob/camera_info.json", 640, "plumb_bob", 478.710327, None),
        ("camera/fisheye_car/front.yaml", 960, "equidistant", 302.453060, "names no model"),
        ("camera/fisheye_chessboard/ost.yaml", 800, "plumb_bob", 80.425769, "says plumb_bob but has four"),
        ("depth/kinect_intrinsics.xml", 0, "plumb_bob", 525, None),
    ],
)
def test_recorded_calibrations_are_read_and_doubts_are_named(data, caplog, name, width, model, fx, doubt):
    camera = read(data / name)
    assert (camera.width, camera.model, camera.fx) == (width, model, pytest.approx(fx))
    assert doubt in caplog.text if doubt else not caplog.text


def test_the_header_that_opencv_4_writes_is_read(tmp_path):
    body = opencv(".yaml")(camera := random_camera(1)).partition("---\n")[2]
    for header in ("%YAML:1.0\n---\n", "%YAML:1.0\n"):
        (path := tmp_path / "camera.yaml").write_text(header + body)
        assert read(path) == camera


@pytest.mark.parametrize(
    "text",
    [
        "mtx: [[5, 0, 3], [0, 5, 2], [0, 0, 1]]\ndist: [[0.1, 0, 0, 0, 0]]\nimage_size: [6, 4]",
        "%YAML:1.0\nCameraMat: [5, 0, 3, 0, 5, 2, 0, 0, 1]\nDistCoeff: [0.1, 0, 0, 0, 0]\nImageSize: [6, 4]",
        K + "dist_coeffs: [1e-1, 0, 0, 0, 0]\ncameraResolution: [6, 4]\nfisheye_model: no",
        '{\n\t// flags: 0\n"K": [5, 0, 3, 0, 5, 2, 0, 0, 1], "D": [0.1, 0, 0, 0, 0], "image_size": [6, 4]}',
    ],
    ids=range(4),
)
def test_the_names_and_comments_of_other_tools_are_read(tmp_path, text):
    (path := tmp_path / "camera.txt").write_text(text)
    assert read(path) == PLAIN


def test_the_cameras_pose_is_not_taken_for_its_rectification(tmp_path, caplog):
    text = K + "D: [0.1, 0, 0, 0, 0]\nimage_size: [6, 4]\nR: [0, 1, 0, -1, 0, 0, 0, 0, 1]\n"
    (path := tmp_path / "camera.yaml").write_text(text)
    assert read(path).r[1] == 1 and not caplog.text
    path.write_text(text + "T: [1, 0, 0]")
    assert read(path) == PLAIN and "camera.yaml:4 has R beside a translation" in caplog.text


def test_plumb_bob_with_four_coefficients_is_read_with_a_warning(tmp_path, caplog):
    (path := tmp_path / "camera.yaml").write_text(K + "D: [0.1, 0.2, 0, 0]\ndistortion_model: plumb_bob")
    camera = read(path)
    assert (camera.model, camera.d) == ("plumb_bob", (0.1, 0.2, 0, 0))
    assert "camera.yaml:3 says plumb_bob but has four coefficients" in caplog.text


def test_pcls_xml_gives_its_depth_camera_and_any_damage_is_read_or_refused_by_name(tmp_path):
    rng, path, refused = random.Random(0), tmp_path / "camera.xml", 0
    tags = [f"{part}_{axis}" for part in ("focal_length", "principal_point") for axis in "xy"]
    for _ in range(100):
        cameras = {name: [rng.uniform(1, 999) for _ in tags] for name in ("rgb", "depth")}
        text = ""
        for name, values in cameras.items():
            inner = "".join(f"<{tag}>{value}</{tag}>\n" for tag, value in zip(tags, values, strict=True))
            text += f"<{name}>\n{inner}</{name}>\n"
        path.write_text(text)
        camera = read(path)
        assert [camera.fx, camera.fy, camera.cx, camera.cy] == cameras["depth"]
        path.write_bytes(damaged(text.encode(), rng))
        try:
            read(path)
        except InputError as error:
            refused += 1
            assert str(path) in str(error)
    assert refused > 50


def test_no_d_means_no_distortion_unless_it_may_go_by_another_name(tmp_path):
    path = tmp_path / "camera.yaml"
    path.write_text("K: [50, 0, 32, 0, 50, 24, 0, 0, 1]\n")
    assert (read(path).fx, read(path).d) == (50, ())
    for other in ("k1: -0.2", "lens_distortion: [-0.2, 0, 0, 0, 0]"):
        path.write_text(f"K: [50, 0, 32, 0, 50, 24, 0, 0, 1]\n{other}\n")
        with pytest.raises(InputError, match="may be the distortion"):
            read(path)
