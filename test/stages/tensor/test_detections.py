"""`letterbox` and `detections`: each layout, and the way back to the camera's pixels."""

import cv2
import numpy as np
import onnx
import pytest
from numpy.lib.recfunctions import structured_to_unstructured
from small_models import constant_model, stages_for, yolo

from accel_ros import Pipeline
from accel_ros.bench.graphs import Graph
from accel_ros.errors import InputError
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format

IMAGE = np.zeros((64, 128, 3), np.uint8)  # letterboxed to 64x64, it is halved and has 16 rows above it
BOXES = np.float32([[20, 30, 10, 8, 0.9, 2], [44, 36, 12, 16, 0.6, 0]])
EXPECTED = [[40, 28, 20, 16, 0.9, 2], [88, 40, 24, 32, 0.6, 0]]
CORNERS = np.c_[BOXES[:, :2] - BOXES[:, 2:4] / 2, BOXES[:, :2] + BOXES[:, 2:4] / 2]
FRACTIONS = BOXES[None, :, :4] / 64
SCORES = np.float32([[0.01, 0.02, 0.9], [0.6, 0.1, 0.01]])
NAMES = {0: "person", 1: "it's a cat", 2: "dog"}


def detect(runtime, folder, outputs, options, image=IMAGE, size=(64, 64), **more):
    model = constant_model(folder, outputs, size, **more)
    compiled = Pipeline.of(stages_for(model, {"op": "detections", **options}, size)).compile(runtime)
    return structured_to_unstructured(compiled(image, encoding="rgb8"))


LAYOUTS = {
    "yolo": ("yolo", {"output0": yolo(BOXES, 80)}, {}),
    "yolo in float16": ("yolo", {"output0": yolo(BOXES, 3).astype("f2")}, {}),
    "yolo with masks": ("yolo", {"output0": yolo(BOXES, 3, 32), "output1": np.ones((1, 32, 4, 4), "f4")}, {}),
    "yolo with key points": (None, {"output0": yolo(BOXES, 3, 51)}, {"task": "pose", "names": NAMES}),
    "yolov5": (
        None,
        {"output0": np.c_[BOXES[:, :4], np.float32([0.9, 0.6]), np.eye(3, dtype="f4")[[2, 0]]][None]},
        {"stride": 32, "names": list(NAMES.values())},
    ),
    "end_to_end": (None, {"out": np.c_[CORNERS, BOXES[:, 4:]][None]}, {"task": "detect", "end2end": True}),
    "detr": (
        "detr",
        {"logits": np.log(np.c_[SCORES, 1 - SCORES.sum(1)])[None] + 3, "pred_boxes": FRACTIONS},
        {},
    ),
    "rt_detr": ("rt_detr", {"pred_boxes": FRACTIONS, "logits": np.log(SCORES / (1 - SCORES))[None]}, {}),
    "rt_detr as one tensor": ("rt_detr", {"output0": np.c_[FRACTIONS[0], SCORES][None]}, {}),
    "rt_detr as six columns": ("rt_detr", {"output0": np.c_[FRACTIONS[0], BOXES[:, 4:]][None]}, {}),
}


@pytest.mark.parametrize(("layout", "outputs", "metadata"), LAYOUTS.values(), ids=LAYOUTS)
def test_each_layout_gives_boxes_in_the_inputs_pixels(runtime, tmp_path, layout, outputs, metadata):
    found = detect(runtime, tmp_path, outputs, {"layout": layout} if layout else {}, **metadata)
    np.testing.assert_allclose(found, EXPECTED, atol=1e-3)


@pytest.mark.parametrize(("shape", "options"), [((1, 300, 6), {}), ((1, 7, 2100), {"layout": "yolov5"})])
def test_a_plain_detector_must_have_a_score_for_each_of_its_names(cpu, tmp_path, shape, options):
    with pytest.raises(InputError, match="for 3 classes takes"):
        detect(cpu, tmp_path, {"output0": np.zeros(shape, "f4")}, options, task="detect", names=NAMES)


