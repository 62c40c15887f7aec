"""Generated networks against onnxruntime, with the kernels for either kind of device."""

from functools import cache

import numpy as np
import onnxruntime
import pytest
from onnxruntime.quantization import QuantType
from pipelines import disguised

from accel_ros import Pipeline
from accel_ros.bench import graphs
from accel_ros.geometry.encoding import Format
from accel_ros.runtime import Runtime
from accel_ros.runtime.devices import matching
from accel_ros.stages.tensor import importer
from accel_ros.stages.tensor.launcher import Network

SHAPE = (21, 18, 3)
NETWORKS = {}
kinds = pytest.mark.parametrize("kind", ["cpu", "gpu"])


class Graph(graphs.Graph):
    def __init__(self):
        super().__init__()
        self.random = np.random.default_rng(1)

    def values(self, *shape):
        return self.random.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5)

    def conv(self, x, *shape, **attributes):
        return self("Conv", x, self.values(*shape), self.values(shape[0]), **attributes)


def network(build):
    NETWORKS[build.__name__] = build


@network
def residual(g):
    x = g("Relu", g.conv("image", 48, 3, 5, 5, strides=[2, 2], pads=[2] * 4))
    x = g("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    y = g.conv(g("Relu", g.conv(x, 48, 48, 3, 3, pads=[1] * 4)), 48, 48, 3, 3, pads=[1] * 4)
    x = g("Flatten", g("GlobalAveragePool", g("Relu", g("Add", x, y))))
    g("Gemm", x, g.values(10, 48), g.values(10), transB=1)


@network
def depthwise(g):
    x = g("Clip", g.conv("image", 22, 3, 1, 1), np.float32(0), np.float32(1.5))
    y = g("Clip", g.conv(x, 22, 1, 3, 3, group=22, pads=[1] * 4), "", np.float32(2))
    g("Add", g.conv(y, 22, 22, 1, 1), x)


@network
def groups(g):
    x = g.conv(g.conv("image", 6, 1, 3, 3, group=3), 16, 3, 2, 2, group=2)
    x = g.conv(x, 64, 8, 3, 3, group=2, pads=[1] * 4)
    g.conv(g.conv(x, 5, 64, 1, 1), 160, 1, 2, 2, group=5)


@network
def uneven_windows(g):
    x = g.conv("image", 7, 3, 2, 5, strides=[1, 2], pads=[0, 3, 2, 1])
    x = g.conv(x, 33, 7, 3, 2, dilations=[2, 3], pads=[2, 1, 0, 4])
    x = g.conv(x, 5, 33, 4, 4, strides=[3, 2], auto_pad="SAME_UPPER")
    g.conv(x, 1, 5, 2, 2, auto_pad="SAME_LOWER")


@network
def pools(g):
    x = g("AveragePool", g.conv("image", 19, 3, 1, 1), kernel_shape=[3, 3], pads=[1] * 4)
    x = g("AveragePool", x, kernel_shape=[3, 2], pads=[1, 0, 1, 1], count_include_pad=1)
    x = g("MaxPool", x, kernel_shape=[2, 3], strides=[2, 2], dilations=[2, 1], ceil_mode=1)
    g("AveragePool", x, kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1)


@network
def fully_connected(g):
    x = g("Reshape", g.conv("image", 5, 3, 3, 3, strides=[6, 6]), np.array([1, -1]))
    x = g("Relu", g("Add", g("MatMul", x, g.values(40, 60).T), g.values(40)))
    g("Gemm", g("Dropout", x), g.values(7, 40).T, g.values(7), alpha=0.5, beta=2.0)


@network
def normalisation(g):
    def normalise(x, channels):
        return g("BatchNormalization", x, *g.values(3, channels), abs(g.values(channels)) + 0.1)

    x = g("Relu", normalise(g.conv(normalise("image", 3), 8, 3, 3, 3), 8))
    g("ReduceMean", g("Add", g.values(8, 1, 1), x), axes=[-1, 2], keepdims=0)


@network
def shared_tensors(g):
    x = g.conv("image", 3, 3, 1, 1)
    y = g("Add", g("Add", g("Relu", x), "image"), g("Add", x, x))
    g("Flatten", g("Identity", g("Clip", g("Relu", y), np.float32(-2), np.float32(3))))


def image(shape=SHAPE):
    return np.random.default_rng(2).standard_normal(shape, np.float32)


def saved(build, folder, shape=SHAPE):
    graph = Graph()
    build(graph)
    return graph.save(folder / "float.onnx", (1, shape[2], *shape[:2]))


def quantised(build, folder, **options):
    return graphs.quantise(saved(build, folder), folder / "int8.onnx", [image()], **options)


def layers(path, shape=SHAPE):
    return importer.layers_of(importer.load(path), shape[2], *shape[:2])


def compiled(runtime, path, **options):
    stages = [{"op": "network", "model": str(path), **options}]
    return Pipeline.of(stages, inputs=[{"name": "image", "type": "tensor"}]).compile(runtime)


posing = cache(lambda runtime, kind: disguised(runtime, type=kind))


def run(runtime, path, pixels, kind=None, **options):
    """`kind` picks the kernels for a "cpu" or a "gpu"; either runs on any device."""
    if kind not in (None, runtime.device.type):
        runtime = posing(runtime, kind)
    return compiled(runtime, path, **options)(pixels)


def literally(path, pixels):
    """Operator by operator, as ONNX defines them."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options).run(None, graphs.feed(pixels))[0]


def assert_same_but_for_ties(found, expected):
    """A float sum can fall on the other side of a rounding boundary than the exact one."""
    assert found.shape == expected.shape
    steps = abs(found - expected) / (np.ptp(expected) / 255)
    assert steps.max() < 3.5 and np.mean(steps > 0.01) < 0.11


@kinds
@pytest.mark.parametrize("name", NETWORKS)
def test_float_networks_match_onnxruntime(runtime, kind, name, tmp_path):
    path = saved(NETWORKS[name], tmp_path)
    found = run(runtime, path, image(), kind=kind)
    np.testing.assert_allclose(found, literally(path, image()), atol=2e-5, strict=True)


@pytest.mark.parametrize("name", NETWORKS)
def test_int8_networks_match_onnxruntime_and_every_path_is_identical(runtime, cpu, name, tmp_path):
    path = quantised(NETWORKS[name], tmp_path)
    expected = run(cpu, path, image(), int8="portable")
    assert_same_but_for_ties(expected, literally(path, image()))
    for kind in ("cpu", "gpu"):
        for int8 in ("native", "portable"):
            np.testing.assert_array_equal(run(runtime, path, image(), kind=kind, int8=int8), expected)


@pytest.mark.parametrize(
    ("options", "integer_convolutions"),
    [
        ({"activation_type": QuantType.QInt8}, 4),
        ({"per_channel": False}, 4),
        ({"extra_options": {"ActivationSymmetric": True}, "activation_type": QuantType.QInt8}, 4),
        ({"extra_options": {"AddQDQPairToWeight": True, "QuantizeBias": False}}, 4),
        ({"extra_options": {"DedicatedQDQPair": True}}, 4),
        ({"op_types_to_quantize": ["Conv"]}, 3),
        ({"weight_type": QuantType.QUInt8}, 4),
        # Three of these have zero points that put them outside int8, so they run as floats.
        ({"weight_type": QuantType.QUInt8, "per_channel": False}, 1),
    ],
)
def test_each_style_of_quantisation_is_read(runtime, options, integer_convolutions, tmp_path):
    path = quantised(NETWORKS["residual"], tmp_path, **options)
    assert_same_but_for_ties(run(runtime, path, image()), literally(path, image()))
    lines = Network(runtime, layers(path)).explain()
    assert sum(line.startswith(("Conv", "Gemm")) and "int8" in line for line in lines) == integer_convolutions


@kinds
def test_the_largest_products_and_biases_do_not_saturate(runtime, kind, tmp_path):
    graph, one = Graph(), np.float32(1)
    x = graph("DequantizeLinear", graph("QuantizeLinear", "image", one), one)
    weights = np.stack([np.full((4, 8, 8), value, np.int8) for value in (127, -128, 127)])
    bias = graph("DequantizeLinear", np.array([0, 0, 2**31 - 1], np.int32), one)
    graph("Conv", x, graph("DequantizeLinear", weights, one), bias)
    found = run(
        runtime, graph.save(tmp_path / "m.onnx", (1, 4, 8, 8)), np.full((8, 8, 4), 999, "f4"), kind=kind
    )
    np.testing.assert_allclose(
        found.ravel(), np.array([127, -128, 127]) * 255 * 256 + [0, 0, 2**31], rtol=1e-7
    )


@kinds
def test_a_nan_spreads_over_its_footprint_and_no_further(runtime, kind, tmp_path):
    def build(g):
        g("MaxPool", g("Relu", g.conv("image", 5, 3, 3, 3, pads=[1] * 4)), kernel_shape=[3, 3], pads=[1] * 4)

    pixels, expected = image(), np.zeros((1, 5, *SHAPE[:2]), bool)
    pixels[9, 17, 1], expected[:, :, 7:12, 15:] = np.nan, True
    np.testing.assert_array_equal(np.isnan(run(runtime, saved(build, tmp_path), pixels, kind=kind)), expected)


def test_activations_additions_and_requantisation_launch_nothing(tmp_path):
    fused = [layer.operators for layer in layers(saved(NETWORKS["residual"], tmp_path))]
    relu, pool = ("Conv", "Relu"), ("GlobalAveragePool",)
    assert fused == [relu, ("MaxPool",), relu, ("Conv", "Add", "Relu"), pool, ("Gemm",)]
    first = [layer.operators[0] for layer in layers(quantised(NETWORKS["residual"], tmp_path))]
    assert first == ["QuantizeLinear", "Conv", "MaxPool", "Conv", "Conv", "GlobalAveragePool", "Gemm"]


@pytest.mark.parametrize("name", NETWORKS)
def test_activations_take_at_most_twice_the_largest_pair(cpu, name, tmp_path):
    found = layers(path := saved(NETWORKS[name], tmp_path))
    pair = max(layer.source.nbytes + layer.result.nbytes for layer in found)
    plan = compiled(cpu, path).plan(Format(SHAPE, np.dtype("f4")))
    ends = plan.inputs["image"].format.nbytes + plan.outputs["network"].format.nbytes
    assert plan.peak_bytes - plan.table_bytes - ends <= 2 * pair


def test_a_steady_stream_takes_its_activations_from_the_pool(runtime, tmp_path):
    loaded = compiled(runtime, saved(NETWORKS["residual"], tmp_path)).on_device
    pixels, pool = runtime.upload(image()), runtime.memory.pool
    first = loaded(pixels)["network"].download().copy()
    allocations = pool.allocations
    for _ in range(5):
        np.testing.assert_array_equal(loaded(pixels)["network"].download(), first)
    assert pool.allocations == allocations


@pytest.mark.vendors
@pytest.mark.parametrize("name", NETWORKS)
def test_the_integer_dot_product_extension_gives_the_same_result(need, name, tmp_path):
    able = [device for device in matching("auto") if "integer_dot_product" in device.features]
    runtime = Runtime(need(able, "a device with cl_khr_integer_dot_product")[0])
    path = quantised(NETWORKS[name], tmp_path)
    assert Network(runtime, layers(path), "native").instructions == "cl_khr_integer_dot_product"
    found = run(runtime, path, image(), int8="native")
    np.testing.assert_array_equal(found, run(runtime, path, image(), int8="portable"))
    assert_same_but_for_ties(found, literally(path, image()))
