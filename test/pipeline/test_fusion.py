"""Random graphs, sizes and borders: however a pipeline is run, it gives the same bits."""

import os

import numpy as np
import pytest
from pipelines import BORDERS, disguised, generic, numpy_reference

from accel_ros import Pipeline
from accel_ros.bench.scenes import noise
from accel_ros.errors import InputError
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline.tools.prebuild import nominal_camera

MORE = int(os.environ.get("ACCEL_ROS_TEST_SEEDS", "1"))  # a factor, for a longer search


def random_stage(rng):
    border, (width, height) = str(rng.choice(list(BORDERS))), rng.integers(1, 6, 2).tolist()
    interpolation = str(rng.choice(["nearest", "linear", "cubic", "area"]))
    stages = [
        {"op": "convolve", "kernel": rng.uniform(-0.1, 0.3, (height, width)), "border": border},
        {"op": "convolve", "kernel": rng.integers(-1, 3, (height, width)) / 4, "border": border},
        {"op": "gaussian", "size": [width | 1, height | 1], "sigma": rng.uniform(0.5, 2), "border": border},
        {"op": "box", "size": [width, height], "border": border},
        {"op": str(rng.choice(["erode", "dilate"])), "size": [width, height], "border": border},
        {"op": "median", "border": border},
        {"op": "threshold", "value": 100, "type": "tozero"},
        {"op": "flip", "horizontal": width > 2, "vertical": width < 4},
        {
            "op": "resize",
            "scale": float(rng.choice([0.5, 2 / 3, 2, 0.7])),
            "interpolation": interpolation,
        },
        {"op": "pad", "left": width, "bottom": height, "border": border},
        {"op": "rectify"},
        {"op": "blend", "alpha": rng.uniform()},
        {"op": "blend", "alpha": rng.uniform()},
        {"op": "add"},
    ]
    return stages[rng.integers(len(stages))]


def random_case(seed, cpu):
    """A pipeline, and sizes for it: one of several tiles and strips, one awkward, and one tiny."""
    rng = np.random.default_rng(seed)
    encoding = str(rng.choice(["mono8", "rgb8", "rgb8", "bgra8", "mono16", "32FC1"]))
    sizes = [
        (16 * int(rng.integers(9, 14)), 4 * int(rng.integers(10, 20))),
        rng.integers(40, 150, 2).tolist(),
        (8, 8),
    ]
    formats = [Format.image(*size, encoding) for size in sizes]
    stages, count = [], rng.integers(3, 7)
    while len(stages) < count:
        stage, names = random_stage(rng), ["image", *(stage["name"] for stage in stages)]
        sources = [names[-1] if rng.random() < 0.7 else str(rng.choice(names)), str(rng.choice(names))]
        stage |= {"name": f"s{len(stages)}", "from": sources[: 1 + (stage["op"] in ("add", "blend"))]}
        try:
            for format in formats:
                Pipeline.of([*stages, stage]).compile(cpu, nominal_camera(format)).plan(format)
        except InputError as error:
            assert any(cause in str(error) for cause in ("differ in size", "is empty", "too small"))
        else:
            stages.append(stage)
    outputs = [stage["name"] for stage in stages if rng.random() < 0.3 or stage is stages[-1]]
    return Pipeline.of(stages, outputs), formats


def results(pipeline, runtime, format, fuse=True):
    compiled = pipeline.compile(runtime, nominal_camera(format), fuse)
    image = runtime.upload(noise(format.width, format.height, format.encoding)).as_image(format.encoding)
    return {name: result.download() for name, result in compiled.on_device(image).items()}, compiled.tuned


def assert_same(ours, expected):
    for name in expected:
        np.testing.assert_array_equal(ours[name], expected[name], err_msg=name)


def assert_fused_equals_generic(pipeline, runtime, formats):
    for format in formats:
        fused, tuned = results(pipeline, runtime, format)
        assert tuned
        with generic():
            assert_same(fused, results(pipeline, runtime, format, fuse=False)[0])


@pytest.mark.parametrize("seed", range(12 * MORE))
def test_fusion_changes_no_result(runtime, cpu, seed):
    pipeline, formats = random_case(seed, cpu)
    assert_fused_equals_generic(pipeline, runtime, formats)
    if seed % 3 == 0:
        assert_same(
            results(pipeline, runtime, formats[0])[0], results(pipeline, runtime, formats[0], fuse=False)[0]
        )


@pytest.mark.parametrize("seed", range(1000, 1000 + 4 * MORE))
def test_the_gpu_schedule_gives_the_same_on_any_device(cpu, seed):
    pipeline, formats = random_case(seed, cpu)
    assert_fused_equals_generic(
        pipeline, disguised(cpu, type="gpu", shares_host_memory=seed % 2 == 0), formats[: 1 + seed % 2]
    )


@pytest.mark.parametrize("seed", range(2000, 2000 + 3 * MORE))
def test_the_cpu_schedule_needs_no_extension(cpu, seed):
    pipeline, formats = random_case(seed, cpu)
    assert_fused_equals_generic(pipeline, disguised(cpu, platform="any other"), formats[:1])


@pytest.mark.parametrize("seed", range(2500, 2500 + 2 * MORE))
def test_vectors_chosen_for_other_registers_give_the_same(cpu, seed, monkeypatch):
    flags = set() if cpu.device.limits.avx512 else {"avx512bw"}
    monkeypatch.setattr("accel_ros.runtime.device.cpu_flags", lambda: flags)
    pipeline, formats = random_case(seed, cpu)
    assert_fused_equals_generic(pipeline, cpu, formats[:1])


@pytest.mark.parametrize("seed", range(3000, 3000 + 60 * MORE))
def test_each_stage_is_its_numpy_reference(runtime, cpu, seed):
    pipeline, formats = random_case(seed, cpu)
    for format in formats[1:]:
        with generic():
            ours = results(pipeline, runtime, format)[0]
        image = noise(format.width, format.height, format.encoding)
        assert_same(ours, numpy_reference(pipeline, image, format.encoding, nominal_camera(format)))
