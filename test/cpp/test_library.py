"""accel_ros::runtime, built by colcon with the sanitisers on and warnings as errors, against Python.

Building it is most of the cost, so the checks share one build by being parts of one test.
"""

import base64
import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from random_pipelines import random_stages
from workspaces import Workspace

from accel_ros import Pipeline
from accel_ros.bench.scenes import noise
from accel_ros.cli import main
from accel_ros.declarations.document import wrap
from accel_ros.declarations.sealed import seal
from accel_ros.errors import DeviceError
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline.tools.prebuild import nominal_camera
from accel_ros.runtime.devices import matching, select

FLAGS = "-fsanitize=address,undefined -fno-sanitize-recover=all -Wall -Wextra -Wpedantic -Wshadow -Werror"
GREY = noise(64, 48, "mono8")
BOXED = cv2.blur(GREY, (3, 3))
SOFTENED = np.where(BOXED > 100, BOXED, 0)


class Probe:
    """The program in probe/. A stand-in for `accel-ros` on its PATH counts its starts of Python."""

    def __init__(self, root, on_gpus=False):
        self.workspace = Workspace(root)
        firmware = "gpus" if on_gpus else "cpu"
        if on_gpus:
            description = "{format: 1, name: gpus, backend: driver, devices: [gpu, cuda]}"
            self.workspace.add(
                "gpus", {"gpus/firmware.yaml": description}, exports='firmware="gpus/firmware.yaml"'
            )
        self.root = root
        self.share = root / "install/probe/share/probe"
        shutil.copytree(Path(__file__).with_name("probe"), root / "src/probe")
        settings = ["-DCMAKE_BUILD_TYPE=None", f"-DCMAKE_CXX_FLAGS={FLAGS}"]
        self.workspace.colcon("build", "--accel-firmware", firmware, "--cmake-args", *settings)
        counter = root / "counting/bin/accel-ros"
        counter.parent.mkdir(parents=True)
        counter.write_text(
            f'#!/bin/sh\necho >>"{root}/starts"\nexec "{sys.executable}" -m accel_ros.cli "$@"\n'
        )
        counter.chmod(0o755)
        (root / "leaks").write_text(
            "leak:libpocl\nleak:libOpenCL\nleak:libLLVM\nleak:libcuda\nleak:libigdrcl\n"
        )
        self.workspace.env |= {
            "PATH": f"{counter.parent}:{self.workspace.env['PATH']}",
            "ACCEL_ROS_CACHE": str(root / "cache"),
            "LSAN_OPTIONS": f"suppressions={root / 'leaks'}:print_suppressions=0",
        }

    def __call__(self, *steps, **env):
        """The lines that it prints."""
        (self.root / "starts").write_text("")
        return self.workspace.run("install/probe/bin/probe", *steps, **env).splitlines()

    @property
    def starts(self):
        return (self.root / "starts").read_text().count("\n")

    def frame(self, name, image, encoding, padding=0):
        """The step that runs the pipeline on an image."""
        rows = np.ascontiguousarray(image).view(np.uint8).reshape(len(image), -1)
        rows = np.pad(rows, [(0, 0), (0, padding)], constant_values=255)
        (self.root / name).write_bytes(rows.tobytes())
        height, width = image.shape[:2]
        return f"frame {name} {width} {height} {rows.shape[1]} {encoding} {int(not image.dtype.isnative)}"

    def result(self, name):
        return (self.root / name).read_bytes()

    def pipeline(self, name, stages, outputs=None):
        (self.root / name).write_text(
            json.dumps({"format": 1, "stages": wrap(stages).plain(), "outputs": outputs})
        )
        return f"pipeline {name}"


def sealed_again(document):
    return seal({key: value for key, value in document.items() if key not in ("format", "sha256")})


def camera_step(camera):
    return " ".join(
        map(str, ["camera", camera.width, camera.height, *camera.k, *camera.r, *camera.p, *camera.d])
    )


