"""Opens an ONNX file and checks it. This is the only module that needs the `onnx` package."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from accel_ros.errors import AccelError, InputError
from accel_ros.files import reading

MAX_BYTES = 1 << 30
MAX_NODES = 10_000
OLDEST_OPSET = 7  # before it, Add broadcasts by other rules
_STANDARD = ("", "ai.onnx")
_RESHAPING = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Resize")
_CONVERTING = ("Cast", "QuantizeLinear", "DequantizeLinear")


@dataclass(frozen=True)
class OnnxNode:
    operator: str
    name: str
    inputs: tuple[str, ...]  # an optional one that is left out is ""
    output: str
    attributes: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Model:
    """The part of a graph that its output needs, in the order of evaluation."""

    path: Path
    input: str
    input_shape: tuple[int | None, ...]  # channels, rows, columns; None where any size will do
    nodes: tuple[OnnxNode, ...]
    constants: Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Signature:
    """An input or output of a model."""

    name: str
    dtype: np.dtype
    shape: tuple[int | str, ...] | None  # a symbolic axis has its name, or "?"; None if the rank is open too
    operator: str = ""  # the one that makes an output

    @property
    def is_fixed(self) -> bool:
        return self.shape is not None and all(isinstance(axis, int) for axis in self.shape)

    def __str__(self) -> str:
        return f'"{self.name}" ({"x".join(map(str, self.shape or "?"))} {self.dtype})'


@dataclass(frozen=True, eq=False)
class Interface:
    """What any engine needs to know of a model."""

    path: Path
    inputs: tuple[Signature, ...]
    outputs: tuple[Signature, ...]
    metadata: Mapping[str, str]
    suppresses: bool  # whether it drops overlapping boxes itself


def describe(path: Path) -> Interface:
    with _opened(path) as (onnx, proto):
        graph = proto.graph
        constants = {tensor.name for tensor in graph.initializer}
        makers = _makers(graph)
        inputs = tuple(_signature(onnx, value) for value in graph.input if value.name not in constants)
        outputs = tuple(_signature(onnx, value, makers.get(value.name, "")) for value in graph.output)
        if not (inputs and outputs):
            raise ValueError("it needs an input and an output")
        metadata = {entry.key: entry.value for entry in proto.metadata_props}
        return Interface(path, inputs, outputs, metadata, _suppresses(graph))


def read(path: Path, operators: Collection[str]) -> Model:
    """The whole graph, for the built-in engine."""
    with _opened(path) as (onnx, proto):
        nodes = _needed(proto.graph)
        _check_operators(proto, nodes, operators)
        onnx.load_external_data_for_model(proto, str(path.parent))
        onnx.checker.check_model(proto)
        constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in proto.graph.initializer}
        name, shape = _image_input([value for value in proto.graph.input if value.name not in constants])
        return Model(path, name, shape, tuple(_node(onnx, node) for node in nodes), constants)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """The onnx package and the file's model. Any fault in the block becomes an error that names the file."""
    try:
        import onnx
        from google.protobuf.message import Error as ProtobufError
    except ImportError:
        raise AccelError(f"{path}: reading a model needs the onnx package: `pip install onnx`") from None
    with reading(path):
        if not path.is_file():
            raise InputError("no such file")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"past the limit of {MAX_BYTES >> 30} GiB")
        try:
            proto = onnx.load_model_from_string(path.read_bytes())
            for tensor in _stored_tensors(proto.graph):
                if onnx.external_data_helper.uses_external_data(tensor):
                    _check_location(tensor, path.parent)
            yield onnx, proto
        except InputError:  # It is a ValueError too, but already says what is wrong.
            raise
        except (ProtobufError, onnx.checker.ValidationError, ValueError, TypeError, LookupError) as error:
            cause = str(error).partition("\n")[0]
            advice = "" if path.suffix == ".onnx" else ". If it is another framework's, export it to ONNX"
            raise InputError(f"damaged, or not an ONNX model: {cause}{advice}") from None


def _makers(graph: Any) -> dict[str, str]:
    """The operator that computes each value. Exporters add others that only rename, convert or reshape it."""
    makers: dict[str, str] = {}
    for node in graph.node:
        maker = node.op_type
        if maker in _RESHAPING + _CONVERTING:
            maker = makers.get(node.input[0], maker)
        makers |= dict.fromkeys(node.output, maker)
    return makers


