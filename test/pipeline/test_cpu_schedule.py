"""The CPU schedule's special forms give the bits of the plain arithmetic."""

from dataclasses import replace

import numpy as np
import pytest
from pipelines import numpy_reference

from accel_ros import Pipeline
from accel_ros.bench.scenes import general_kernel, noise
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import Plane, stage
from accel_ros.pipeline.tools.prebuild import nominal_camera

FILTER = {"op": "convolve", "kernel": general_kernel(5)}
BLUR = {"op": "gaussian", "size": 3, "border": "constant"}


def assert_is_reference(cpu, stages, image, encoding, camera=None):
    pipeline = Pipeline.of(stages)
    compiled = pipeline.compile(cpu, camera)
    ours = compiled(image, encoding=encoding)
    assert compiled.tuned
    (expected,) = numpy_reference(pipeline, image, encoding, camera).values()
    np.testing.assert_array_equal(ours, expected)


@pytest.mark.parametrize(
    "stages",
    [[FILTER], [BLUR, FILTER, {"op": "flip", "vertical": True}], [BLUR, {**FILTER, "tile": [64, 3]}]],
    ids=["last", "between", "short strips"],
)
def test_bands_of_rows_fit_any_height(cpu, stages):
    for height in (*range(1, 14), 37, 66):
        assert_is_reference(cpu, stages, noise(45, height, "rgb8"), "rgb8")


@stage
def less_neighbours(image: Plane, other: Plane) -> Plane:
    return image.with_pixels(3 * image.channel(0) + 5 - other.pixel(0, 1)[0] - other.pixel(0, -1)[0])


def test_a_band_keeps_its_inputs_apart_when_the_second_is_read_higher_up(cpu):
    image = noise(45, 21, "mono8")
    other = image[::-1].copy()
    pipeline = Pipeline.of([{"op": "less_neighbours", "from": ["a", "b"]}], inputs=["a", "b"])
    padded = np.pad(other, ((1, 1), (0, 0)), "reflect")
    expected = 3 * image.astype(int) + 5 - padded[2:] - padded[:-2]
    np.testing.assert_array_equal(pipeline.compile(cpu)(image, other), expected.clip(0, 255))


def test_no_band_computes_rows_that_a_later_stage_skips(cpu):
    def source(*later):
        compiled = Pipeline.of([FILTER, *later]).compile(cpu)
        return compiled.plan(Format.image(64, 64, "mono8")).steps[0].source

    assert "(uint)y / 4" in source({"op": "resize", "scale": 0.5})
    assert "(uint)y / 4" not in source({"op": "decimate", "y": 4})


@pytest.mark.parametrize("encoding", ["rgb8", "bgra8"])
@pytest.mark.parametrize("k1", [-0.3, 0.0, 0.6])
def test_a_remap_reads_up_to_the_last_pixel_and_beyond(cpu, encoding, k1):
    for width, height in ((2, 2), (16, 2), (17, 9), (101, 40)):
        camera = replace(nominal_camera(Format.image(width, height, encoding)), d=(k1, 0, 0, 0, 0))
        for image in (noise(width, height, encoding), np.full_like(noise(width, height, encoding), 255)):
            assert_is_reference(cpu, [{"op": "rectify"}], image, encoding, camera)


def test_wide_gathers_need_no_inline_assembly_which_crashes_pocl_5(cpu):
    stages = [{"op": "rectify", "interpolation": "cubic"}]
    format = Format.image(45, 21, "rgb8")
    camera = nominal_camera(format)
    source = Pipeline.of(stages).compile(cpu, camera).plan(format).steps[0].source
    assert "WHOLE((" in source and "asm" not in source
    assert_is_reference(cpu, stages, noise(45, 21, "rgb8"), "rgb8", camera)
