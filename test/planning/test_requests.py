"""What the C++ components get from Python, which CI can check without rclcpp."""

import json
import math
import sys

import pytest
from pipelines import generic

from accel_ros.declarations.sealed import seal
from accel_ros.errors import InputError
from accel_ros.geometry.camera import Calibration
from accel_ros.planning import camera_info, requests

LENS = Calibration(64, 48, (60, 0, 32, 0, 60, 24, 0, 0, 1), (0.0,) * 5)


def answer(cpu, name, encoding="rgb8", **options):
    request = {
        "pipeline": f"accel_ros::{name}",
        "device": cpu.device.fingerprint,
        "inputs": [f"64x48:{encoding}"],
        "cameras": [camera_info.of(LENS)],
        "options": options,
    }
    with generic():
        return json.loads(seal(requests.answer(request)))


def test_a_camera_with_no_distortion_gets_a_plan_that_passes_its_image_on(cpu):
    found = answer(cpu, "RectifyNode")
    assert found["plan"]["outputs"][0]["buffer"] == found["plan"]["inputs"][0]["buffer"]
    assert found["executable"]["commands"] == []


def test_a_resize_comes_with_its_binary_and_camera_info_and_its_request_has_no_defaults(cpu):
    found = answer(cpu, "ResizeNode", scale_width=0.5, scale_height=1, interpolation=5)
    assert found["plan"]["outputs"][0]["shape"] == [48, 32, 3]
    assert found["executable"]["programs"][0]["code"]
    (info,) = found["executable"]["camera_info"].values()
    assert (info["width"], info["k"][0], info["k"][4]) == (32, 30, 60)
    assert found["request"]["options"] == {"scale_width": 0.5, "interpolation": 5}
    assert any("using the nearest, linear" in warning for warning in found["warnings"])


def test_a_crop_is_stated_in_the_region_and_the_binning(cpu):
    found = answer(cpu, "CropDecimateNode", offset_x=8, width=32, decimation_y=2)
    (info,) = found["executable"]["camera_info"].values()
    assert (info["roi"], info["binning"], info["do_rectify"]) == ([8, 0, 32, 48], [1, 2], True)


@pytest.mark.parametrize(
    ("name", "encoding", "options", "cause"),
    [
        ("ResiseNode", "rgb8", {}, 'did you mean "accel_ros::ResizeNode"'),
        ("ResizeNode", "rgb8", {"widht": 3}, 'did you mean "width"'),
        ("ResizeNode", "rgb8", {"width": "wide"}, "must be like -1"),
        ("ResizeNode", "64FC1", {}, "needs the Python node"),
        ("CropDecimateNode", "rgb8", {"offset_x": 64}, "outside the image"),
    ],
)
def test_what_cannot_be_planned_is_named(cpu, name, encoding, options, cause):
    with pytest.raises(InputError, match=cause):
        answer(cpu, name, encoding, **options)


def test_a_file_for_cpp_has_only_numbers_that_json_has():
    text = seal({"numbers": [math.inf, -math.inf, 0.5]})
    assert json.loads(text)["numbers"] == [sys.float_info.max, -sys.float_info.max, 0.5]


def test_a_file_that_was_edited_after_it_was_loaded_is_not_planned(tmp_path):
    (tmp_path / "p.yaml").write_text("{format: 1, stages: [{op: box}]}")
    with pytest.raises(InputError, match="has changed since it was loaded"):
        requests.answer({"pipeline": "sha256:0", "file": str(tmp_path / "p.yaml")})
