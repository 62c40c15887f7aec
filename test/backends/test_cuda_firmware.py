"""The firmwares `cuda` and `jetson`, built with no GPU. Their artefacts run wherever a CUDA device is."""

import re
import shutil
from importlib.util import find_spec

import numpy as np
import pytest
from scratch_packages import build, python
from workspaces import write_package

from accel_ros import Runtime
from accel_ros.compilers import nvrtc, ptxas
from accel_ros.errors import InputError
from accel_ros.runtime import LocalMemory, devices, dtypes
from accel_ros.workspace import index

FILES = {
    "accel.yaml": """
        format: 1
        kernels:
          - {name: reverse, file: k.cu, include: include, defines: {"TWICE(x)": "2 * (x)"}}
          - {name: scale, file: t.cu, entry: "filters::scale<short, 3>"}
          - name: fill
            file: fill.cl
            options: [-cl-fast-relaxed-math]
            firmware: {jetson: {file: fill.cu}}
    """,
    "include/gain.h": """
        #pragma once
        #include <cstdint>
        struct Gain { std::uint8_t on; float3 factor; double bias[2]; };
    """,
    "k.cu": """
        #include <cuda_runtime.h>
        #include "gain.h"
        __global__ void reverse(float3 *points, Gain gain, size_t last) {
            extern __shared__ float tile[];
            tile[threadIdx.x] = TWICE(points[threadIdx.x].x) * gain.factor.z + gain.bias[1];
            __syncthreads();
            points[threadIdx.x].y = tile[last - threadIdx.x];
        }
        #ifndef __CUDACC_RTC__
        void launch(float3 *points) { reverse<<<1, 4, 16>>>(points, {}, 3); }
        #endif
    """,
    "t.cu": """
        namespace filters {
        template <class T, int N> __global__ void scale(T *values) { values[threadIdx.x] *= N; }
        }
    """,
    "fill.cl": "kernel void fill(global uint *out, constant uint *value) { out[get_global_id(0)] = *value; }",
    "fill.cu": 'extern "C" __global__ void fill(unsigned *out, const unsigned *v) { out[threadIdx.x] = *v; }',
}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory, need):
    need(find_spec("cuda") and shutil.which("clang-15"), "the `cuda` extra or clang-15")
    folder = tmp_path_factory.mktemp("cuda")
    done = build(folder, "p", FILES, folder / "prefix", "cuda", "jetson", "spirv")
    assert done.returncode == 0, done.stderr
    assert "p/reverse: skipped for spirv, which cannot compile CUDA C++" in done.stderr
    return folder / "prefix"


def artefact(prefix, name, firmware):
    (found,) = [one for one in index.artefacts(name, [prefix]) if one.record.firmware == firmware]
    return found


@pytest.mark.parametrize("name", ["p/reverse", "p/scale", "p/fill"])
def test_jetsons_artefacts_assemble_for_orin_and_suit_its_oldest_driver(prefix, name, tmp_path):
    text = artefact(prefix, name, "jetson").read().decode()
    assert float(re.search(r"^\.version (\S+)", text, re.MULTILINE)[1]) <= 8.2
    (tmp_path / "k.ptx").write_text(text)
    ptxas.check(tmp_path / "k.ptx", "sm_87")


def test_a_cuda_kernels_signature_is_the_compilers(prefix):
    (entry,) = artefact(prefix, "p/reverse", "cuda").record.entries
    assert entry.symbol == "_Z7reverseP6float34Gainm"
    listed = [(one.name, one.resolved, one.space) for one in entry.arguments]
    assert listed == [
        ("points", "float3*", "global"),
        ("gain", "Gain", "private"),
        ("last", "ulong", "private"),
        ("shared", "void*", "local"),
    ]
    assert dtypes.of_argument(entry, "points") == np.dtype(("f4", 3))  # CUDA's has no fourth lane
    gain = np.dtype([("on", "u1"), ("factor", "f4", 3), ("bias", "f8", 2)], align=True)
    assert dtypes.of_argument(entry, "gain") == gain


def test_a_template_is_built_for_the_declared_instance(prefix):
    (entry,) = artefact(prefix, "p/scale", "cuda").record.entries
    assert (entry.name, entry.arguments[0].resolved) == ("filters::scale<short, 3>", "short*")


def test_an_override_is_cuda_for_its_firmware_alone(prefix):
    assert artefact(prefix, "p/fill", "jetson").record.entries[0].symbol == "fill"
    translated = artefact(prefix, "p/fill", "cuda")
    assert translated.record.entries[0].symbol is None
    assert b"%envreg" not in translated.read() and b"fill_range" in translated.read()


def test_a_mistake_names_its_file_and_line_and_host_code_its_remedy(prefix, tmp_path):
    files = {
        "accel.yaml": "{format: 1, kernels: [{name: a, file: a.cu}, {name: b, file: b.cu}]}",
        "a.cu": "\n\n// A comment.\n__global__ void a(int *x) { *x = missing; }",
        "b.cu": "__global__ void b() {}\nint main() { return 0; }",
    }
    errors = build(tmp_path, "p", files, tmp_path / "prefix", "cuda").stderr
    assert 'a.cu:2: error: identifier "missing" is undefined' in errors
    assert errors.count("#ifndef __CUDACC_RTC__") == 1


@pytest.mark.parametrize(("type", "status"), [("word", 0), ("float", 1)])
def test_a_cuda_version_is_held_to_the_originals_types_and_needs_no_clang(prefix, tmp_path, type, status):
    files = {
        "accel.yaml": "{format: 1, kernels: [{name: v, file: v.cu, implements: p/fill, only: cuda}]}",
        "v.cu": f"typedef unsigned word; __global__ void v({type} *out, const word *value) {{}}",
    }
    source = write_package(tmp_path / "vendor", files)
    words = ("-m", "accel_ros.builder", source, tmp_path / "prefix", "--firmware", "cuda")
    done = python(*words, sourced=prefix, status=status, env={"PATH": ""})
    assert ("takes (global float*, global uint*), but p/fill" in done.stderr) == bool(status)


def test_source_for_a_gpu_at_hand_is_a_cubin_unless_the_gpu_is_newer_than_nvrtc(prefix):
    module, (entry,) = nvrtc.compile_for_gpu(FILES["fill.cu"], [], "sm_87")
    assert module.startswith(b"\x7fELF") and entry.name == "fill"
    assert b".entry fill" in nvrtc.compile_for_gpu(FILES["fill.cu"], [], "sm_990")[0]


@pytest.mark.skipif(not any(one.api == "cuda" for one in devices.devices()), reason="no CUDA device")
def test_they_run(prefix, monkeypatch):
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(prefix))
    check_they_run(Runtime("cuda", strict=True))


def check_they_run(runtime):
    reverse = runtime.kernel("p/reverse")
    points = runtime.upload(np.float32([[1, 0, 0], [2, 0, 0], [3, 0, 0], [4, 0, 0]]))
    reverse(points, (1, (0, 0, 5), (0, 1)), 3, LocalMemory(16), global_size=4, local_size=4)
    assert points.download()[:, 1].tolist() == [41, 31, 21, 11]
    values = runtime.upload(np.int16([1, -2]))
    runtime.kernel("p/scale")(values, global_size=2, local_size=2)
    assert values.download().tolist() == [3, -6]
    with pytest.raises(InputError, match="array of int16"):
        runtime.kernel("p/scale")(points, global_size=2)
    out = runtime.zeros(4, "u4")
    runtime.kernel("p/fill")(out, runtime.upload(np.uint32([9])), global_size=4, local_size=4)
    assert out.download().tolist() == [9] * 4