def test_fewer_names_than_the_model_has_lose_no_class(cpu, tmp_path):
    found = detect(cpu, tmp_path, {"output0": yolo(BOXES, 3)}, {"names": ["a"]}, task="detect", names=NAMES)
    np.testing.assert_allclose(found, EXPECTED, atol=1e-3)


def test_fewer_names_than_a_model_with_no_metadata_has_lose_no_class_in_silence(cpu, tmp_path, caplog):
    options = {"layout": "yolo", "names": ["a"]}
    with_masks = {"output0": yolo(BOXES, 3, 32), "output1": np.ones((1, 32, 4, 4), "f4")}
    np.testing.assert_allclose(detect(cpu, tmp_path, with_masks, options), EXPECTED, atol=1e-3)
    assert "ignored" not in caplog.text
    detect(cpu, tmp_path, {"output0": yolo(BOXES, 3)}, options)
    assert "the last 2 values of each row" in caplog.text


SIX_COLUMNS = np.tile(np.c_[CORNERS, BOXES[:, 4:]], (150, 1))[None]
ONE_CLASS = np.float32([[[20, 30, 10, 8, 0.8, 0.5]]])


@pytest.mark.parametrize(
    ("output", "layout", "cause"),
    [
        (SIX_COLUMNS, "yolo", '"classes" given if they outnumber N'),
        (SIX_COLUMNS, "yolov5", "a score would be 2,"),
        (SIX_COLUMNS, "rt_detr", "a box would reach 50 times"),
        (ONE_CLASS, "end_to_end", "a label would be 0.5"),
        (np.c_[FRACTIONS[0], BOXES[:, 4:]][None], "end_to_end", "most boxes would end before they start"),
        (yolo(BOXES, 3), "yolov5", "a score would be 44,"),
        (yolo(BOXES, 3).transpose(0, 2, 1), "yolo", "a score would be 44,"),
        (yolo(BOXES, 1 + 2, 51), "yolo", 'a score would be 5,.*give "classes" if key points'),
    ],
)
def test_a_wrong_layout_that_fits_the_shape_is_an_error_at_load(tmp_path, output, layout, cause):
    model = constant_model(tmp_path, {"out": output})
    with pytest.raises(InputError, match=cause) as error:
        Pipeline.of(stages_for(model, {"op": "detections", "layout": layout}))
    assert '"out" (' in str(error.value)


@pytest.mark.parametrize(("last_logit", "right", "wrong"), [(9, "detr", "rt_detr"), (-7, "rt_detr", "detr")])
def test_one_detr_taken_for_the_other_gets_a_warning(cpu, tmp_path, caplog, last_logit, right, wrong):
    logits = np.tile(np.float32([-5, -6, last_logit]), (1, 100, 1))
    outputs = {"logits": logits, "pred_boxes": np.full((1, 100, 4), 0.5, "f4")}
    detect(cpu, tmp_path, outputs, {"layout": right})
    assert "may not fit" not in caplog.text
    detect(cpu, tmp_path, outputs, {"layout": wrong})
    assert f'in "{right}"' in caplog.text


def test_fractions_taken_for_pixels_get_a_warning(cpu, tmp_path, caplog):
    detect(cpu, tmp_path, {"out": np.c_[FRACTIONS[0], SCORES][None]}, {"layout": "yolov5"})
    assert "every box would lie within the first pixel" in caplog.text


def test_six_columns_may_be_a_yolov5_of_one_class(cpu, tmp_path):
    outputs = {"output0": np.float32([[[20, 30, 10, 8, 0.8, 0.5], [44, 36, 12, 16, 0.4, 0.5]]])}
    found = detect(cpu, tmp_path, outputs, {"layout": "yolov5"})
    np.testing.assert_allclose(found, [[40, 28, 20, 16, 0.4, 0]], atol=1e-3)


