"""Random graphs, sizes and borders: however a pipeline is run, it gives the same bits."""

import os

import numpy as np
import pytest
from pipelines import disguised, generic, numpy_reference
from random_pipelines import random_stages

from accel_ros import Pipeline
from accel_ros.bench.scenes import noise
from accel_ros.pipeline.tools.prebuild import nominal_camera

MORE = int(os.environ.get("ACCEL_ROS_TEST_SEEDS", "1"))  # a factor, for a longer search


def random_case(seed, cpu):
    stages, outputs, formats = random_stages(seed, cpu)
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