def selectors_pick_pythons_devices(probe, cpu):
    selectors = ["", "auto", "CPU", "cpu#0", "pocl", "cpu#7", "uuid:1234", "nothing"]
    expected = []
    for selector in selectors:
        try:
            expected.append(select(selector).fingerprint)
        except DeviceError as error:
            expected.append(f"Error: {error}")
    assert probe(*(f"select {selector}" for selector in selectors)) == expected
    assert probe("select", ACCEL_ROS_FIRMWARE="cpu") == [cpu.device.fingerprint] and not probe.starts
    assert 'no device matches "absent"' in probe("select", ACCEL_ROS_DEVICE="absent")[0]
    assert (
        'firmware "cppu" is not installed (did you mean "cpu"?)'
        in probe("select", ACCEL_ROS_FIRMWARE="cppu")[0]
    )
    assert "no OpenCL driver" in probe("select cpu", OCL_ICD_VENDORS="/absent.so", CUDA_VISIBLE_DEVICES="")[0]


def starting_the_drivers_leaves_the_environment_whole_for_other_threads(probe, cpu):
    assert probe("environment") == ["whole 1 0 unset"]


def a_firmware_with_no_artefacts_takes_python_once_and_never_under_strict(probe, cpu):
    (refusal,) = probe("strict", ACCEL_ROS_FIRMWARE="local")
    assert refusal.startswith('StrictError: nothing is built for the selected firmware "local"')
    assert not probe.starts
    assert probe("select", "select", ACCEL_ROS_FIRMWARE="local") == [select("auto").fingerprint] * 2
    assert probe.starts == 1


def an_artefact_runs_with_its_arguments_checked_and_no_python(probe, cpu):
    first, raw, values, *errors = probe("open cpu", "add probe/kinds", "raw", "arguments")
    assert (first, raw, values, probe.starts) == (
        "artefact 11 12 13",
        "105 5",
        "0 0 128.5 128.5 129.5 129.5",
        0,
    )
    assert [error.removeprefix("InputError: probe/kinds") for error in errors] == [
        ": argument 1 (real* out) must be an array of float32, not of uint8",
        ": argument 1 (real* out) must be a device array, not 3",
        ": argument 1 (real* out) belongs to another runtime",
        ": argument 2 (real scale) must be float32, not a device array",
        ": argument 3 (uchar small) must be uint8, not 256",
        ": argument 3 (uchar small) must be uint8, not 1.00000",
        ": argument 4 (float3 shift) must be 3 values of float32, not 1.00000",
        ": argument 5 (Pair pair) must be a struct of 8 bytes, not 1",
        f": argument 6 (int* scratch) asks for {1 << 30} bytes; the device has {cpu.device.local_memory}",
        " takes 2 arguments (uchar* image, uchar* out), not 1",
        ": global_size (3) is not a multiple of local_size (2)",
        " requires the local size (2, 1, 1), not (4)",
        ": global_size must be one to three whole number(s), not (-4)",
        ' has no entry point "absent" (choose from add, mixed, paired)',
        f"InputError: cannot allocate {1 << 62} elements of 8 bytes",
    ]
    assert 'did you mean "probe/kinds"?' in probe("open cpu", "add probe/kind")[0]


def a_damaged_or_stale_artefact_is_never_loaded(probe, cpu):
    (record,) = probe.share.glob("artefacts/cpu/kinds.*.record.json")
    binary = record.with_name(json.loads(record.read_text())["file"])
    source = probe.share / "kernels/kinds.cl"
    changes = [
        (binary, lambda data: data[:-100], "is damaged", "11 12 13"),
        (record, lambda data: data.replace(b'"int"', b'"uint"'), "is damaged", "11 12 13"),
        (source, lambda data: data.replace(b"+= addend", b"*= addend"), "is stale", "10 20 30"),
    ]
    for path, change, cause, values in changes:
        whole = path.read_bytes()
        path.write_bytes(change(whole))
        try:
            refusal, *warnings, result = probe("strict cpu", "add probe/kinds", "open cpu", "add probe/kinds")
        finally:
            path.write_bytes(whole)
        assert refusal.startswith("StrictError: probe/kinds has no artefact") and cause in refusal
        assert (
            cause in warnings[0]
            and "probe/kinds: loading from source, for want of an artefact" in warnings[-1]
        )
        assert (result, probe.starts) == (f"source {values}", 1)


