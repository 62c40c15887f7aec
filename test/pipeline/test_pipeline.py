import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyopencl as cl
import pytest
from pipelines import assert_within, disguised, generic, numpy_reference, run
from scratch_packages import build

from accel_ros import Pipeline, Runtime
from accel_ros.bench.scenes import general_kernel, noise
from accel_ros.errors import DeviceError, InputError
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import Plane, sqrt, stage, where
from accel_ros.pipeline.tools import explain
from accel_ros.pipeline.tools.prebuild import nominal_camera
from accel_ros.runtime import Kernel

SHARPEN = {"op": "convolve", "preset": "sharpen"}
HD = Format.image(1920, 1080, "rgb8")


def load(tmp_path, text):
    (tmp_path / "p.yaml").write_text(text)
    return Pipeline.load(tmp_path / "p.yaml")


def test_a_declared_pipeline_loads_by_a_name_with_a_hyphen(cpu, tmp_path, monkeypatch):
    files = {
        "accel.yaml": "{format: 1, pipelines: [{name: upside-down, file: p.yaml}]}",
        "p.yaml": "{format: 1, stages: [{op: flip, vertical: true}]}",
    }
    build(tmp_path, "p", files, tmp_path / "prefix")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path / "prefix"))
    assert Pipeline.load("p/upside-down").compile(cpu)(np.uint8([[1], [2]])).tolist() == [[2], [1]]


def test_a_stored_format_1_file_gives_opencvs_results(runtime):
    image = noise(200, 120, "rgb8")
    results = Pipeline.load(Path(__file__).parents[1] / "fixtures/pipeline-1.yaml").compile(runtime)(
        image, encoding="rgb8"
    )
    assert_within(results["soft"], cv2.GaussianBlur(image, (5, 5), 1.1))
    sharp = cv2.filter2D(
        results["soft"], -1, np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]]), borderType=cv2.BORDER_REPLICATE
    )
    assert_within(results["small"], cv2.resize(sharp, (100, 60)), 0)


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ("- {op: gausian}", 'p.yaml:3: unknown stage "gausian" (did you mean "gaussian"?)'),
        ("- op: box\n  sise: 3", 'p.yaml:4: stage "box": unknown key "sise" (did you mean "size"?)'),
        ("- {size: 3}", 'p.yaml:3: the key "op" is missing'),
        ("- {op: box, name: a, from: b}\n- {op: box, name: b}", "the stages form a cycle: "),
        ("- {op: box, from: nothing}", 'p.yaml:3: stage "box": nothing is called "nothing"'),
        ("- {op: box, name: a}\n- {op: box, name: a}", 'p.yaml:4: stage "box": the name "a" is used twice'),
        ("- {op: add}", "takes 2 image(s), not 1"),
        ("- {op: box, size: 33}", '"size" must be from 1 to 31, not 33'),
        ("- {op: convolve, kernel: [[1, 2], [3]]}", "rows differ in length"),
        ("- {op: convolve, kernel: [[.nan]]}", "finite"),
        ("- {op: convolve, kernel: []}", "a kernel is 1x1 to 31x31"),
        ("- {op: convolve, preset: sharpen, border: wrap}", 'unknown border "wrap"'),
        ("- {op: convert, to: rbg8}", 'p.yaml:3: stage "convert": unknown encoding "rbg8"'),
        ("- {op: box, tile: [0, 4]}", "a tile is [width, height]"),
        ("- {op: box}\noutputs: [bx]", 'p.yaml:4: no stage is called "bx"'),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(tmp_path, stages, message):
    with pytest.raises(InputError) as error:
        load(tmp_path, f"format: 1\nstages:\n{stages}\n")
    assert message in str(error.value) and "p.yaml:" in str(error.value)


