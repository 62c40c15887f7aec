"""What the `pipeline` node publishes of a model's results."""

import importlib.util
import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from camera_rig import DEVICE, Camera
from rclpy.parameter import Parameter
from ros_rig import image_array
from sensor_msgs.msg import Image
from small_models import constant_model, stages_for, yolo

from accel_ros.errors import AccelError
from accel_ros.formats import images
from accel_ros.nodes.pipeline import PipelineNode
from accel_ros.testing import Harness, image_message

EXAMPLE = Path(__file__).parents[2] / "examples/detector/export_detr.py"
IMAGE = np.full((64, 128, 3), 40, np.uint8)
BOXES = {"output0": yolo([[20, 30, 10, 8, 0.9, 1], [44, 36, 12, 16, 0.5, 0]], 2)}
DETECT = {"op": "detections", "layout": "yolo"}


@pytest.fixture
def vision_msgs():
    return pytest.importorskip("vision_msgs.msg", reason="no registry has vision_msgs; source a ROS that has")


def pipeline(folder, outputs, stage, **metadata):
    stages = stages_for(constant_model(folder, outputs, **metadata), stage)
    (folder / "pipeline.yaml").write_text(json.dumps({"format": 1, "stages": stages}))
    return str(folder / "pipeline.yaml")


def rows_of(message):
    boxes = [
        (each.results[0].hypothesis, each.bbox, each.bbox.center.position) for each in message.detections
    ]
    return [(best.class_id, best.score, at.x, at.y, box.size_x, box.size_y) for best, box, at in boxes]


def test_detections_have_the_images_header_and_the_models_names(rig, vision_msgs):
    file = pipeline(rig.folder, BOXES, DETECT, names={0: "cat", 1: "dog"})
    node = rig.start("pipeline", pipeline=file, device=DEVICE)
    camera, results = Camera(rig, "/image"), rig.collect(vision_msgs.Detection2DArray, "/output")
    message = camera.ask(results, IMAGE, "rgb8")
    assert rows_of(message) == [("dog", pytest.approx(0.9), 40, 28, 20, 16), ("cat", 0.5, 88, 40, 24, 32)]
    assert message.header.frame_id == "camera"
    assert message.detections[0].header == message.header
    assert "model.onnx runs on onnxruntime, with" in node.log
    drawn = image_array(camera.ask(rig.collect(Image, "/output/overlay"), IMAGE, "rgb8"))
    assert (drawn[55, 80] != 40).any() and (drawn[50, 80] == 40).all()
    assert rig.set("pipeline", {"stages.detections.threshold": 0.95}).successful
    assert rows_of(camera.ask(results, IMAGE, "rgb8")) == []


def test_a_classification_lists_the_best_classes(rig, vision_msgs):
    logits = {"out": np.log(np.float32([[0.1, 0.7, 0.2]]))}
    file = pipeline(rig.folder, logits, {"op": "classify", "top": 2, "names": ["a", "b"]})
    rig.start("pipeline", pipeline=file, device=DEVICE)
    message = Camera(rig, "/image").ask(rig.collect(vision_msgs.Classification, "/output"), IMAGE, "rgb8")
    assert [(each.class_id, round(each.score, 5)) for each in message.results] == [("b", 0.7), ("2", 0.2)]


def test_a_class_image_has_an_overlay(rig):
    labels = np.zeros((1, 64, 64), np.uint8)
    labels[0, :, 32:] = 2
    rig.start("pipeline", pipeline=pipeline(rig.folder, {"out": labels}, {"op": "argmax"}), device=DEVICE)
    camera = Camera(rig, "/image")
    classes = image_array(camera.ask(rig.collect(Image, "/output"), IMAGE, "rgb8")).reshape(64, 128)
    assert (classes == np.repeat([0, 2], 64)).all()
    drawn = image_array(camera.ask(rig.collect(Image, "/output/overlay"), IMAGE, "rgb8"))
    np.testing.assert_array_equal((drawn != IMAGE).any(axis=2), classes > 0)


def test_a_model_that_a_parameter_chose_is_not_loaded_again_when_another_option_changes(tmp_path):
    (tmp_path / "other").mkdir()
    other = constant_model(tmp_path / "other", {"out": np.full((1, 1, 8, 8), 2, "f4")})
    file = pipeline(tmp_path, {"out": np.zeros((1, 1, 8, 8), "f4")}, {"op": "argmax"})
    with Harness(PipelineNode, {"pipeline": file, "device": DEVICE, "stages.network.model": other}) as node:
        Path(other).unlink()
        for threshold, label in (("3", 0), ("1e-3", 1), (3.0, 0), ("", 1)):
            (answer,) = node.node.set_parameters([Parameter("stages.argmax.threshold", value=threshold)])
            assert answer.successful, answer.reason
            assert (image_array(node.send(image_message(IMAGE, "rgb8"))[0]) == label).all()


def test_without_vision_msgs_the_node_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "vision_msgs.msg", None)
    with pytest.raises(AccelError, match=r"apt install ros-\$ROS_DISTRO-vision-msgs"):
        Harness(PipelineNode, {"pipeline": pipeline(tmp_path, BOXES, DETECT), "device": DEVICE})


@pytest.mark.vendors
@pytest.mark.timeout(900)
def test_detr_finds_the_boxes_that_its_own_code_finds(rig, cpu, data):
    """Through the node where vision_msgs is sourced, and else through the same pipeline from Python."""
    import torch
    from transformers import DetrImageProcessor

    from accel_ros import Pipeline

    example = runpy.run_path(str(EXAMPLE))
    model = example["pretrained"]()
    file = example["export"](model, rig.folder, 480, 320)
    processor = DetrImageProcessor(size={"width": 480, "height": 320})
    if importlib.util.find_spec("vision_msgs"):
        from vision_msgs.msg import Detection2DArray

        rig.start("pipeline", pipeline=file, device=DEVICE)
        camera, results = Camera(rig, "/image"), rig.collect(Detection2DArray, "/detections")

        def detect(photo):
            return rows_of(camera.ask(results, photo, "rgb8"))
    else:
        compiled = Pipeline.load(file).compile(cpu)

        def detect(photo):
            found = compiled(photo, encoding="rgb8").tolist()
            return [(model.config.id2label[label], score, *box) for *box, score, label in found]

    matched = []
    for name in ("stereo/motorcycle_left.png", "depth/kinect_rgb.tiff", "camera/plumb_bob/image_raw.jpg"):
        photo = np.ascontiguousarray(
            np.atleast_3d(images.read(data / name).pixels)[..., :3] * np.ones(3, "u1")
        )
        height, width = photo.shape[:2]
        with torch.inference_mode():
            outputs = model(**processor(images=photo, return_tensors="pt"))
        (theirs,) = processor.post_process_object_detection(outputs, 0.9, [(height, width)])
        ours = detect(photo)
        for label, score, corners in zip(
            *(theirs[key].tolist() for key in ("labels", "scores", "boxes")), strict=True
        ):
            low, high = np.clip(np.reshape(corners, (2, 2)), 0, (width, height))
            expected = np.r_[(low + high) / 2, high - low]
            alike = [row for row in ours if row[0] == model.config.id2label[label]]
            nearest = min(alike, key=lambda row: abs(row[2:] - expected).max())
            assert abs(nearest[2:] - expected).max() < 0.01 * width
            assert abs(nearest[1] - score) < 0.1
            matched.append(nearest[0])
    assert "motorcycle" in matched