def random_pipelines_give_pythons_bits(probe, cpu, opening="open cpu"):
    for seed in (1, 2, 3):
        stages, outputs, formats = random_stages(seed, cpu)
        format = formats[seed % 2]
        camera = nominal_camera(format)
        image = noise(format.width, format.height, format.encoding)
        frames = {
            "tidy": probe.frame("tidy", image, format.encoding),
            "padded": probe.frame("padded", image, format.encoding, padding=5),
            "swapped": probe.frame("swapped", image.astype(image.dtype.newbyteorder()), format.encoding),
        }
        lines = probe(
            opening, probe.pipeline("random.yaml", stages, outputs), camera_step(camera), *frames.values()
        )
        assert not any("Error" in line for line in lines), lines
        compiled = Pipeline.of(stages, outputs).compile(cpu, camera)
        for name, result in compiled.on_device(cpu.upload(image).as_image(format.encoding)).items():
            for frame in frames:
                assert probe.result(f"{frame}.{name}") == result.download().tobytes(), (seed, frame, name)


def a_counted_cloud_has_pythons_points(probe, cpu, opening="open cpu"):
    """It takes several launches and a fill, so CUDA replays the later frames as graphs."""
    stages = [
        {"op": "depth_to_cloud"},
        {"op": "crop_box", "min": [-9, -9, 0], "max": [9, 9, 30], "name": "near"},
    ]
    depths = {f"depth{seed}": noise(64, 48, "16UC1", seed) for seed in range(6)}
    camera = nominal_camera(Format.image(64, 48, "16UC1"))
    frames = [probe.frame(name, depth, "16UC1") for name, depth in depths.items()]
    lines = probe(opening, probe.pipeline("cloud.yaml", stages), camera_step(camera), *frames)
    compiled = Pipeline.of(stages).compile(cpu, camera)
    for line, (name, depth) in zip(lines, depths.items(), strict=True):
        expected = compiled(depth)
        assert 50 < len(expected) < depth.size and line == f"near 1 {len(expected)}"
        assert np.array_equal(np.frombuffer(probe.result(f"{name}.near"), expected.dtype), expected)


def shared_memory_is_used_in_place(probe, cpu, opening="open cpu"):
    assert probe(opening, "in_place", "pipeline probe/soften", "frames_in_place") == ["11 12 13", "150 0 200"]


def large_frames_go_and_return_whole(probe, cpu, opening="discrete cpu"):
    assert probe(opening, "round_trips") == ["4 4"]


def plans_are_cached_until_something_changes(probe, cpu):
    steps = ["open cpu", "pipeline probe/soften", probe.frame("grey", GREY, "mono8")]
    assert probe(*steps, "threads") == ["threshold 48 64", "50 50 50 50"]
    assert probe.result("grey.threshold") == SOFTENED.tobytes()
    assert probe(*steps) == ["threshold 48 64"] and not probe.starts

    newest = max((probe.root / "cache/plans").iterdir(), key=lambda path: path.stat().st_mtime_ns)
    newest.write_bytes(newest.read_bytes()[:-1000])
    warning, result = probe(*steps)
    assert "is damaged; planning again" in warning and (result, probe.starts) == ("threshold 48 64", 1)

    file = probe.share / "soften.yaml"
    whole = file.read_text()
    (probe.root / "edited").write_text(whole.replace("100", "200"))
    opening, loading, frame = steps
    refusal, result = probe(opening, loading, f"move edited {file}", frame, loading, frame)
    file.write_text(whole)
    assert "probe/soften has changed since it was loaded" in refusal and result == "threshold 48 64"
    assert probe.result("grey.threshold") == np.where(BOXED > 200, BOXED, 0).tobytes()


