"""`network` on onnxruntime: the choice of engine and providers, and the kinds of input and output."""

import logging
import sys

import numpy as np
import onnxruntime
import pytest

from accel_ros import Pipeline, Runtime
from accel_ros.bench import graphs
from accel_ros.errors import InputError, StrictError
from accel_ros.geometry.encoding import Format
from accel_ros.runtime.devices import matching

RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.integers(0, 256, (6, 9, 3), np.uint8)
NORMALISE = {"op": "normalise", "mean": [0.1, 0.2, 0.3], "std": [0.5, 0.6, 0.7]}
FLOATS = np.float32((IMAGE / 255 - NORMALISE["mean"]) / NORMALISE["std"])
PLANES = FLOATS.transpose(2, 0, 1)[None]


def network(folder, operator="Abs", dtype="f4", shape=(1, 3, 6, 9), **options):
    graph = graphs.Graph()
    model = graph.save_with(folder / "model.onnx", {"x": (dtype, shape)}, {"y": graph(operator, "x")})
    return {"op": "network", "model": str(model), **options}


@pytest.mark.parametrize(
    ("operator", "options", "engine"),
    [
        ("Relu", {}, "the built-in engine"),
        ("Relu", {"engine": "onnxruntime", "providers": "cpu"}, "onnxruntime, with CPUExecutionProvider"),
        ("Abs", {}, "the built-in engine cannot run it: unsupported operator Abs"),
    ],
)
def test_the_log_says_which_engine_runs_the_model(runtime, tmp_path, caplog, operator, options, engine):
    with caplog.at_level(logging.INFO, "accel_ros"):
        found = Pipeline.of([NORMALISE, network(tmp_path, operator, **options)]).compile(runtime)(IMAGE)
    assert [message for message in caplog.messages if message.endswith(engine)]
    np.testing.assert_allclose(found, abs(PLANES) if operator == "Abs" else PLANES.clip(0), atol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "shape", "expected"),
    [
        ("f2", (1, 3, 6, 9), PLANES),
        ("f4", ("batch", 3, "rows", "columns"), PLANES),
        ("f4", (3, 6, 9), PLANES[0]),
        ("f4", (1, "rows", "columns", 3), FLOATS[None]),
        ("u1", (1, 6, 9, 3), IMAGE[None]),
        ("u1", (1, 3, 6, 9), IMAGE.transpose(2, 0, 1)[None]),
    ],
)
def test_an_image_takes_the_order_and_type_of_the_models_input(runtime, tmp_path, dtype, shape, expected):
    stages = [NORMALISE, network(tmp_path, dtype=dtype, shape=shape)][dtype == "u1" :]
    found = Pipeline.of(stages).compile(runtime)(IMAGE)
    np.testing.assert_allclose(found, abs(expected).astype(dtype), atol=2e-3 if dtype == "f2" else 1e-6)
    assert found.dtype == dtype


def test_planes_takes_over_normalise_and_gives_the_same_bits(runtime):
    fused = Pipeline.of([NORMALISE, {"op": "planes"}]).compile(runtime)
    assert [step.stages for step in fused.plan(Format.image(9, 6, "rgb8")).steps] == [("planes",)]
    floats = Pipeline.of([NORMALISE]).compile(runtime)(IMAGE)
    np.testing.assert_array_equal(fused(IMAGE), floats.transpose(2, 0, 1)[None])
    np.testing.assert_array_equal(Pipeline.of([{"op": "planes"}]).compile(runtime)(floats), fused(IMAGE))


def test_planes_refuses_an_image_whose_bytes_are_not_its_pixels(cpu):
    with pytest.raises(InputError, match="cannot make planes of nv12"):
        Pipeline.of([{"op": "planes"}]).compile(cpu)(np.zeros((12, 8), np.uint8), encoding="nv12")