def _suppresses(graph: Any) -> bool:
    """torchvision's exports have the operator in a branch of an If."""
    for node in graph.node:
        branches = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
        if node.op_type == "NonMaxSuppression" or any(map(_suppresses, branches)):
            return True
    return False


def _signature(onnx: Any, value: Any, operator: str = "") -> Signature:
    tensor = value.type.tensor_type
    dtype = np.dtype(object)  # stands for a sequence or a map
    if tensor.elem_type:
        dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    if dtype.kind not in "biuf" or dtype.isbuiltin != 1:
        raise InputError(f'"{value.name}" is not a tensor of integers, or of floats of 16 bits or more')
    if not tensor.HasField("shape"):
        return Signature(value.name, dtype, None, operator)
    return Signature(value.name, dtype, tuple(map(_axis, tensor.shape.dim)), operator)


def _axis(axis: Any) -> int | str:
    if axis.dim_value > 0:
        return axis.dim_value
    return axis.dim_param or "?"


def _stored_tensors(graph: Any) -> list[Any]:
    return [*graph.initializer, *(attribute.t for node in graph.node for attribute in node.attribute)]


def _check_location(tensor: Any, folder: Path) -> None:
    for location in (entry.value for entry in tensor.external_data if entry.key == "location"):
        file = (folder / location).resolve()
        where = f'the tensor "{tensor.name}" is stored in "{location}"'
        if not file.is_relative_to(folder.resolve()):
            raise InputError(f"{where}, which is outside the model's folder")
        if not file.is_file():
            raise InputError(f"{where}, which is missing")
        if file.stat().st_size > MAX_BYTES:
            raise InputError(f"{where}, which is past the limit of {MAX_BYTES >> 30} GiB")


def _needed(graph: Any) -> list[Any]:
    outputs = [value.name for value in graph.output]
    if len(graph.node) > MAX_NODES:
        raise InputError(f"{len(graph.node)} nodes is past the limit of {MAX_NODES}")
    if len(outputs) > 1:
        raise InputError(f"it has the outputs {outputs}; keep one, with onnx.utils.extract_model")
    wanted = set(outputs)
    nodes = []
    for node in reversed(graph.node):
        if wanted.intersection(node.output[1:]) - {""}:
            raise InputError(f'{node.op_type} "{node.name}": only its first output is supported')
        if wanted.intersection(node.output[:1]):
            wanted.update(node.input)
            nodes.append(node)
    if not nodes:
        raise ValueError("no node computes an output")
    return nodes[::-1]


def _check_operators(proto: Any, nodes: list[Any], operators: Collection[str]) -> None:
    used = {node.op_type if node.domain in _STANDARD else f"{node.domain}.{node.op_type}" for node in nodes}
    if unknown := sorted(map(str, used.difference(operators))):
        supported = ", ".join(sorted(operators))
        raise InputError(f"unsupported operator {', '.join(unknown)} (supported: {supported})")
    for opset in proto.opset_import:
        if opset.domain in _STANDARD and opset.version < OLDEST_OPSET:
            raise InputError(f"opset {opset.version} is too old; export it with {OLDEST_OPSET} or later")


def _image_input(inputs: list[Any]) -> tuple[str, tuple[int | None, ...]]:
    if len(inputs) != 1:
        raise InputError(f"a network takes one image, but this has {len(inputs)} inputs")
    kind = inputs[0].type.tensor_type
    shape = tuple(size.dim_value if size.dim_value > 0 else None for size in kind.shape.dim)
    if kind.elem_type != 1 or len(shape) != 4 or shape[0] not in (1, None):  # 1 is TensorProto.FLOAT
        raise InputError(f'the input "{inputs[0].name}" must be float32 of shape 1xCxHxW')
    return inputs[0].name, shape[1:]


def _node(onnx: Any, node: Any) -> OnnxNode:
    attributes = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
    for name, value in attributes.items():
        if isinstance(value, onnx.TensorProto):
            attributes[name] = onnx.numpy_helper.to_array(value)
    return OnnxNode(node.op_type, node.name or node.output[0], tuple(node.input), node.output[0], attributes)