def a_stream_keeps_its_plan_until_the_new_one_is_ready(probe, cpu):
    start = ["open cpu", "pipeline probe/soften", "until 150"]
    lines = probe(
        *start, "background", "set threshold.value 160", "until 0", "set threshold.value 100", "until 150"
    )
    assert lines == ["150 150", "150 0", "150 150"]


def bad_input_is_named_and_the_next_frame_goes_through(probe, cpu):
    good = probe.frame("grey", GREY, "mono8")
    bad = [
        f"frame grey {fields} 0"
        for fields in ("64 48 63 mono8", "64 49 64 mono8", "0 48 64 mono8", "64 48 64 x")
    ]
    lines = probe(
        "open cpu", "pipeline absent.yaml", "pipeline probe/soften", *bad, good, "set box.sise 5", good, good
    )
    causes = [
        "absent.yaml: cannot read it",
        "step is 63, but a row of 64x48:mono8 takes 64 bytes",
        "the data is too short: 3072 bytes, but 64x49:mono8 with step 64 takes 3136",
        "the image is empty: 0x48",
        'unknown encoding "x"',
        "threshold 48 64",
        'no option "box.sise" (did you mean "box.size"?)',
        "threshold 48 64",  # the refused option is gone
    ]
    assert all(cause in line for cause, line in zip(causes, lines, strict=True)), lines


def a_plans_file_runs_unless_it_is_damaged(probe, cpu):
    probe.workspace.run(
        "accel-ros", "plan", "probe/soften", "--input", "64x48:mono8", "--device", "cpu", "-o", "soften.plan"
    )
    whole = probe.result("soften.plan")

    def resealed(change):
        document = json.loads(whole)
        change(document)
        return sealed_again(document)

    def first_launch(document):
        return document["executable"]["commands"][0]["launch"]

    damaged = {
        "its checksum does not match": whole[:-50],
        "has format 2, and this accel_ros reads 1": whole.replace(b'"format": 1', b'"format": 2', 1),
        "a port is larger than its buffer": resealed(
            lambda plan: plan["plan"]["buffers"][0].update(nbytes=8)
        ),
        "another number of arguments": resealed(lambda plan: first_launch(plan)["arguments"].pop()),
        "and not for": resealed(lambda plan: plan["plan"]["device"].update(fingerprint="0")),
        "blur needs Python": resealed(lambda plan: plan.update(executable={"refusal": "blur needs Python"})),
    }
    for number, data in enumerate(damaged.values()):
        (probe.root / f"{number}.plan").write_bytes(data)
    frames = [probe.frame("other", GREY[:40], "mono8"), probe.frame("planned", GREY, "mono8")]
    *errors, other, _ = probe(
        "strict cpu",
        *(f"pipeline {number}.plan" for number in range(len(damaged))),
        "pipeline soften.plan",
        *frames,
    )
    assert all(cause in error for cause, error in zip(damaged, errors, strict=True)), errors
    assert 'the plan is for 64x48:mono8, but "image" is 64x40:mono8' in other
    assert probe.result("planned.threshold") == SOFTENED.tobytes() and not probe.starts


