import numpy as np
import pytest

from accel_ros.errors import CompileError, InputError
from accel_ros.runtime import Kernel, Sampler, Texture

SOURCE = """
kernel void shift(read_only image2d_t in, sampler_t picker, float by, write_only image2d_t out) {
    const int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imagef(out, at, read_imagef(in, picker, (float2)(at.x + 0.5f + by, at.y + 0.5f)));
}
kernel void pick(read_only image3d_t in, global uint *out) {
    *out = read_imageui(in, (int4)(3, 2, 1, 0)).x;
}
"""
PIXELS = np.random.default_rng(0).integers(0, 256, (5, 7, 4), np.uint8)


@pytest.fixture(scope="module")
def program(runtime):
    if runtime.device.api == "cuda":
        with pytest.raises(CompileError, match="no OpenCL images"):
            runtime.compile("images", SOURCE)
        pytest.skip("a CUDA device has no images")
    return runtime.compile("images", SOURCE)


def test_a_kernel_samples_one_array_and_writes_part_of_another(runtime, program):
    shift = Kernel(runtime, program, "shift")
    edge = np.concatenate([PIXELS[:, 1:], PIXELS[:, -1:]], axis=1) / 255
    for sampler, by, expected in [
        (Sampler(), 1, edge),
        (Sampler(filter="linear"), 0.5, (PIXELS / 255 + edge) / 2),
    ]:
        out = runtime.upload(np.full((5, 7, 4), -1, np.float32))
        shift(Texture(runtime.upload(PIXELS), normalised=True), sampler, by, out, global_size=(7, 4))
        np.testing.assert_allclose(out.download()[:4], expected[:4], atol=0.005)
        assert (out.download()[4] == -1).all()


def test_a_volume_of_integers_is_read(runtime, program):
    out = runtime.zeros(1, np.uint32)
    Kernel(runtime, program, "pick")(runtime.upload(PIXELS), out, global_size=1)
    assert out.download()[0] == PIXELS[1, 2, 3]


def test_mistakes_are_named(cpu):
    shift = Kernel(cpu, cpu.compile("images", SOURCE), "shift")
    image = cpu.zeros((2, 2), np.float32)
    for given, sampler, message in [
        (cpu.zeros((2, 2, 3), np.uint8), Sampler(), "1, 2 or 4 channels"),
        (cpu.zeros((2, 2), np.float64), Sampler(), "cannot be an image of float64"),
        (Texture(image, normalised=True), Sampler(), "normalised image of float32"),
        (None, Sampler(), "must be a device array or a Texture"),
        (image, 16, "must be a Sampler, not int"),
    ]:
        with pytest.raises(InputError, match=message):
            shift(given, sampler, 0, image, global_size=(2, 2))
    with pytest.raises(InputError, match='did you mean "linear"'):
        Sampler(filter="bilinear")
