"""`{op: network}` in a pipeline, and the ResNet-18 example."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest

from accel_ros import AccelError, Pipeline
from accel_ros.bench import graphs
from accel_ros.cli import main

EXAMPLE = Path(__file__).parents[3] / "examples/resnet18/classify.py"
RANDOM = np.random.default_rng(3)


def pipeline_file(folder, shape=(1, 3, "rows", "columns"), stages=("{op: normalise}",), options=""):
    graph = graphs.Graph()
    graph("Relu", graph("Conv", "image", RANDOM.standard_normal((5, shape[1], 3, 3), np.float32)))
    graph.save(folder / "model.onnx", shape)
    stages = ", ".join([*stages, f"{{op: network, model: model.onnx{options}}}"])
    (folder / "pipeline.yaml").write_text(f"format: 1\nstages: [{stages}]\n")
    return folder / "pipeline.yaml"


def test_a_network_follows_image_stages_at_any_size_that_its_model_allows(runtime, tmp_path):
    stages = ("{op: resize, scale: 0.5, interpolation: nearest}", "{op: normalise, mean: 0.5}")
    compiled = Pipeline.load(pipeline_file(tmp_path, stages=stages)).compile(runtime)
    photos = [RANDOM.integers(0, 256, shape, np.uint8) for shape in [(12, 20, 3), (12, 20, 3), (30, 8, 3)]]
    for photo, found in zip(photos, [compiled(photo, encoding="rgb8") for photo in photos], strict=True):
        expected = graphs.reference(tmp_path / "model.onnx", photo[::2, ::2] / np.float32(255) - 0.5)
        np.testing.assert_allclose(found, expected, atol=1e-5, strict=True)


def test_a_float_image_of_one_channel_goes_straight_in(runtime, tmp_path):
    compiled = Pipeline.load(pipeline_file(tmp_path, (1, 1, 6, 9), stages=())).compile(runtime)
    image = RANDOM.standard_normal((6, 9), np.float32)
    np.testing.assert_allclose(compiled(image), graphs.reference(tmp_path / "model.onnx", image), atol=1e-5)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros((6, 9, 3), np.uint8), "takes a float32 image, not 9x6:8UC3; put `{op: normalise}` first"),
        (np.zeros((9, 6, 3), np.float32), "takes 9x6 with 3 channel.s., not 6x9 with 3"),
        (np.zeros((6, 9), np.float32), "with 3 channel.s., not 9x6 with 1"),
    ],
)
def test_an_image_that_does_not_fit_is_refused(cpu, tmp_path, image, cause):
    compiled = Pipeline.load(pipeline_file(tmp_path, (1, 3, 6, 9), stages=())).compile(cpu)
    with pytest.raises(AccelError, match=cause):
        compiled(image)


def test_loading_the_pipeline_names_an_unsupported_operator(tmp_path):
    path, graph = pipeline_file(tmp_path, options=", engine: builtin"), graphs.Graph()
    graph("Softmax", "image")
    graph.save(tmp_path / "model.onnx", (1, 3, "rows", "columns"))
    with pytest.raises(AccelError, match=r"pipeline\.yaml:2: .*model\.onnx: unsupported operator Softmax"):
        Pipeline.load(path)


def test_without_onnx_the_error_says_what_to_install(tmp_path, monkeypatch):
    path = pipeline_file(tmp_path)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(AccelError, match="pip install onnx"):
        Pipeline.load(path)


def test_explain_names_the_int8_path(tmp_path, capsys):
    path = pipeline_file(tmp_path, options=", int8: portable")
    graphs.quantise(tmp_path / "model.onnx", tmp_path / "model.onnx", [RANDOM.random((8, 8, 3), np.float32)])
    assert main(["explain", str(path), "--input", "8x8:rgb8", "--device", "cpu", "--json"]) == 0
    groups = json.loads(capsys.readouterr().out)["groups"]
    assert groups[-1]["stages"] == ["network"]
    assert "1x5x6x6: int8 (portable" in str(groups[-1])


@pytest.mark.vendors
@pytest.mark.parametrize("int8", [False, True], ids=["float", "int8"])
def test_resnet18_agrees_with_onnxruntime_on_photos(runtime, data, tmp_path, int8):
    example = runpy.run_path(str(EXAMPLE))
    photos = [
        *sorted(data.glob("photo/*")),
        data / "stereo/motorcycle_left.png",
        data / "depth/kinect_rgb.tiff",
    ]
    inputs = example["prepared"](runtime, photos)
    classify = Pipeline.load(example["export"](tmp_path, inputs if int8 else [])).compile(runtime)
    for photo, image in zip(photos, inputs, strict=True):
        logits = classify(cv2.imread(str(photo)), encoding="bgr8")
        expected = graphs.reference(tmp_path / "resnet18.onnx", image)
        assert logits.argmax() == expected.argmax()
        assert int8 or abs(logits - expected).max() < 1e-3


@pytest.mark.vendors
def test_the_example_names_what_it_sees(data, tmp_path):
    command = [sys.executable, EXAMPLE, data / "stereo/motorcycle_left.png", "--folder", tmp_path]
    assert "motorcycle_left.png: moped" in subprocess.check_output(command, text=True)


def test_float8_weights_keep_their_fractions(cpu, tmp_path):
    float8 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.FLOAT8E4M3FN)
    weights = np.array([0.25, -1.5], np.float32).astype(float8).reshape(2, 1, 1, 1)
    graph = graphs.Graph()
    graph("Conv", "image", graph("DequantizeLinear", weights, np.float32(2)))
    model = graph.save(tmp_path / "model.onnx", (1, 1, 2, 2), opset=19)
    found = Pipeline.of([{"op": "network", "model": str(model)}]).compile(cpu)(np.ones((2, 2), np.float32))
    assert found[0, :, 0, 0].tolist() == [0.5, -3]