def a_bundle_with_a_plan_needs_no_python(probe, cpu):
    probe.workspace.run("accel-ros", "bundle", "probe", "--plan", "soften.plan", "-o", "bundle.tar.gz")
    probe.workspace.run("accel-ros", "install", "bundle.tar.gz", "--prefix", "robot")
    frames = [probe.frame("robot_frame", GREY, "mono8"), probe.frame("other", GREY[:40], "mono8")]
    on_robot = [
        "env",
        f"AMENT_PREFIX_PATH={probe.root / 'robot'}",
        "PATH=/absent",
        f"VIRTUAL_ENV={sys.prefix}",
    ]
    steps = ["strict", "add probe/kinds", "pipeline probe/soften", *frames]
    added, result, refusal = probe.workspace.run(*on_robot, "install/probe/bin/probe", *steps).splitlines()
    assert (added, result) == ("artefact 11 12 13", "threshold 48 64")
    assert probe.result("robot_frame.threshold") == SOFTENED.tobytes()
    assert refusal.startswith("StrictError: probe/soften has no stored plan for 64x40:mono8")


def a_stored_plan_serves_an_uncalibrated_camera_and_one_with_zeros_for_r_and_p(probe, cpu):
    k = [60, 0, 32, 0, 60, 24, 0, 0, 1]
    lens = probe.root / "lens.yaml"
    lens.write_text(json.dumps({"width": 64, "height": 48, "k": k, "d": [0] * 5}))
    words = ["plan", "accel_ros::RectifyNode", "--input", "64x48:mono8", "--camera-info", str(lens)]
    assert main([*words, "--device", "cpu", "-o", str(probe.root / "robot/share/lens/plans/a.plan")]) == 0
    frame = probe.frame("grey", GREY, "mono8")
    uncalibrated = ["pipeline probe/soften", "camera 0 0", frame]
    unrectified = [
        "pipeline accel_ros::RectifyNode",
        " ".join(map(str, ["camera", 64, 48, *k, *[0] * 26])),
        frame,
    ]
    on_robot = ["env", f"AMENT_PREFIX_PATH={probe.root / 'robot'}", "install/probe/bin/probe", "strict cpu"]
    lines = probe.workspace.run(*on_robot, *uncalibrated, *unrectified).splitlines()
    assert lines == ["threshold 48 64", "output 48 64"]


def stand_in_for_cuda(probe):
    """Its environment and fingerprint. It runs no PTX, but it refuses any call without a current context."""
    stand_in = Path(__file__).parents[1] / "runtime/cuda/stand_in.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-w", stand_in, "-o", probe.root / "libcuda.so.1"], check=True)
    env = {"LD_LIBRARY_PATH": str(probe.root), "ASAN_OPTIONS": "detect_leaks=0"}  # it frees no handles
    script = "from accel_ros.runtime.devices import select; print(select('cuda').fingerprint)"
    return env, probe.workspace.run(sys.executable, "-c", script, **env).strip()


