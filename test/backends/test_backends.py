"""The real toolchains, and the real runtimes that can load what they make."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from scratch_packages import accel, python
from workspaces import CHECKOUT, Workspace, write_package

from accel_ros import Pipeline, Runtime
from accel_ros.runtime import LocalMemory
from accel_ros.runtime.devices import devices, matching
from accel_ros.workspace import index

TOOLS = ("clang-15", "llvm-spirv-15", "spirv-val", "ld.lld-15", "ocloc")
MAGIC = {
    "cpu": b"poclbin",
    "nvidia": b"//",
    "jetson": b"//",
    "amd": b"\x7fELF",
    "intel-gpu": b"\x7fELF",
    "spirv": b"\x03\x02\x23\x07",
}
PLACES = """
typedef struct { int a; float b; } Pair;

kernel __attribute__((reqd_work_group_size(4, 2, 1)))
void places(global uint *out, local uint *shared, constant float *half_one, uchar4 bytes, Pair pair) {
    shared[get_local_id(0) + 4 * get_local_id(1)] = get_global_id(0) + 1000 * get_global_id(1);
    barrier(CLK_LOCAL_MEM_FENCE);
    size_t x = get_global_id(0) - get_global_offset(0), y = get_global_id(1) - get_global_offset(1);
    uint group = get_group_id(0) + 1000 * get_group_id(1), shape = get_num_groups(1) * 10 + get_work_dim();
    uint4 found = {shared[0], group, shape, bytes.w + pair.a + (uint)rint(native_exp(*half_one) * 100)};
    vstore4(found, y * get_global_size(0) + x, out);
}
"""
FILES = {
    "accel.yaml": """
        format: 1
        kernels: [{name: places, file: k.cl}]
        pipelines: [{name: edge, file: edge.yaml}]
    """,
    "k.cl": PLACES,
    "edge.yaml": """
        format: 1
        stages: [{op: convolve, kernel: [[0, 0, 0], [0, 2, -1], [0, 0, 0]], border: replicate}]
    """,
}


def build(tmp_path, *firmware, env=None):
    source = write_package(tmp_path / "p", FILES)
    python("-m", "accel_ros.builder", source, tmp_path / "prefix", "--firmware", *firmware, env=env)
    return tmp_path / "prefix"


def check_artefacts_run(selector):
    runtime = Runtime(selector, strict=True)
    out, pair = runtime.zeros((6, 8, 4), "u4"), np.array([(20, 0.0)], "i4,f4")
    arguments = (out, LocalMemory(32), runtime.upload(np.float32([0.5])), (0, 0, 0, 3), pair)
    runtime.kernel("p/places")(*arguments, global_size=(8, 6), global_offset=(5, 70))
    y, x = np.mgrid[:6, :8]
    first, group = x // 4 * 4 + 5 + 1000 * (y // 2 * 2 + 70), x // 4 + 1000 * (y // 2)
    np.testing.assert_array_equal(out.download(), np.dstack(np.broadcast_arrays(first, group, 32, 23 + 165)))

    image = np.random.default_rng(0).integers(0, 256, (20, 37, 3), np.uint8)
    expected = 2 * image.astype(int) - np.pad(image, [(0, 0), (0, 1), (0, 0)], "edge")[:, 1:]
    result = Pipeline.load("p/edge").compile(runtime)(image, encoding="rgb8")  # no generic kernel is built
    np.testing.assert_array_equal(result, expected.clip(0, 255))


def check_in_child(selector, prefix, env):
    code = f"from backends.test_backends import check_artefacts_run; check_artefacts_run({selector!r})"
    python("-c", code, sourced=prefix, env={"PYTHONPATH": str(CHECKOUT / "test"), **env})


def test_six_firmware_build_side_by_side_and_agree_on_the_signature(tmp_path, monkeypatch, need):
    need(all(map(shutil.which, TOOLS)), " or ".join(TOOLS))
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(build(tmp_path, *MAGIC)))
    artefacts = {one.record.firmware: one for one in index.artefacts("p/places")}
    assert {one.record.firmware for one in index.artefacts("p/edge")} == set(artefacts) == set(MAGIC)
    for name, artefact in artefacts.items():
        assert artefact.read().startswith(MAGIC[name])
        assert artefact.record.entries == artefacts["cpu"].record.entries  # which the driver reported
    assert re.search(r"\.entry places\([^)]*\)\s*\.reqntid 4, 2, 1", artefacts["nvidia"].read().decode())
    check_artefacts_run("cpu")
    if matching("NVIDIA CUDA"):
        check_artefacts_run("NVIDIA CUDA")
    if any(device.api == "cuda" for device in devices()):
        check_artefacts_run("cuda")


# Each of the others takes up to a minute. `check` compiles the same kernels for the CPU, and jetson's PTX
# is made from nvidia's.
QUICK = ("jetson", "spirv")


@pytest.mark.parametrize(
    "firmware", [name if name in QUICK else pytest.param(name, marks=pytest.mark.vendors) for name in MAGIC]
)
def test_every_built_in_kernel_builds(tmp_path, need, firmware):
    need(all(map(shutil.which, TOOLS)), " or ".join(TOOLS))
    accel("build", "accel_ros", "--firmware", firmware, "--prefix", tmp_path)
    ours = index.package("accel_ros")
    built = {one.record.name for one in index.artefacts("accel_ros/*", [tmp_path])}
    assert built == {*ours.kernels, *ours.pipelines}


def test_a_function_that_ptx_lacks_is_named_with_the_way_round(tmp_path, need):
    need(shutil.which("clang-15"), "clang-15")
    files = {
        "accel.yaml": "{format: 1, kernels: [{name: k, file: k.cl}]}",
        "k.cl": "kernel void k(read_only image2d_t image, global int *w) { *w = get_image_width(image); }",
    }
    workspace = Workspace(tmp_path)
    write_package(tmp_path / "src/p", files)
    builder = [workspace.python, "-m", "accel_ros.builder", "src/p", "prefix", "--firmware", "nvidia"]
    assert "lacks get_image_width for PTX" in workspace.run(*builder, sourced=False, status=1)
    files["accel.yaml"] = files["accel.yaml"].replace("k.cl", "k.cl, firmware: {ptx: {skip: true}}")
    write_package(tmp_path / "src/p", files)
    assert "skipped for nvidia" in workspace.run(*builder, sourced=False)


def test_oclgrind_runs_its_artefacts(tmp_path, need):
    library = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")
    need(library.exists(), "oclgrind")
    check_in_child("oclgrind", build(tmp_path, "oclgrind"), {"OCL_ICD_VENDORS": str(library)})


@pytest.mark.vendors
def test_intels_cpu_runtime_runs_spirv(tmp_path, monkeypatch):
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(build(tmp_path, "spirv")))
    check_artefacts_run("Intel(R) OpenCL")


@pytest.mark.vendors
def test_the_fpga_emulator_runs_the_vector_add_and_a_convolution(tmp_path):
    env = {"OCL_ICD_VENDORS": os.environ["ACCEL_ROS_TEST_FPGA_EMULATOR"], "ACCEL_ROS_FIRMWARE": "fpga-emu"}
    env["CL_CONFIG_CPU_TARGET_ARCH"] = "core-avx2"  # its compiler aborts on a processor that it does not know
    prefix, example = build(tmp_path, env=env), CHECKOUT / "examples/vector_add"
    check_in_child(None, prefix, env)
    python("-m", "accel_ros.builder", example, prefix, env=env)
    output = python(example / "vector_add/vadd.py", sourced=prefix, env=env).stdout
    assert re.search("FPGA Emulation.*from artefact: 0 wrong", output)