@pytest.mark.parametrize(
    ("stages", "encoding", "message"),
    [
        (
            "- {op: resize, scale: 0.5}\n- {op: add, from: [image, resize]}",
            "mono8",
            ':4: stage "add": the inputs differ in size: 8x8:mono8 and 4x4:mono8',
        ),
        ("- {op: rectify}", "mono8", ':3: stage "rectify": needs the camera'),
        ("- {op: resize, scale: 0.01}", "mono8", "the image is empty"),
        ("- {op: resize, scale: 9999}", "mono8", "past the limit"),
        ("- {op: resize, scale: 2}", "yuv422", "cannot resize yuv422"),
        ("- {op: crop, x: 4, width: 5}", "mono8", "does not lie inside"),
        ("- {op: box}", "64FC1", "8-bit, 16-bit and float32"),
        ("- {op: convert, to: 64FC1}", "mono8", "8-bit, 16-bit and float32"),
        ("- {op: gaussian, sigma: 6}", "mono8", "a sigma of 6 needs a size past the limit of 31"),
        (
            "- {op: flip, vertical: true}\n- {op: add, from: [image, flip]}",
            "bayer_rggb8",
            "bayer_rggb8 and bayer_gbrg8",
        ),
        ("- {op: debayer}", "mono8", "needs a Bayer image"),
    ],
)
def test_an_image_that_does_not_suit_a_stage_is_refused_with_its_line(
    cpu, tmp_path, stages, encoding, message
):
    with pytest.raises(InputError, match=r"p\.yaml:\d") as error:
        load(tmp_path, f"format: 1\nstages:\n{stages}\n").compile(cpu).plan(Format.image(8, 8, encoding))
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("image", "encoding", "message"),
    [
        (np.zeros((4, 4), np.uint8), "rgb8", "rgb8 has 3 channel"),
        (np.zeros((0, 4), np.uint8), "mono8", "empty"),
        (np.zeros(4, np.uint8), "mono8", "rows, columns"),
        (None, "mono8", "must be an ndarray, not NoneType"),
        (np.zeros((4, 4), np.int64), None, "no image encoding"),
        (np.zeros((4, 4), np.uint8), "grey", "unknown encoding"),
    ],
)
def test_a_wrong_array_is_refused(cpu, image, encoding, message):
    with pytest.raises(InputError, match=message):
        Pipeline.of([SHARPEN]).compile(cpu)(image, encoding=encoding)


def test_on_device_wants_device_images(cpu):
    with pytest.raises(InputError, match="as_image"):
        Pipeline.of([SHARPEN]).compile(cpu).on_device(cpu.zeros((4, 4), np.uint8))


def test_any_layout_of_array_is_read_as_its_values(runtime):
    image, compiled = noise(70, 40, "mono16"), Pipeline.of([SHARPEN]).compile(runtime)
    expected, frozen = compiled(image), image.copy()
    frozen.flags.writeable = False
    odd = np.frombuffer(b"\0" + image.tobytes(), np.uint16, offset=1).reshape(image.shape)
    for same in (image.astype(">u2"), np.asfortranarray(image), np.pad(image, 3)[3:-3, 3:-3], frozen, odd):
        assert np.array_equal(compiled(same), expected)


def test_a_result_is_left_alone_by_later_calls_from_many_threads(runtime):
    compiled = Pipeline.of([SHARPEN]).compile(runtime)
    images = [noise(200, 100, "mono8", seed) for seed in range(60)]
    with ThreadPoolExecutor(6) as threads:
        results = list(threads.map(lambda image: compiled(image)[1:], images))
    for image, result in zip(images, results, strict=True):
        assert_within(result, cv2.filter2D(image, -1, np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]]))[1:], 0)


def test_a_long_chain_holds_its_input_its_output_and_two_more(runtime):
    own, image = Runtime(runtime.device), noise(256, 256, "mono8")
    compiled = Pipeline.of([SHARPEN] * 20).compile(own, fuse=False)
    resident, pool = own.upload(image).as_image(), own.memory.pool
    compiled.on_device(resident)
    allocations = pool.allocations
    for _ in range(20):
        compiled.on_device(resident)
    assert pool.allocations == allocations
    assert pool.used_bytes + pool.idle_bytes < 4 * image.nbytes
    assert compiled.plan(resident.format).peak_bytes < 4 * image.nbytes


def test_memory_for_an_old_size_is_given_back(cpu):
    own = Runtime(cpu.device)
    compiled, small = Pipeline.of([SHARPEN]).compile(own), noise(64, 64, "mono8")
    compiled(noise(2000, 2000, "mono8"))
    for _ in range(300):
        compiled(small)
    assert own.memory.pool.used_bytes + own.memory.pool.idle_bytes < 100_000


def test_planning_again_makes_no_new_kernel_object(cpu, monkeypatch):
    image, compiled = noise(20, 20, "mono8"), Pipeline.of([SHARPEN]).compile(cpu)
    expected = compiled(image)
    monkeypatch.delattr(cl, "Kernel")  # pyopencl never frees the code that it generates for one
    for _ in range(20):
        assert np.array_equal(Pipeline.of([SHARPEN]).compile(cpu)(image), expected)