def cuda_replays_a_plan_when_its_buffers_come_again(probe, cpu):
    env, fingerprint = stand_in_for_cuda(probe)
    document = json.loads(probe.result("soften.plan"))
    plan, executable = document["plan"], document["executable"]
    plan["device"]["fingerprint"] = fingerprint
    (program,) = executable["programs"]
    program |= {"kind": "cuda", "code": base64.b64encode(b".version 8.2\n.target sm_87\n").decode()}
    (entry,) = program["entries"]
    entry["arguments"][1:] = [entry["arguments"][0] | {"type": "int", "space": "private"}]
    result = {"buffer": plan["outputs"][0]["buffer"]}
    arguments = [result, {"value": base64.b64encode(np.int32(3).tobytes()).decode()}]
    add = {"entry": entry["name"], "arguments": arguments, "global_size": [GREY.size // 4], "local_size": []}
    executable["commands"] = [{"fill": result | {"nbytes": GREY.size}}, *[{"program": 0, "launch": add}] * 2]
    (probe.root / "adds.plan").write_bytes(sealed_again(document))
    frames = [probe.frame("added", GREY, "mono8")] * 8
    *_, report = probe("strict cuda", "pipeline adds.plan", *frames, STAND_IN_REPORTS="1", **env)
    assert report == "2 launches, 7 graphs"
    assert probe.result("added.threshold") == np.full(GREY.size // 4, 6, np.int32).tobytes()


def cuda_is_called_by_its_rules(probe, cpu):
    env, fingerprint = stand_in_for_cuda(probe)
    path = probe.root / "install/probe/share/ament_index/resource_index/accel_ros_kernels/probe"
    listing = json.loads(path.read_bytes())
    (row,) = listing["artefacts"]
    row["target"] |= {"kind": "cuda", "fingerprint": fingerprint}
    results = []
    for version in ("8.2", "9.0"):
        ptx = f".version {version}\n.target sm_87\n".encode()
        (probe.root / "install/probe/add.ptx").write_bytes(ptx)
        row["files"] = [["add.ptx", hashlib.sha256(ptx).hexdigest()]]
        path.write_bytes(seal({key: listing[key] for key in ("package", "firmware", "artefacts")}))
        results += probe("strict cuda", "add probe/kinds", "in_place", **env)
    assert results[:2] == ["artefact 11 12 13", "11 12 13"]
    assert "PTX is of version 9.0, which is too new for this driver (CUDA 12.6)" in results[2]


@pytest.mark.timeout(900)
def test_the_library(cpu, need, tmp_path, subtests):
    need(Path("/usr/include/nlohmann/json.hpp").exists(), "nlohmann-json3-dev")
    need(Path("/usr/include/CL/opencl.hpp").exists(), "opencl-clhpp-headers")
    probe = Probe(tmp_path)
    for check in (
        selectors_pick_pythons_devices,
        starting_the_drivers_leaves_the_environment_whole_for_other_threads,
        a_firmware_with_no_artefacts_takes_python_once_and_never_under_strict,
        an_artefact_runs_with_its_arguments_checked_and_no_python,
        a_damaged_or_stale_artefact_is_never_loaded,
        random_pipelines_give_pythons_bits,
        a_counted_cloud_has_pythons_points,
        plans_are_cached_until_something_changes,
        shared_memory_is_used_in_place,
        large_frames_go_and_return_whole,
        a_stream_keeps_its_plan_until_the_new_one_is_ready,
        bad_input_is_named_and_the_next_frame_goes_through,
        a_plans_file_runs_unless_it_is_damaged,
        a_bundle_with_a_plan_needs_no_python,
        a_stored_plan_serves_an_uncalibrated_camera_and_one_with_zeros_for_r_and_p,
        cuda_replays_a_plan_when_its_buffers_come_again,
        cuda_is_called_by_its_rules,
    ):
        with subtests.test(check.__name__):
            check(probe, cpu)


def kernels_run_from_many_threads(probe, cpu, opening):
    added, values, *_ = probe(opening, "add probe/kinds", "arguments")
    assert (added, values) == ("artefact 11 12 13", "0 0 128.5 128.5 129.5 129.5")
    assert probe(opening, "pipeline probe/soften", "threads") == ["50 50 50 50"]


@pytest.mark.skipif(not matching("cuda"), reason="no GPU has the CUDA driver")
@pytest.mark.timeout(900)
def test_the_library_on_a_gpu(cpu, tmp_path, subtests):
    probe = Probe(tmp_path, on_gpus=True)
    probe.workspace.env["ASAN_OPTIONS"] = "protect_shadow_gap=0:detect_leaks=0"  # for NVIDIA's drivers
    for opening in ("open gpu", "open cuda", "integrated"):
        for check in (
            kernels_run_from_many_threads,
            large_frames_go_and_return_whole,
            random_pipelines_give_pythons_bits,
            a_counted_cloud_has_pythons_points,
        ):
            with subtests.test(f"{opening}: {check.__name__}"):
                check(probe, cpu, opening)
    shared_memory_is_used_in_place(probe, cpu, "integrated")
    assert probe("open cuda", "in_place") == ["InputError: the array is not shared"]
