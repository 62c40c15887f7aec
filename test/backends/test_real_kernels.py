"""What kernels in public projects do, on every firmware that builds with no device."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from scratch_packages import build
from workspaces import write

from accel_ros import Runtime
from accel_ros.backends import UnavailableError, amdgpu
from accel_ros.declarations import firmware
from accel_ros.runtime.devices import matching
from accel_ros.workspace import index

OFFLINE = ("nvidia", "cuda", "amd", "intel-gpu", "spirv")
IDIOMS = """
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#if __OPENCL_VERSION__ >= 120
typedef uint count;
#else
typedef short count;
#endif
#ifdef cl_khr_fp64
typedef double widest;
#else
typedef float widest;
#endif

__attribute__((noinline)) inline uint plain(uint x) { return OP(x, get_global_id(0)); }

kernel void callee(global count *counts) { counts[1] = mad_hi(plain(counts[0]), 1u << 31, 5u); }

kernel void idioms(global count *counts, global widest *wide, global float4 *powers, global long *sum) {
    callee(counts);
    *wide = sizeof(widest);
    *powers = native_powr(*powers, (float4)2);
    atom_add(sum, 1L << 40);
}
"""
FILES = {
    "accel.yaml": '{format: 1, kernels: [{name: idioms, file: k.cl, defines: {"OP(a,b)": "a+b"}}]}',
    "k.cl": IDIOMS,
}


@pytest.fixture(scope="module", autouse=True)
def toolchains(need):
    need(all(map(shutil.which, ("clang-15", "llvm-spirv-15", "ld.lld-15", "ocloc"))), "an offline toolchain")


@pytest.fixture(scope="module")
def artefacts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("idioms")
    done = build(folder, "p", FILES, folder / "prefix", *OFFLINE)
    assert done.returncode == 0, done.stderr
    return {one.record.firmware: one for one in index.artefacts("p/idioms", [folder / "prefix"])}


@pytest.mark.parametrize("name", OFFLINE)
def test_the_record_has_the_types_that_the_target_picked(artefacts, name):
    counts, wide, *_ = artefacts[name].record.entries[1].arguments
    assert counts.resolved == "uint*"
    assert wide.resolved == ("float*" if name == "intel-gpu" else "double*")  # DG2 has no doubles


def test_an_intel_binary_is_for_its_own_ip_versions_and_holds_no_spirv(artefacts):
    artefact = artefacts["intel-gpu"]
    assert "ip:12.55" in artefact.record.target.devices
    assert all(selector.startswith("ip:12.5") for selector in artefact.record.target.devices)
    assert b".spv" not in artefact.read()


def test_every_failure_is_told_at_once_with_its_gap(tmp_path):
    sources = {
        "halves": "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\nkernel void k(global half *a) { half x; }",
        "prints": 'kernel void k(global int *a) { printf("%d", *a); }',
        "doubles": "kernel void k(global double *a) { *a = 1; }",
        "later": "kernel void k(global int *a) { *a = work_group_reduce_add(*a); }",
        "typo": "kernel void k(global int *a) { *a = b; }",
    }
    options = {"later": "-cl-std=CL2.0"}
    kernels = [f"{{name: {n}, entry: k, file: {n}.cl, options: [{options.get(n, '')}]}}" for n in sources]
    files = {f"{name}.cl": source for name, source in sources.items()}
    files["accel.yaml"] = f"{{format: 1, kernels: [{', '.join(kernels)}]}}"
    done = build(tmp_path, "p", files, tmp_path / "prefix", "nvidia", "intel-gpu")
    assert done.returncode == 1
    for gap in (
        "nvidia: no half",
        "nvidia: no printf",
        "nvidia: no full OpenCL C 2",
        "intel-gpu: no doubles",
    ):
        assert f"a gap in {gap}" in done.stderr
    assert done.stderr.count("a gap in") == done.stderr.count("{skip: true}") == 4
    assert done.stderr.count("p/typo failed for") == 2


@pytest.fixture
def rocm(tmp_path, monkeypatch):
    """A ROCm whose device libraries are Debian's, and whose clang is ours under another version."""
    clang = '#!/bin/sh\n[ "$1" = -dumpversion ] && exec echo 15.9.9\nexec clang-15 "$@"\n'
    root = write(tmp_path / "rocm", {"llvm/bin/clang": clang})
    listed = subprocess.run(["dpkg", "-L", "rocm-device-libs"], capture_output=True, text=True).stdout
    ocml = next(path for path in listed.split() if path.endswith("/ocml.bc"))
    shutil.copytree(os.path.dirname(ocml), root / "amdgcn/bitcode")  # noqa: PTH120
    monkeypatch.setenv("ROCM_PATH", str(root))
    return root


def amd_targets():
    return amdgpu.targets(firmware.read(index.own_share() / "firmware/amd/firmware.yaml"))


def test_rocm_path_comes_first_with_its_own_clang(rocm):
    assert "clang 15.9.9" in amd_targets()[0].compiler


def test_device_libraries_that_clang_cannot_read_make_the_firmware_unavailable(rocm):
    (rocm / "llvm/bin/clang").unlink()
    (rocm / "amdgcn/bitcode/ocml.bc").write_bytes(b"BC\xc0\xde from a later LLVM")
    with pytest.raises(UnavailableError, match=f"cannot build for gfx1030 with .*{rocm}.*its own clang"):
        amd_targets()


def check_idioms_run(runtime):
    counts = runtime.upload(np.uint32([6, 0]))
    wide = runtime.zeros(1, "f8")
    powers = runtime.upload(np.float32([1, 2, 3, 4]))
    total = runtime.upload(np.int64([5]))
    runtime.kernel("p/idioms")(counts, wide, powers, total, global_size=1, global_offset=4)
    assert (counts.download()[1], wide.download()[0], total.download()[0]) == (10, 8, 5 + (1 << 40))
    np.testing.assert_allclose(powers.download(), [1, 4, 9, 16], rtol=1e-4)


@pytest.mark.skipif(not matching("NVIDIA CUDA"), reason="no NVIDIA GPU")
@pytest.mark.parametrize("selector", ["NVIDIA CUDA", "cuda"])
def test_the_idioms_run_on_an_nvidia_gpu(artefacts, monkeypatch, selector):
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(artefacts["cuda"].path.parents[4]))
    check_idioms_run(Runtime(selector, strict=True))
