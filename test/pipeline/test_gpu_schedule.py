"""The GPU schedule's special instructions give the bits of the plain arithmetic."""

import shutil

import numpy as np
import pytest
from pipelines import disguised, numpy_reference

from accel_ros import Pipeline
from accel_ros.bench.scenes import noise
from accel_ros.compilers import ptx
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline.tools.prebuild import nominal_camera

CASES = {
    "columns": ({"op": "gaussian", "size": [5, 7], "sigma": 1.1}, "rgb8", "add_high_product"),
    "a weight past 127": ({"op": "gaussian", "size": 3, "sigma": 0.45}, "mono8", "dot_unsigned"),
    "negative weights": (
        {"op": "convolve", "preset": "sharpen", "border": "constant"},
        "mono8",
        "dot_signed",
    ),
    "rows": ({"op": "resize", "scale": 0.5}, "rgb8", "dot_unsigned"),
    "three channels": ({"op": "rectify"}, "rgb8", "run_word"),
    "four channels": ({"op": "rectify", "interpolation": "cubic"}, "bgra8", "run_word"),
    "computed places": ({"op": "warp", "matrix": [[0.9, 0.1, -3], [-0.1, 0.9, 2]]}, "rgb8", "run_word"),
    "halves and clamps": ({"op": "convolve", "kernel": [[-0.5, 300.5, -299.5]]}, "mono8", "nearest_byte"),
}


@pytest.mark.parametrize(("stage", "encoding", "instruction"), CASES.values(), ids=CASES)
def test_an_instruction_changes_no_bit(runtime, stage, encoding, instruction):
    pipeline = Pipeline.of([stage])
    gpu = disguised(runtime, type="gpu")
    # Rows start at whole words, at even bytes, and at any byte. An odd width has no exact half to resize to.
    for width in (72, 74) if stage["op"] == "resize" else (72, 74, 73):
        format = Format.image(width, 22, encoding)
        camera = nominal_camera(format)
        compiled = pipeline.compile(gpu, camera)
        assert f"= {instruction}(" in compiled.plan(format).steps[0].source
        image = noise(width, 22, encoding)
        image[:8, :24] = 255
        image[14:] //= 128
        (expected,) = numpy_reference(pipeline, image, encoding, camera).values()
        np.testing.assert_array_equal(compiled(image, encoding=encoding), expected)


def test_nan_and_infinities_saturate_as_everywhere(runtime):
    image = np.tile(np.float32([np.nan, np.inf, -np.inf, -0.0, 0.5, 1.5, 254.5, 255.5]), (4, 8))
    compiled = Pipeline.of([{"op": "convolve", "kernel": [[1]], "to": "uint8"}]).compile(
        disguised(runtime, type="gpu")
    )
    np.testing.assert_array_equal(compiled(image), np.tile([0, 255, 0, 0, 0, 2, 254, 255], (4, 8)))


def test_only_a_gpu_that_has_the_dot_product_gets_it(cpu, need):
    need(shutil.which("clang-15"), "clang-15")
    compiled = Pipeline.of([{"op": "resize", "scale": 0.5}]).compile(disguised(cpu, type="gpu"))
    source = compiled.plan(Format.image(64, 64, "rgb8")).steps[0].source
    assert "dp4a" in ptx.compile(source, (), "sm_61")[0]
    assert "dp4a" not in ptx.compile(source, (), "sm_52")[0]
