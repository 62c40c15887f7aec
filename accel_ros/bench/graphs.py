"""Writes ONNX models, ResNet-18 among them, with no training framework."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

# Each residual block of ResNet-18: its name in timm and torchvision, its channels and its stride.
BLOCKS = [
    (f"layer{stage}.{block}", 32 << stage, 2 if stage > 1 and block == 0 else 1)
    for stage in (1, 2, 3, 4)
    for block in (0, 1)
]
NORM_PARTS = ("weight", "bias", "running_mean", "running_var")


@dataclass
class Graph:
    """Call it to add a node: `graph("Relu", "image")`. An input is a name, or an array to store."""

    nodes: list[Any] = field(default_factory=list)
    constants: list[Any] = field(default_factory=list)

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        from onnx import helper

        name = f"{operator.lower()}{len(self.nodes)}"
        names = [value if isinstance(value, str) else self._store(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def save(self, path: Path, shape: Sequence[int | str], opset: int = 17) -> Path:
        """The input is "image", of `shape`, and the output is the last node's."""
        from onnx import TensorProto, helper, shape_inference

        image = helper.make_tensor_value_info("image", TensorProto.FLOAT, shape)
        output = helper.make_tensor_value_info(self.nodes[-1].name, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, path.stem, [image], [output], self.constants)
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
        # What onnxruntime's quantiser asks to have done first is done: shapes are inferred just below.
        helper.set_model_props(model, {"onnx.quant.pre_process": "onnxruntime.quant"})
        path.write_bytes(shape_inference.infer_shapes(model).SerializeToString())
        return path

    def save_with(
        self,
        path: Path,
        inputs: Mapping[str, tuple[Any, Sequence[int | str]]],
        outputs: Mapping[str, str],
        **metadata: Any,
    ) -> Path:
        """`inputs` gives each one's type and shape, and `outputs` the node whose result each one is."""
        from onnx import helper, shape_inference

        nodes = [
            *self.nodes,
            *(helper.make_node("Identity", [node], [name]) for name, node in outputs.items()),
        ]
        given = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
            for name, (dtype, shape) in inputs.items()
        ]
        results = list(map(helper.make_empty_tensor_value_info, outputs))
        graph = helper.make_graph(nodes, path.stem, given, results, self.constants)
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
        helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
        path.write_bytes(shape_inference.infer_shapes(model).SerializeToString())
        return path

    def _store(self, value: Any) -> str:
        from onnx import numpy_helper

        self.constants.append(numpy_helper.from_array(np.asarray(value), f"constant{len(self.constants)}"))
        return self.constants[-1].name


def resnet18(weights: Mapping[str, np.ndarray], path: Path) -> Path:
    """From a state dict. Batch normalisation is folded into the convolutions, as exporters do."""
    graph = Graph()

    def convolve(x: str, name: str, norm: str, stride: int) -> str:
        scale, bias, mean, variance = (weights[f"{norm}.{part}"] for part in NORM_PARTS)
        gain = scale / np.sqrt(variance + 1e-5)
        filters = weights[f"{name}.weight"] * gain[:, None, None, None]
        pads = [filters.shape[2] // 2] * 4
        return graph("Conv", x, filters, bias - mean * gain, strides=[stride] * 2, pads=pads)

    x = graph("Relu", convolve("image", "conv1", "bn1", 2))
    x = graph("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = residual_blocks(x, convolve, lambda a, b: graph("Add", a, b), lambda a: graph("Relu", a))
    x = graph("Flatten", graph("GlobalAveragePool", x))
    graph("Gemm", x, weights["fc.weight"], weights["fc.bias"], transB=1)
    return graph.save(path, (1, 3, 224, 224))


def residual_blocks(
    x: Any, convolve: Callable[..., Any], add: Callable[..., Any], relu: Callable[..., Any]
) -> Any:
    for name, _, stride in BLOCKS:
        y = relu(convolve(x, f"{name}.conv1", f"{name}.bn1", stride))
        if stride > 1:
            x = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        x = relu(add(convolve(y, f"{name}.conv2", f"{name}.bn2", 1), x))
    return x


def random_resnet18_weights() -> dict[str, np.ndarray]:
    """The speed does not depend on the values, so a benchmark need download nothing."""
    random = np.random.default_rng(18)
    weights = {"fc.weight": random.normal(0, 0.01, (1000, 512)), "fc.bias": random.normal(0, 0.1, 1000)}

    def convolution(name: str, norm: str, inputs: int, outputs: int, size: int) -> None:
        shape = (outputs, inputs, size, size)
        weights[f"{name}.weight"] = random.standard_normal(shape, np.float32) * inputs**-0.5 / size
        for part, middle in zip(NORM_PARTS, (1, 0, 0, 1), strict=True):
            weights[f"{norm}.{part}"] = random.normal(middle, 0.1, outputs)

    convolution("conv1", "bn1", 3, 64, 7)
    for name, channels, stride in BLOCKS:
        convolution(f"{name}.conv1", f"{name}.bn1", channels // stride, channels, 3)
        convolution(f"{name}.conv2", f"{name}.bn2", channels, channels, 3)
        if stride > 1:
            convolution(f"{name}.downsample.0", f"{name}.downsample.1", channels // stride, channels, 1)
    return {name: values.astype(np.float32) for name, values in weights.items()}


def quantise(model: Path, path: Path, images: Iterable[np.ndarray], **options: Any) -> Path:
    """onnxruntime's static QDQ quantisation, calibrated on float images of rows x columns x channels."""
    from onnxruntime.quantization import QuantType, quantize_static

    feeds = (feed(image) for image in images)
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    quantize_static(
        model, path, reader, **{"per_channel": True, "activation_type": QuantType.QUInt8, **options}
    )
    return path


def reference(model: Path, image: np.ndarray) -> np.ndarray:
    """onnxruntime's output. On AVX2 its fastest int8 kernels saturate, so this asks for the exact ones."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model, options).run(None, feed(image))[0]


def feed(image: np.ndarray) -> dict[str, np.ndarray]:
    """An image as onnxruntime takes it."""
    return {"image": np.ascontiguousarray(np.atleast_3d(image).transpose(2, 0, 1)[None])}
