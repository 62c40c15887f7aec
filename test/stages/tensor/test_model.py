"""Files that cannot be run get an error that names the file and the cause."""

import random

import numpy as np
import onnx
import pytest

from accel_ros import Pipeline
from accel_ros.bench.graphs import Graph
from accel_ros.errors import InputError
from accel_ros.stages.tensor import importer

FILTERS = np.ones((4, 3, 3, 3), np.float32)
STEP = np.float32(0.1)


def saved(folder, build, shape=(1, 3, 8, 8), opset=17):
    graph = Graph()
    build(graph)
    # Inference gives no shape to the output of a faulty graph, and a file must state one.
    model = onnx.load(graph.save(folder / "model.onnx", shape, opset))
    model.graph.output[0].type.tensor_type.shape.dim.add()
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def convolution(g, **attributes):
    return g("Conv", "image", FILTERS, **attributes)


def with_external_weights(folder, location=None):
    path = saved(folder, convolution)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights", size_threshold=0)
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location or "weights"
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda g: g("Softmax", g("Sigmoid", "image")), "unsupported operator Sigmoid, Softmax"),
        (lambda g: g("Conv", "image", FILTERS[:, :2]), 'Conv "conv0": 4 filters of 2 channels'),
        (lambda g: g("Conv", "image", "image"), "must be constants"),
        (lambda g: g("Conv", "image", FILTERS, np.ones(3, "f4")), "3 values for 4 channels"),
        (lambda g: g("Conv", "image", FILTERS[0]), "two dimensions"),
        (lambda g: convolution(g, strides=[0, 1]), "strides and dilations must be from 1"),
        (lambda g: convolution(g, dilations=[9, 9]), "larger than its input"),
        (lambda g: convolution(g, pads=[30_000] * 4), "past the limit"),
        (lambda g: convolution(g, auto_pad="AROUND"), "unknown auto_pad"),
        (lambda g: g("Add", convolution(g), "image"), "must be the same"),
        (lambda g: g("Add", "image", np.ones(8, "f4")), "not one value a channel"),
        (lambda g: g("Reshape", "image", np.array([3, -1])), "to one row"),
        (lambda g: g("ReduceMean", "image", axes=[1]), "rows and columns"),
        (lambda g: g("MatMul", "image", np.ones((8, 2), "f4")), "expected 2 dimensions"),
        (lambda g: g("Gemm", g("Flatten", "image"), np.ones((8, 2), "f4")), "a row of 192 values"),
        (lambda g: g("QuantizeLinear", "image", STEP), "no DequantizeLinear follows"),
        (lambda g: g("QuantizeLinear", "image", np.float32(0)), "one positive scale"),
        (lambda g: g("QuantizeLinear", "image", STEP, np.int16(0)), "int8 or uint8"),
        (lambda g: g("DequantizeLinear", g("QuantizeLinear", "image", STEP), 2 * STEP), "differ"),
    ],
)
def test_what_cannot_run_is_named_at_load_time(tmp_path, build, cause):
    with pytest.raises(InputError, match=rf"model\.onnx: .*{cause}"):
        importer.load(saved(tmp_path, build))


@pytest.mark.parametrize("shape", [(2, 3, 8, 8), (3, 8, 8)])
def test_the_input_is_one_image(tmp_path, shape):
    with pytest.raises(InputError, match="1xCxHxW"):
        importer.load(saved(tmp_path, lambda g: g("Relu", "image"), shape))


def test_several_outputs_are_refused(tmp_path):
    path = saved(tmp_path, lambda g: g("Relu", convolution(g)))
    model = onnx.load(path)
    model.graph.output.add(name="conv0")
    onnx.save(model, path)
    with pytest.raises(InputError, match=r"relu1.*conv0.*keep one"):
        importer.load(path)


def test_weights_may_lie_beside_the_model(tmp_path):
    np.testing.assert_array_equal(
        importer.load(with_external_weights(tmp_path)).constants["constant0"], FILTERS
    )


@pytest.mark.parametrize("location", ["../weights", "{}/weights", "link"])
def test_weights_outside_the_folder_are_refused(tmp_path, location):
    (tmp_path / "weights").write_bytes(FILTERS.tobytes())
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/link").symlink_to(tmp_path / "weights")
    with pytest.raises(InputError, match="outside the model's folder"):
        importer.load(with_external_weights(tmp_path / "inner", location.format(tmp_path)))


def test_weights_that_are_missing_or_cut_short_are_reported(tmp_path):
    path = with_external_weights(tmp_path)
    (tmp_path / "weights").write_bytes(b"abcd")
    with pytest.raises(InputError, match="damaged"):
        importer.load(path)
    (tmp_path / "weights").unlink()
    with pytest.raises(InputError, match='"weights", which is missing'):
        importer.load(path)


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs.github.com/spec/v1\n", b"PK\3\4"])
def test_another_kind_of_file_is_not_a_model(tmp_path, content):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(InputError, match=r"damaged, or not an ONNX model|a Git LFS pointer"):
        importer.load(tmp_path / "model.onnx")


def test_a_model_with_altered_bytes_runs_or_is_refused(cpu, tmp_path):
    def build(g):
        x = g("DequantizeLinear", g("QuantizeLinear", "image", STEP, np.int8(3)), STEP, np.int8(3))
        weights = g("DequantizeLinear", np.ones((3, 3, 1, 1), np.int8), np.ones(3, "f4"), axis=0)
        x = g("Add", g("Conv", x, weights, strides=[1, 1], group=1), x)
        x = g("AveragePool", g("Clip", x, STEP), kernel_shape=[3, 3], strides=[4, 4], pads=[1] * 4)
        g("Gemm", g("Reshape", x, np.array([1, -1])), np.ones((1, 12), "f4"), transB=1)

    path, dice, refused = saved(tmp_path, build), random.Random(7), 0
    sound, image = path.read_bytes(), cpu.zeros((8, 8, 3), np.float32)
    for _ in range(rounds := 1000):
        damaged, at = bytearray(sound), dice.randrange(len(sound))
        damaged[at] = dice.choice([0, 1, 2, 127, 255, dice.randrange(256)])
        path.write_bytes(damaged[: at if dice.random() < 0.05 else None])
        try:
            layers = importer.layers_of(importer.load(path), 3, 8, 8)
        except InputError as error:
            assert str(error).startswith(str(path))
            refused += 1
        else:
            network = Pipeline.of([{"op": "network", "model": str(path)}]).compile(cpu)
            assert network.on_device(image.as_image())["network"].download().shape == layers[-1].result.shape
    assert rounds / 2 < refused < rounds
