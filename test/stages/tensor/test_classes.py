"""`classify` and `argmax`."""

import cv2
import numpy as np
import pytest
from small_models import constant_model, stages_for

from accel_ros import Pipeline
from accel_ros.bench.graphs import Graph
from accel_ros.errors import InputError
from accel_ros.geometry.camera import Calibration

IMAGE = np.zeros((64, 128, 3), np.uint8)
RANDOM = np.random.default_rng(0)


def run(runtime, folder, output, **stage):
    stages = stages_for(constant_model(folder, {"out": output}), stage)
    return Pipeline.of(stages).compile(runtime)(IMAGE, encoding="rgb8")


def enlarged(plane, interpolation=cv2.INTER_LINEAR):
    """To the input's scale, and without the letterbox's padding."""
    return cv2.resize(plane, (128, 128), interpolation=interpolation)[32:96]


@pytest.mark.parametrize("classes", [5, 300])
def test_small_logits_are_enlarged_before_the_argmax(runtime, tmp_path, classes):
    logits = RANDOM.standard_normal((1, classes, 8, 8), np.float32)
    found = run(runtime, tmp_path, logits, op="argmax")
    assert found.dtype == (np.uint8 if classes == 5 else np.uint16)
    np.testing.assert_array_equal(found, np.argmax(list(map(enlarged, logits[0])), axis=0))


def test_one_channel_is_compared_with_a_threshold(cpu, tmp_path):
    logits = RANDOM.standard_normal((1, 1, 16, 16), np.float32)
    np.testing.assert_array_equal(run(cpu, tmp_path, logits, op="argmax"), enlarged(logits[0, 0]) > 0)
    found = run(cpu, tmp_path, logits, op="argmax", threshold=0.5)
    np.testing.assert_array_equal(found, enlarged(logits[0, 0]) > 0.5)


@pytest.mark.parametrize("shape", [(1, 16, 16), (1, 16, 16, 1)])
def test_labels_pass_through_unblended(cpu, tmp_path, shape):
    labels = RANDOM.integers(0, 400, (1, 16, 16))
    expected = enlarged(labels[0].astype(np.uint16), cv2.INTER_NEAREST)
    np.testing.assert_array_equal(run(cpu, tmp_path, labels.reshape(shape), op="argmax"), expected)


def test_fewer_names_than_labels_do_not_narrow_the_labels(cpu, tmp_path):
    found = run(cpu, tmp_path, np.full((1, 16, 16), 300), op="argmax", names=["floor", "wall"])
    np.testing.assert_array_equal(found, np.full((64, 128), 300))


def test_labels_in_the_padding_of_a_crop_are_not_put_on_the_image(runtime, tmp_path):
    model = constant_model(tmp_path, {"out": np.full((1, 16, 16), 7, np.uint8)})
    crop = {"op": "crop", "x": 43, "y": 5, "width": 21, "height": 50}
    found = Pipeline.of([crop, *stages_for(model, {"op": "argmax"})]).compile(runtime)(IMAGE, encoding="rgb8")
    expected = np.zeros((64, 128))
    expected[5:55, 43:64] = 7
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("shape", "task", "op", "right"),
    [((1, 84, 100), "detect", "argmax", "detections"), ((1, 10), "classify", "detections", "classify")],
)
def test_a_model_whose_metadata_names_another_task_is_an_error_at_load(tmp_path, shape, task, op, right):
    model = constant_model(tmp_path, {"out": np.zeros(shape, "f4")}, task=task)
    with pytest.raises(InputError, match=f"use `{right}`"):
        Pipeline.of(stages_for(model, {"op": op}))


def test_a_mask_goes_back_through_the_lens_and_is_zero_outside_a_crop(cpu, tmp_path):
    camera = Calibration(320, 240, (300, 0, 160, 0, 300, 120, 0, 0, 1), (-0.3, 0.1, 0, 0, 0))
    labels = np.zeros((1, 240, 160), np.uint8)
    labels[0, 30:200, :130] = 3
    model = constant_model(tmp_path, {"out": labels}, (160, 240))
    stages = [{"op": "rectify"}, {"op": "crop", "x": 160}, *stages_for(model, {"op": "argmax"})[1:]]
    found = Pipeline.of(stages).compile(cpu, camera)(np.zeros((240, 320, 3), np.uint8))
    k = np.reshape(camera.k, (3, 3))
    raw = np.float32(np.dstack(np.meshgrid(range(320), range(240)))).reshape(-1, 1, 2)
    places = cv2.undistortPoints(raw, k, np.array(camera.d), P=k).reshape(240, 320, 2) - np.float32([160, 0])
    assert (found != cv2.remap(labels[0], places, None, cv2.INTER_NEAREST)).mean() < 0.002


def test_classify_gives_the_best_classes_with_their_softmax(runtime, tmp_path):
    logits = RANDOM.standard_normal((1, 1000), np.float32) * 3
    found = run(runtime, tmp_path, logits, op="classify", top=4)
    best = np.argsort(-logits[0])[:4]
    assert found["label"].tolist() == best.tolist()
    np.testing.assert_allclose(found["score"], np.exp(logits[0, best]) / np.exp(logits).sum(), rtol=1e-4)


@pytest.mark.parametrize("after", [(), ("QuantizeLinear", "DequantizeLinear")])
def test_a_model_that_ends_in_a_softmax_gets_no_second_one(cpu, tmp_path, after):
    graph = Graph()
    scores = graph("Softmax", np.log(np.float32([[0.1, 0.7, 0.2]])))
    for operator in after:
        scores = graph(operator, scores, np.float32(0.01), np.uint8(0))
    outputs = {"out": scores}
    model = str(graph.save_with(tmp_path / "model.onnx", {"images": ("f4", (1, 3, 64, 64))}, outputs))
    found = Pipeline.of(stages_for(model, {"op": "classify"})).compile(cpu)(IMAGE, encoding="rgb8")
    np.testing.assert_allclose(found["score"], [0.7, 0.2, 0.1], rtol=1e-5)


@pytest.mark.parametrize(
    ("shape", "op", "cause"),
    [((1, 10), "argmax", "use `classify`"), ((1, 3, 8, 8), "classify", "as in 1x1000")],
)
def test_the_wrong_kind_of_model_is_an_error_at_load(tmp_path, shape, op, cause):
    with pytest.raises(InputError, match=cause):
        Pipeline.of(stages_for(constant_model(tmp_path, {"out": np.zeros(shape, "f4")}), {"op": op}))
