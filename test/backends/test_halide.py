import importlib.util
import shutil
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from scratch_packages import accel, build, python

from accel_ros import AccelError, Runtime
from accel_ros.errors import InputError

MANIFEST = """
    format: 1
    kernels:
      - name: box
        file: box.py
        defines: {radius: 2}
        check:
          arguments: {image: {shape: [20, 24]}, gain: 0.5, result: {shape: [20, 24]}}
"""
BOX = """
    import halide as hl

    @hl.generator(name="box")
    class Box:
        radius = hl.GeneratorParam(1)
        image = hl.InputBuffer(hl.UInt(8), 2)
        gain = hl.InputScalar(hl.Float(32))
        result = hl.OutputBuffer(hl.Float(32), 2)

        def generate(self):
            x, y, xi, yi = hl.vars("x y xi yi")
            edged, taps = hl.BoundaryConditions.repeat_edge(self.image), range(-self.radius, self.radius + 1)
            rows = hl.Func("rows")
            rows[x, y] = sum(hl.f32(edged[x + tap, y]) for tap in taps)
            self.result[x, y] = self.gain * sum(rows[x, y + tap] for tap in taps)
            for stage in (rows.compute_root(), self.result):
                stage.gpu_tile(x, y, xi, yi, 16, 8, hl.TailStrategy.GuardWithIf)
"""


@pytest.fixture(scope="module")
def installed(need, tmp_path_factory):
    need(importlib.util.find_spec("halide"), "Halide")
    folder = tmp_path_factory.mktemp("halide")
    done = build(folder, "blurs", {"accel.yaml": MANIFEST, "box.py": BOX}, folder / "install", "cpu")
    assert done.returncode == 0, done.stderr
    return folder / "install"


@pytest.fixture
def box(installed, runtime, monkeypatch):
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(installed))
    return runtime.kernel("blurs/box")


def blurred(box, seed):
    image = np.random.default_rng(seed).integers(0, 256, (45 + seed, 67), np.uint8)
    result = box.runtime.empty(image.shape, np.float32)
    box(box.runtime.upload(image), 0.25, result)
    expected = 0.25 * cv2.boxFilter(
        image, cv2.CV_32F, (5, 5), normalize=False, borderType=cv2.BORDER_REPLICATE
    )
    np.testing.assert_array_equal(result.download(), expected)


def test_a_generator_is_called_like_a_kernel_from_many_threads(box):
    assert box.origin == "artefact"
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda seed: blurred(box, seed), range(12)))


def test_wrong_arguments_are_named_and_the_next_call_works(box, runtime):
    image, result = runtime.zeros((8, 8), np.uint8), runtime.zeros((8, 8), np.float32)
    with pytest.raises(InputError, match=r"argument 1 \(uchar\* image\) must be an array of uint8"):
        box(result, 1.0, result)
    with pytest.raises(InputError, match=r"image requires a buffer of exactly 2 dimensions"):
        box(image.view((64,)), 1.0, result)
    with pytest.raises(InputError, match="no global_offset"):
        box(image, 1.0, result, global_offset=1)
    blurred(box, 0)


def test_strict_refuses_what_must_compile(box, runtime):
    with pytest.raises(AccelError, match="`strict` forbids"):
        Runtime(runtime.device, strict=True).kernel("blurs/box")


def test_a_program_needs_no_halide_to_run_it_and_exits_cleanly(installed, runtime):
    script = f"""
import sys; sys.modules["halide"] = None
from accel_ros import Runtime
for runtime in (Runtime("{runtime.device.type}"), Runtime("cpu")):
    result = runtime.empty((9, 9), "f4")
    runtime.kernel("blurs/box")(runtime.upload(runtime.zeros((9, 9), "u1").download() + 2), 1, result)
    print(result.download().min())
"""
    done = python("-c", script, sourced=installed)
    assert (done.stdout.split(), done.stderr) == (["50.0", "50.0"], "")


def test_a_generator_passes_check(installed, need):
    need(shutil.which("oclgrind"), "Oclgrind")
    assert "ok      blurs/box case 1: Oclgrind" in accel("check", "blurs", sourced=installed).stdout


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("hl.f32(", "hl.f33(", "box.py:14:"), ("stage.gpu_tile", "# \n                pass #", "gpu_tile")],
)
def test_a_faulty_generator_fails_the_build_with_the_cause(installed, tmp_path, old, new, cause):
    done = build(tmp_path, "bad", {"accel.yaml": MANIFEST, "box.py": BOX.replace(old, new)}, tmp_path, "cpu")
    assert done.returncode == 1
    assert cause in done.stderr