def test_rt_detr_gets_the_images_size_as_its_second_input(cpu, tmp_path):
    graph = Graph()
    size = graph("Cast", "orig_target_sizes", to=1)
    boxes = graph("Mul", np.float32([[[0.25, 0.5, 0.5, 0.75]]]), graph("Concat", size, size, axis=1))
    outputs = {"labels": graph("Identity", np.int64([[7]])), "boxes": boxes}
    outputs["scores"] = graph("Identity", np.float32([[0.5]]))
    inputs = {"images": ("f4", ("N", 3, 32, 64)), "orig_target_sizes": ("i8", ("N", 2))}
    model = str(graph.save_with(tmp_path / "model.onnx", inputs, outputs))
    stages = stages_for(model, {"op": "detections", "layout": "rt_detr"}, (64, 32))
    assert Pipeline.of(stages).compile(cpu)(IMAGE, encoding="rgb8").tolist() == [(48, 40, 32, 16, 0.5, 7)]


def suppressing_model(folder, axes, total=None):
    """It finds more boxes in a brighter image. Its output has these `axes`, and `total` rows if given."""
    graph = Graph()
    scores = graph("Mul", BOXES[None, None, :, 4], graph("ReduceMax", "images", keepdims=0))
    kept = graph("NonMaxSuppression", CORNERS[None], scores, np.int64([9]), *np.float32([[0.5], [0.5]]))
    rows = graph("Gather", np.c_[CORNERS, BOXES[:, 4:]], graph("Gather", kept, np.int64(2), axis=1))
    if total:
        filled = graph("Concat", rows, np.zeros((total, 6), "f4"), axis=0)
        rows = graph("Slice", filled, np.int64([0]), np.int64([total]))
    if len(axes) == 3:
        rows = graph("Unsqueeze", rows, np.int64([0]))
    path = graph.save_with(folder / "model.onnx", {"images": ("f4", (1, 3, 64, 64))}, {"out": rows})
    model = onnx.load(path)
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("out", onnx.TensorProto.FLOAT, axes))
    onnx.save(model, path)
    return str(path)


def test_oriented_boxes_are_not_read_as_upright_ones(cpu, tmp_path):
    with pytest.raises(InputError, match="holds oriented boxes"):
        detect(cpu, tmp_path, {"output0": yolo(BOXES, 3, 1)}, {"layout": "yolo"}, task="obb", names=NAMES)


@pytest.mark.parametrize("layout", ["yolov5", "rt_detr"])
def test_a_model_that_suppresses_for_itself_has_no_other_layout_of_six_columns(tmp_path, layout):
    model = suppressing_model(tmp_path, (1, 300, 6), 300)
    with pytest.raises(InputError, match="no NonMaxSuppression"):
        Pipeline.of(stages_for(model, {"op": "detections", "layout": layout}))


@pytest.mark.parametrize(
    ("axes", "total"),
    [
        (("n", 6), None),
        (("n", "k"), None),
        (("b", "n", 6), None),
        (("b", 300, 6), 300),
        (("b", "n", "k"), 2000),
    ],
)
def test_a_model_that_suppresses_for_itself_may_give_any_number_of_rows(cpu, tmp_path, axes, total):
    model = suppressing_model(tmp_path, axes, total)
    compiled = Pipeline.of(stages_for(model, {"op": "detections", "layout": "end_to_end"})).compile(cpu)
    assert [len(compiled(IMAGE + level, encoding="rgb8")) for level in (255, 0, 170)] == [2, 0, 1]


