"""`accel-ros run` with a detector."""

import json

import cv2
import numpy as np
import pytest
from small_bags import image, play, record
from small_models import constant_model, stages_for, yolo

PHOTO = np.full((64, 128, 3), 40, np.uint8)
FOUND = [{"x": 88, "y": 40, "width": 24, "height": 32, "score": 0.5, "label": 1, "name": "dog"}]


@pytest.fixture
def detector(tmp_path):
    model = constant_model(tmp_path, {"output0": yolo([[44, 36, 12, 16, 0.5, 1]], 2)})
    (tmp_path / "names.txt").write_text("cat\r\ndog\r\n")
    (tmp_path / "in").mkdir()
    cv2.imwrite(str(tmp_path / "in/a.png"), PHOTO)
    stages = stages_for(model, {"op": "detections", "layout": "yolo", "names": "names.txt"})
    return f"stages: {json.dumps(stages)}"


def test_boxes_are_written_as_json_and_drawn(run, detector, tmp_path):
    for source, target in (("in/a.png", "a.json"), ("in/a.png", "a.png"), ("in", "out")):
        assert run(detector, source, "-o", target) == 0
    for folder in (tmp_path, tmp_path / "out"):
        assert json.loads((folder / "a.json").read_text()) == FOUND
        changed = (cv2.imread(str(folder / "a.png")) != PHOTO).any(axis=2)
        assert changed[55, 76:100].all() and changed[24:56, 76].all()
        assert not (changed[56:].any() or changed[:, :76].any() or changed[50, 80])


def test_a_bag_gets_a_topic_of_detections(run, detector, tmp_path):
    record(tmp_path / "bag", [("/camera/image", image(1500, PHOTO))])
    assert run(detector, "bag", "-o", "out") == 0
    (message,) = play(tmp_path / "out")["/camera/image/detections"]
    (found,) = message.detections
    assert (message.header.stamp.sec, message.header.frame_id) == (1, "optical")
    assert (found.results[0].hypothesis.class_id, found.bbox.center.position.x, found.bbox.size_y) == (
        "dog",
        88,
        32,
    )
