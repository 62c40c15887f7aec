"""A plan is data: it can be written, read, explained and run with no pipeline at hand."""

import json

import numpy as np
import pytest
from pipelines import generic

from accel_ros import Pipeline, Runtime
from accel_ros.bench.scenes import noise
from accel_ros.cli import main
from accel_ros.errors import InputError
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import Plane, stage
from accel_ros.pipeline.fusion import lowering
from accel_ros.pipeline.language.ports import on_host
from accel_ros.pipeline.tools.prebuild import nominal_camera
from accel_ros.runtime import Kernel, plan_file
from accel_ros.runtime.executor import Executor
from accel_ros.runtime.trace import Trace

DEPTH = Format.image(64, 48, "16UC1")
TO_CLOUD = [
    {"op": "depth_to_cloud"},
    {"op": "crop_box", "min": [-9, -9, 0], "max": [9, 9, 30]},
    {"op": "voxel_grid", "leaf_size": 2},
]


@stage
def halve_on_the_host(image: Plane) -> Plane:
    def halve(source, target):
        target.runtime.memory.write(target, source.download() // 2)

    return on_host(halve, [image], Plane(image.format))


kept = []


@stage
def count_on_the_host(image: Plane) -> Plane:
    def count(source, target):
        kept.append(source)
        target.runtime.memory.write(target, source.download() + 1)

    return on_host(count, [image], Plane(image.format))


@pytest.fixture
def written(cpu, tmp_path):
    compiled = Pipeline.of(TO_CLOUD).compile(cpu, nominal_camera(DEPTH))
    plan_file.write(compiled.plan(DEPTH), cpu.device, tmp_path / "plan.json")
    return compiled, tmp_path / "plan.json"


def test_a_plan_from_its_file_gives_the_pipelines_result(cpu, written):
    compiled, path = written
    depth = noise(64, 48, "16UC1")
    (result,) = Executor(plan_file.read(path), {None: cpu})([cpu.upload(depth)]).values()
    assert result.size > 50 and result.download().tobytes() == compiled(depth).tobytes()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: len(text) // 2], "damaged: it is not JSON"),
        (lambda text: text.replace('"nbytes": 6144', '"nbytes": 6'), "checksum does not match"),
        (
            lambda text: text.replace('"format": 1', '"format": 2', 1),
            "has format 2, and this accel_ros reads 1",
        ),
        (lambda text: "[]", "not a plan"),
    ],
)
def test_a_damaged_or_newer_plan_is_refused_with_the_cause(written, damage, cause):
    _, path = written
    path.write_text(damage(path.read_text()))
    with pytest.raises(InputError, match=f"plan.json: .*{cause}"):
        plan_file.read(path)


def test_the_command_writes_a_plan_that_explain_reads_alike(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.yaml").write_text(
        "{format: 1, stages: [{op: gaussian, size: 5}, {op: flip, vertical: true}]}"
    )
    options = ["--input", "320x200:rgb8", "--device", "cpu"]
    assert main(["plan", "p.yaml", *options, "-o", "p.json"]) == 0
    assert json.loads((tmp_path / "p.json").read_text())["format"] == 1
    explanations = []
    for name in ("p.yaml", "p.json"):
        assert main(["explain", name, *options]) == 0
        explanations.append(capsys.readouterr().out)
    assert explanations[0] == explanations[1] and "gaussian, flip" in explanations[0]


def test_the_command_replaces_no_file_but_a_plan(tmp_path, capsys):
    file = tmp_path / "p.yaml"
    file.write_text("{format: 1, stages: [{op: box}]}")
    assert main(["plan", str(file), "-o", str(file)]) == 2
    assert "is no plan" in capsys.readouterr().err and "box" in file.read_text()


def test_a_plan_is_never_made_for_a_guessed_lens(tmp_path, capsys):
    (tmp_path / "p.yaml").write_text("{format: 1, stages: [{op: rectify}]}")
    assert main(["plan", str(tmp_path / "p.yaml"), "-o", str(tmp_path / "p.json"), "--device", "cpu"]) == 2
    assert "camera_info" in capsys.readouterr().err and not (tmp_path / "p.json").exists()


def test_a_step_on_the_host_runs_in_its_place_and_is_refused_from_a_file(cpu, tmp_path):
    image = noise(20, 10, "mono8")
    flip = {"op": "flip", "vertical": True}
    with generic():
        compiled = Pipeline.of([flip, {"op": "halve_on_the_host"}, flip]).compile(cpu)
        assert np.array_equal(compiled(image), image // 2)
        plan_file.write(compiled.plan(Format.image(20, 10, "mono8")), cpu.device, tmp_path / "p.json")
    with pytest.raises(InputError, match="halve_on_the_host needs Python"):
        Executor(plan_file.read(tmp_path / "p.json"), {None: cpu})([cpu.upload(image)])


def test_many_sizes_in_turn_are_each_planned_once(cpu, monkeypatch):
    planned = []
    lower = lowering.lower
    monkeypatch.setattr("accel_ros.pipeline.pipeline.lower", lambda *a: planned.append(a) or lower(*a))
    compiled = Pipeline.of([{"op": "convolve", "preset": "sharpen"}]).compile(cpu)
    images = [np.zeros((8, 8 + more), np.uint8) for more in range(40)]
    for image in images * 20:
        compiled(image)
    assert len(planned) == 40


def test_a_trace_names_stages(cpu, tmp_path):
    own = Runtime(cpu.device, profile=True)
    with Trace(tmp_path / "trace.json") as trace:
        trace.watch(own)
        Pipeline.of(TO_CLOUD).compile(own, nominal_camera(DEPTH))(noise(64, 48, "16UC1"))
    names = {event["name"] for event in json.loads((tmp_path / "trace.json").read_text())}
    assert {"depth_to_cloud", "crop_box: gather", "voxel_grid: average"} <= names and "fused" not in names


def test_a_kernel_stage_starts_from_zeros_and_gets_whole_work_groups(runtime, monkeypatch):
    source = """__attribute__((reqd_work_group_size(8, 8, 1)))
    kernel void bright(global const uchar *in, global uchar *out, int width, int height) {
        const int x = get_global_id(0), y = get_global_id(1), i = y * width + x;
        if (x < width && y < height && in[i] > 127) out[i] = in[i];
    }"""
    own = Runtime(runtime.device)
    bright = Kernel(own, own.compile("bright", source))
    monkeypatch.setattr(own, "kernel", lambda name, entry=None: bright)
    stages = [{"op": "kernel", "kernel": "mine/bright", "range": "pixels", "arguments": ["width", "height"]}]
    compiled = Pipeline.of(stages).compile(own)
    for seed in range(3):
        image = noise(21, 13, "mono8", seed)
        assert np.array_equal(compiled(image), np.where(image > 127, image, 0))


@pytest.mark.parametrize("name", ["a/b", "../left", "..", "", "a\\b", "a\nb"])
def test_a_name_that_is_no_files_name_is_refused_at_load(name):
    with pytest.raises(InputError, match="name"):
        Pipeline.of([{"op": "box", "name": name}])
    with pytest.raises(InputError, match="name"):
        Pipeline.of([{"op": "box"}], inputs=[name])


def test_an_array_that_a_host_step_keeps_is_not_written_again(cpu):
    kept.clear()
    Pipeline.of([{"op": "count_on_the_host"}] * 4).compile(cpu)(np.zeros((4, 4), np.uint8))
    assert [array.download().max() for array in kept] == [0, 1, 2, 3]