def test_a_step_that_would_compile_for_minutes_stays_on_the_generic_kernel(cpu):
    image = noise(8, 1200, "mono8")
    compiled = Pipeline.of([{"op": "resize", "width": 8, "height": 1, "interpolation": "area"}]).compile(cpu)
    assert_within(compiled(image), cv2.resize(image, (8, 1), interpolation=cv2.INTER_AREA))
    assert not compiled.tuned


@pytest.mark.parametrize(("type", "fuse"), [("cpu", False), ("gpu", True)])
def test_a_stage_whose_reader_ignores_it_is_not_run(cpu, type, fuse):
    stages = [{"op": "box"}, {"op": "convolve", "kernel": [[0]]}]
    compiled = Pipeline.of(stages).compile(disguised(cpu, type=type), fuse=fuse)
    assert not compiled(noise(20, 20, "mono8")).any()
    assert "box" not in explain.dot(compiled.plan(HD))


def test_frames_flow_on_the_generic_kernel_while_the_compiler_works(runtime, monkeypatch):
    own, kernel, image = Runtime(runtime.device), general_kernel(3), noise(100, 50, "rgb8")
    release, generate = threading.Event(), own.generate
    monkeypatch.setattr(own, "generate", lambda *arguments: release.wait(60) and generate(*arguments))
    compiled = Pipeline.of([{"op": "convolve", "kernel": kernel}]).compile(own, background=True)
    early = compiled(image)
    assert not compiled.tuned
    release.set()
    give_up = time.monotonic() + 120
    while not compiled.tuned and time.monotonic() < give_up:
        time.sleep(0.01)
    assert compiled.tuned and np.array_equal(compiled(image), early)
    # Other weights of the same shape are only other arguments.
    changed = Pipeline.of([{"op": "convolve", "kernel": kernel.T}]).compile(own, background=True)
    assert_within(changed(image), cv2.filter2D(image, -1, kernel.T))
    assert changed.tuned


def cuts(runtime, stages, format=HD, **options):
    compiled = Pipeline.of(stages, **options).compile(runtime, nominal_camera(format))
    return [(group.stages, group.cut) for group in explain.groups(compiled.plan(format))]


@pytest.mark.parametrize("type", ["cpu", "gpu"])
def test_the_planner_fuses_what_it_can_and_says_why_it_cuts(cpu, type):
    runtime, blur, half = (
        disguised(cpu, type=type),
        {"op": "gaussian", "size": 5},
        {"op": "resize", "scale": 0.5},
    )
    assert cuts(runtime, [{"op": "rectify"}, blur, half]) == [(["rectify", "gaussian", "resize"], "")]
    assert cuts(runtime, [blur, SHARPEN, {"op": "add", "from": ["gaussian", "convolve"]}]) == [
        (["gaussian", "convolve", "add"], "")
    ]
    assert cuts(runtime, [blur, {"op": "rectify"}])[1] == (
        ["rectify"],
        "rectify: it warps the whole of its input",
    )
    assert cuts(runtime, [blur | {"fuse": False}, SHARPEN])[1] == (
        ["convolve"],
        "convolve: gaussian says `fuse: false`",
    )
    assert "different sizes" in cuts(runtime, [blur, half], outputs=["gaussian", "resize"])[1][1]


def test_a_long_chain_of_filters_is_cut_into_kernels_that_compile_quickly(cpu):
    groups = cuts(cpu, [SHARPEN] * 30)
    assert [len(stages) for stages, _ in groups] == [8, 8, 8, 6] and "compiles quickly" in groups[1][1]


@pytest.mark.parametrize(("type", "summary"), [("cpu", "strips of 8 rows"), ("gpu", "tiles of 32x8 pixels")])
def test_a_stage_may_give_its_tile(cpu, type, summary):
    runtime, image = disguised(cpu, type=type), noise(100, 50, "mono8")
    stages = [SHARPEN | {"tile": [32, 8]}, {"op": "erode"}]
    (group,) = explain.groups(Pipeline.of(stages).compile(runtime).plan(HD))
    assert group.details[0].startswith(summary)
    sharp = cv2.filter2D(image, -1, np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]]))
    assert_within(run(runtime, stages, image), cv2.erode(sharp, None), 0)


@stage
def edge_strength(image: Plane, *, gain: float = 1.0) -> Plane:
    def magnitude(at):
        across, down = at(1, 0) - at(-1, 0), at(0, 1) - at(0, -1)
        return gain * sqrt(across * across + down * down)

    return image.stencil(magnitude)