def test_a_model_may_have_several_inputs_and_outputs(runtime, tmp_path):
    graph = graphs.Graph()
    outputs = {"/head/sum:0": graph("Add", "image", "offset"), "best": graph("ArgMax", "image", axis=1)}
    inputs = {"image": ("f4", (1, 3, "rows", "columns")), "offset": ("f4", (3, 1, 1))}
    model = graph.save_with(tmp_path / "model.onnx", inputs, outputs)
    stage = {"op": "network", "model": str(model), "from": ["image", "offset"]}
    inputs = ["image", {"name": "offset", "type": "tensor"}]
    compiled = Pipeline.of([stage], ["network._head_sum_0", "network.best"], inputs).compile(runtime)
    offset = np.float32([1, 2, 3]).reshape(3, 1, 1)
    for rows, found in [(rows, compiled(FLOATS[:rows], offset)) for rows in (6, 2, 6)]:
        np.testing.assert_array_equal(found["network._head_sum_0"], PLANES[:, :, :rows] + offset)
        np.testing.assert_array_equal(found["network.best"][0], PLANES[:, :, :rows].argmax(1))


def test_a_quantised_model_gives_what_onnxruntime_alone_does(cpu, tmp_path):
    graph = graphs.Graph()
    graph("Sigmoid", graph("Conv", "image", RANDOM.standard_normal((4, 3, 3, 3), np.float32)))
    model = graphs.quantise(graph.save(tmp_path / "f.onnx", (1, 3, 6, 9)), tmp_path / "q.onnx", [FLOATS])
    found = Pipeline.of([{"op": "network", "model": str(model)}]).compile(cpu)(FLOATS)
    np.testing.assert_array_equal(
        found, onnxruntime.InferenceSession(model).run(None, graphs.feed(FLOATS))[0]
    )


def test_on_a_cpu_onnxruntime_works_in_our_memory(cpu, tmp_path, monkeypatch):
    compiled = Pipeline.of([network(tmp_path, shape=(1, 1, 6, 9))]).compile(cpu)
    image = cpu.upload(FLOATS[..., 0]).as_image()
    for copying in ("write", "download"):
        monkeypatch.setattr(cpu.memory, copying, None)
    np.testing.assert_array_equal(
        cpu.memory.read(compiled.on_device(image)["network"])[0, 0], abs(FLOATS[..., 0])
    )


NEEDS_DLPACK = pytest.mark.skipif(
    not hasattr(onnxruntime.OrtValue, "from_dlpack"), reason="this onnxruntime has no DLPack"
)


@NEEDS_DLPACK
def test_onnxruntime_and_device_arrays_share_memory_through_dlpack(cpu, tmp_path):
    session = onnxruntime.InferenceSession(network(tmp_path)["model"], providers=["CPUExecutionProvider"])
    source = cpu.upload(PLANES)
    target = source.empty_like()
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", onnxruntime.OrtValue.from_dlpack(source))
    binding.bind_ortvalue_output("y", onnxruntime.OrtValue.from_dlpack(target))
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(target.download(), abs(PLANES))
    theirs = onnxruntime.OrtValue.ortvalue_from_numpy(abs(PLANES).copy())
    assert cpu.memory.read(cpu.from_dlpack(theirs)).tobytes() == abs(PLANES).tobytes()


@pytest.mark.parametrize(
    ("way", "unused"),
    [
        pytest.param("dlpack", ("bind_input", "bind_output"), marks=NEEDS_DLPACK),
        ("address", ("bind_ortvalue_input", "bind_ortvalue_output")),
    ],
)
def test_memory_is_bound_through_dlpack_or_else_by_address(cpu, tmp_path, monkeypatch, way, unused):
    if way == "address":
        monkeypatch.delattr(onnxruntime.OrtValue, "from_dlpack", raising=False)
    for method in unused:
        monkeypatch.delattr(onnxruntime.IOBinding, method)
    found = Pipeline.of([NORMALISE, network(tmp_path)]).compile(cpu)(IMAGE)
    np.testing.assert_allclose(found, abs(PLANES), atol=1e-6)