@pytest.mark.parametrize(("candidates", "limit"), [(400, 300), (100_000, 100)])
def test_suppression_is_opencvs_within_each_class(runtime, tmp_path, candidates, limit):
    random = np.random.default_rng(0)
    boxes = np.c_[random.uniform(16, 48, (candidates, 2)), random.uniform(4, 30, (candidates, 2))].astype(
        "f4"
    )
    scores = np.float32(0.3 + 0.7 * random.permutation(candidates) / candidates)
    labels = random.integers(0, 3, candidates)
    output = np.c_[boxes, np.eye(3, dtype="f4")[labels] * scores[:, None]].T[None]
    options = {"layout": "yolo", "iou": 0.5, "limit": limit}
    found = detect(runtime, tmp_path, {"output0": output}, options, np.zeros((64, 64, 3), np.uint8))
    apart = np.c_[boxes[:, :2] - boxes[:, 2:] / 2 + 100 * labels[:, None], boxes[:, 2:]]
    kept = np.ravel(cv2.dnn.NMSBoxes(apart.tolist(), scores.tolist(), 0.25, 0.5, top_k=2000))[:limit]
    np.testing.assert_allclose(found, np.c_[boxes, scores, labels][kept], atol=1e-4)


def test_boxes_are_cut_to_the_image_and_unusable_ones_are_dropped(cpu, tmp_path):
    boxes = [
        [4, 16, 16, 8, 0.9, 0],
        [30, 5, 8, 8, 0.8, 0],
        [np.nan, 30, 8, 8, 0.7, 0],
        [9, 30, 8, 8, np.nan, 0],
    ]
    found = detect(cpu, tmp_path, {"output0": yolo(boxes, 1)}, {"layout": "yolo"})
    np.testing.assert_allclose(found, [[12, 4, 24, 8, 0.9, 0]], atol=1e-4)


@pytest.mark.parametrize(
    "fit",
    [
        [{"op": "letterbox", "width": 64, "height": 64}],
        [{"op": "pad", "top": 16, "bottom": 16}],
        [{"op": "warp", "matrix": [[1, 0, 0], [0, 1, 16]], "width": 64, "height": 64}],
    ],
    ids=["letterbox", "pad", "warp"],
)
def test_boxes_are_cut_to_a_crop_and_those_in_its_padding_are_dropped(runtime, tmp_path, fit):
    """The model sees 64x32 pixels from (40, 20), with 16 rows of padding above and below."""
    in_padding = [[30, 6, 8, 8, 0.9, 0], [10, 52, 8, 8, 0.8, 0]]
    across_edges = [[30, 16, 8, 8, 0.75, 0], [62, 30, 12, 8, 0.5, 0]]
    model = constant_model(tmp_path, {"output0": yolo(in_padding + across_edges, 1)})
    crop = {"op": "crop", "x": 40, "y": 20, "width": 64, "height": 32}
    stages = [crop, *fit, *stages_for(model, {"op": "detections", "layout": "yolo"})[1:]]
    found = Pipeline.of(stages).compile(runtime)(IMAGE, encoding="rgb8")
    assert found.tolist() == [(70, 22, 8, 4, 0.75, 0), (100, 34, 8, 8, 0.5, 0)]


def test_the_padding_that_was_really_applied_is_undone(cpu, tmp_path):
    """3775x1571 becomes 1280x533, which leaves 373 rows above it and 374 below."""
    output = {"output0": yolo([[640, 373 + 533 / 4, 640, 533 / 4, 0.9, 0]], 1)}
    image = np.zeros((1571, 3775, 3), np.uint8)
    found = detect(cpu, tmp_path, output, {"layout": "yolo"}, image, (1280, 1280))
    np.testing.assert_allclose(found[0, :4], [3775 / 2, 1571 / 4, 3775 / 2, 1571 / 4], atol=0.01)


def test_letterbox_is_opencvs_resize_and_border(runtime):
    image = np.random.default_rng(0).integers(0, 256, (90, 37, 3), np.uint8)
    found = Pipeline.of([{"op": "letterbox", "width": 41, "height": 40}]).compile(runtime)(image)
    expected = cv2.copyMakeBorder(
        cv2.resize(image, (16, 40)), 0, 0, 12, 13, cv2.BORDER_CONSTANT, value=[114] * 3
    )
    np.testing.assert_allclose(found, expected, atol=1)