def test_a_maintainers_own_stage_fuses_like_ours(runtime):
    stages, image = [{"op": "median"}, {"op": "edge_strength", "gain": 0.5}], noise(100, 50, "rgb8")
    assert len(cuts(runtime, stages)) == 1
    across, down = (
        cv2.Sobel(cv2.medianBlur(image, 3), cv2.CV_32F, *order, ksize=1) for order in ((1, 0), (0, 1))
    )
    expected = np.rint(0.5 * np.hypot(across, down)).astype(np.uint8)
    assert_within(run(runtime, stages, image), expected)
    assert_within(numpy_reference(Pipeline.of(stages), image)["edge_strength"], expected)


@stage
def own(image: Plane, *, body: Any) -> Plane:
    return body(image)


def test_conditions_combine_and_a_long_shift_leaves_nothing(runtime):
    def value(v):
        return where((v == 3) | ~(v < 200), 255, where(v != 7, v >> 33, 1))

    image = noise(100, 50, "mono8")
    ours = run(runtime, {"op": "own", "body": lambda image: image.map(value)}, image)
    assert np.array_equal(ours, np.where((image == 3) | (image >= 200), 255, image == 7))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda image: None, "must return a Plane"),
        (lambda image: image.map(lambda v: None), "a value or a number, not NoneType"),
        (lambda image: image.map(lambda v: v > 3), "use where"),
        (lambda image: image.map(lambda v: v & -16), "not negative"),
        (lambda image: image.stencil(lambda at: where(at(0, 0) == at(1, 0), 1, 0)), "a - b == 0"),
        (lambda image: image.stencil(lambda at: at(1, 0), "wrap"), 'unknown border "wrap"'),
    ],
)
def test_a_slip_in_a_maintainers_stage_is_named(cpu, body, message):
    with pytest.raises(InputError, match=f'stage "own": .*{message}'):
        Pipeline.of([{"op": "own", "body": body}]).compile(cpu).plan(HD)


def test_a_declared_kernel_is_a_stage(runtime, monkeypatch):
    source = """kernel void ramp(global const uchar *in, global uchar *out, int width, int step) {
        const int x = get_global_id(0), i = get_global_id(1) * width + x;
        out[i] = in[i] + step * x;
    }"""
    own, image = Runtime(runtime.device), noise(100, 50, "mono8")
    ramp = Kernel(own, own.compile("ramp", source))
    monkeypatch.setattr(own, "kernel", lambda name, entry=None: ramp)
    stages = [
        {"op": "kernel", "kernel": "mine/ramp", "range": "pixels", "arguments": ["width", 2]},
        {"op": "erode"},
    ]
    assert_within(run(own, stages, image), cv2.erode(image + 2 * np.arange(100, dtype=np.uint8), None), 0)


BRANCHES = """
import sys
import numpy as np
from accel_ros import Pipeline, Runtime
from accel_ros.bench.scenes import noise

home, image = Runtime(sys.argv[1]), noise(300, 200, "rgb8")
stages = [{"op": "erode"}, {"op": "dilate", "from": "image"}, {"op": "add", "from": ["erode", "dilate"]}]
alone = Pipeline.of(stages).compile(home)(image)
stages[1]["device"] = sys.argv[2]
placed = Pipeline.of(stages).compile(home)
assert np.array_equal(placed(image), alone)
steps = placed.plan(home.upload(image).as_image().format).steps
print([(step.name, step.device is None) for step in steps if not step.host])
crop = {"op": "crop_box", "min": [0, 0, 0], "max": [1, 1, 1], "device": sys.argv[2]}
points = np.full((3000, 3), 0.5)
assert len(Pipeline.of([crop], inputs=[{"name": "points", "type": "cloud"}]).compile(home)(points)) == 3000
"""


def test_branches_on_two_devices_give_the_one_device_result(runtime):
    devices = ["gpu", "cpu"] if runtime.device.type == "gpu" else ["cpu#0", "cpu#1"]
    two = {"POCL_DEVICES": "pthread pthread" if runtime.device.driver.startswith("3.") else "cpu cpu"}
    done = subprocess.run(
        [sys.executable, "-c", BRANCHES, *devices], env=os.environ | two, capture_output=True, text=True
    )
    assert done.stdout == "[('dilate', False), ('erode', True), ('add', True)]\n", done.stderr


def test_a_missing_device_is_named_with_its_line(cpu, tmp_path):
    with generic(), pytest.raises(DeviceError, match=r'p\.yaml:2.*no device matches "abacus"'):
        load(tmp_path, "format: 1\nstages: [{op: box, device: abacus}]").compile(cpu)