@pytest.mark.skipif(
    not (matching("cuda") and "CUDAExecutionProvider" in onnxruntime.get_available_providers()),
    reason="it needs a GPU and onnxruntime-gpu",
)
@pytest.mark.parametrize("way", [pytest.param("dlpack", marks=NEEDS_DLPACK), "address"])
def test_the_cuda_provider_works_in_our_memory_and_in_order(cpu, tmp_path, monkeypatch, way):
    if way == "address":
        monkeypatch.delattr(onnxruntime.OrtValue, "from_dlpack", raising=False)
    model = network(tmp_path, shape=(1, 3, 1080, 1920), providers="cuda")
    before = [{"op": "median", "size": 5}, NORMALISE]  # slow enough that the provider could overtake it
    cuda = Runtime("cuda")
    compiled = Pipeline.of([*before, model]).compile(cuda)
    images = RANDOM.integers(0, 256, (4, 1080, 1920, 3), np.uint8)
    frames = [cuda.upload(image).as_image("rgb8") for image in images]
    compiled.on_device(frames[-1])
    with monkeypatch.context() as patch:
        for copying in ("write", "read", "download", "copy"):
            patch.setattr(cuda.memory, copying, None)
        results = [compiled.on_device(frame)["network"] for frame in frames]
    reference = Pipeline.of(before).compile(cpu)
    for image, result in zip(images, results, strict=True):
        np.testing.assert_array_equal(result.download()[0], abs(reference(image)).transpose(2, 0, 1))


def test_a_read_only_input_and_a_boolean_output_are_bound_too(cpu, tmp_path):
    image = np.float32([[1, np.nan, 3]])
    image.flags.writeable = False
    found = Pipeline.of([network(tmp_path, "IsNaN", shape=(1, 1, 1, 3))]).compile(cpu)(image)
    assert found.tolist() == [[[[False, True, False]]]]


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize("is_listed", [False, True])
def test_a_provider_that_is_not_really_in_use_is_reported(cpu, tmp_path, caplog, monkeypatch, is_listed):
    if "MIGraphXExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("this onnxruntime has the provider that the test takes to be missing")
    options = {"providers": ["migraphx", "cpu"]}
    if is_listed:  # as by a build whose libraries are missing
        listed = ["MIGraphXExecutionProvider", "CPUExecutionProvider"]
        monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: listed)
        options = {}
    pipeline = Pipeline.of([network(tmp_path, shape=(1, 1, 6, 9), **options)])
    np.testing.assert_array_equal(pipeline.compile(cpu)(FLOATS[..., 0])[0, 0], abs(FLOATS[..., 0]))
    assert "runs on CPUExecutionProvider, and not on MIGraphXExecutionProvider" in caplog.text
    with pytest.raises(StrictError, match="not on MIGraphX"):
        pipeline.compile(Runtime("cpu", strict=True))(FLOATS[..., 0])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shape": (1, 3, 64, 64)}, r'takes 64x64 with 3 channel.s., not 32x32 .* "x" \(1x3x64x64 float32\)'),
        ({"shape": (4, 3, 32, 32)}, r'"x" \(4x3x32x32 float32\)'),
        ({"shape": (1, 3, 32, 32), "operator": "Not"}, "onnxruntime cannot load .*model.onnx: .*Not"),
        ({"providers": ["cudaa"]}, 'no provider "cudaa" .did you mean "cuda"'),
    ],
)
def test_a_model_that_cannot_run_is_an_error_at_load(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        Pipeline.of([{"op": "letterbox", "width": 32, "height": 32}, NORMALISE, network(tmp_path, **options)])


@pytest.mark.parametrize("engine", ["builtin", "onnxruntime"])
def test_a_grey_image_for_a_colour_model_is_an_error_that_names_the_stage_to_add(cpu, tmp_path, engine):
    compiled = Pipeline.of([{"op": "normalise"}, network(tmp_path, "Relu", engine=engine)]).compile(cpu)
    with pytest.raises(InputError, match="convert, to: rgb8"):
        compiled(IMAGE[..., 0].copy())


def test_the_formats_that_a_load_tries_bring_no_warnings(tmp_path, caplog):
    stages = [{"op": "letterbox", "width": 32, "height": 32}, {"op": "normalise"}, network(tmp_path)]
    with pytest.raises(InputError, match="not 32x32"):
        Pipeline.of(stages)
    assert "if it is depth" not in caplog.text


def test_without_onnxruntime_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"unsupported operator Abs.*pip install onnxruntime"):
        Pipeline.of([NORMALISE, network(tmp_path)])