def test_a_box_goes_back_through_a_rotation(cpu, tmp_path):
    """A quarter turn anticlockwise takes the input's top right corner to the top left."""
    model = constant_model(tmp_path, {"output0": yolo([[4, 10, 8, 20, 0.5, 0]], 1)}, (64, 128))
    stages = [{"op": "rotate", "angle": 90}, *stages_for(model, {"op": "detections", "layout": "yolo"})[1:]]
    assert Pipeline.of(stages).compile(cpu)(IMAGE, encoding="rgb8").tolist() == [(118, 4, 20, 8, 0.5, 0)]


def test_letterbox_rectifies_only_the_pixels_that_it_keeps(runtime):
    camera = Calibration(192, 108, (150, 0, 96, 0, 150, 54, 0, 0, 1), (0.3, 0.1, 0, 0, 0))
    image = np.random.default_rng(0).integers(0, 256, (108, 192, 3), np.uint8)
    compiled = Pipeline.of([{"op": "rectify"}, {"op": "letterbox", "width": 64, "height": 64}]).compile(
        runtime, camera
    )
    rectified = Pipeline.of([{"op": "rectify"}]).compile(runtime, camera)(image)
    np.testing.assert_array_equal(compiled(image)[14:50], cv2.resize(rectified, (64, 36)))
    assert compiled.plan(Format.image(192, 108, "rgb8")).table_bytes < 192 * 108 * 2


def test_a_box_goes_back_through_every_stage_that_moved_it(cpu, tmp_path):
    camera = Calibration(320, 240, (300, 0, 160, 0, 300, 120, 0, 0, 1), (-0.3, 0.1, 0, 0, 0))
    image = np.zeros((240, 320, 3), np.uint8)
    image[50:70, 230:260] = 255
    moves = [
        {"op": "rectify"},
        {"op": "crop", "x": 40, "y": 10},
        {"op": "flip", "horizontal": True},
        {"op": "pad", "left": 20, "top": 6},
        {"op": "resize", "width": 320, "height": 192},
    ]
    seen = Pipeline.of(moves).compile(cpu, camera)(image)
    left, top, width, height = cv2.boundingRect(np.uint8(seen[..., 0] > 127))
    output = {"output0": yolo([[left + width / 2, top + height / 2, width, height, 0.9, 0]], 1)}
    stages = stages_for(constant_model(tmp_path, output, (320, 192)), {"op": "detections", "layout": "yolo"})
    (found,) = Pipeline.of([*moves, *stages[1:]]).compile(cpu, camera)(image).tolist()
    np.testing.assert_allclose(found[:2], [245, 60], atol=0.8)
    np.testing.assert_allclose(found[2:4], [31.5, 21.5], atol=2)  # the lens slants it, so its box grows


@pytest.mark.parametrize(
    ("shape", "layout", "cause"),
    [
        ((1, 300, 6), None, r'does not say what "out" \(1x300x6 float32\) holds; give "layout"'),
        ((1, 25200, 7), "yolo", r'"yolo" takes 1x\(4 \+ classes\)xN, but the model gives "out" \(1x25200x7'),
        ((1, 7, 8400), "yolov5", r"takes 1xNx\(5 \+ classes\)"),
        ((1, 300, 7), "end_to_end", "takes 1xNx6"),
        ((1, 100, 92), "detr", "and boxes of 1xNx4"),
    ],
)
def test_an_output_that_fits_no_layout_is_an_error_at_load(tmp_path, shape, layout, cause):
    model = constant_model(tmp_path, {"out": np.zeros(shape, "f4")})
    with pytest.raises(InputError, match=cause):
        Pipeline.of(stages_for(model, {"op": "detections"} | ({"layout": layout} if layout else {})))
