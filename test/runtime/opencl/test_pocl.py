import logging

import numpy as np
import pytest

from accel_ros.runtime.opencl import pocl

# Flags as /proc/cpuinfo lists them.
CORE_2 = {"sse", "sse2", "ssse3"}
ZEN_3 = CORE_2 | {"avx", "avx2", "fma", "bmi1", "bmi2", "f16c", "movbe", "sse4a"}
SKYLAKE = ZEN_3 - {"sse4a"} | {"avx512f", "avx512cd", "avx512dq", "avx512bw", "avx512vl"}
ZEN_4 = ZEN_3 | SKYLAKE | {"avx512vbmi", "avx512_vbmi2", "avx512ifma", "avx512_vnni", "avx512_bitalg", "gfni"}
ZEN_5 = ZEN_4 | {"avx_vnni", "avx512_vp2intersect"}
ORIN = {"fp", "asimd", "asimddp", "fphp"}


@pytest.mark.parametrize(
    ("named", "flags", "chosen"),
    [
        pytest.param("znver3", ZEN_3, None, id="Zen 3"),
        pytest.param("znver3", ZEN_4, b"icelake-server", id="Zen 4"),
        pytest.param("generic", ZEN_5, b"icelake-server", id="Zen 5"),
        pytest.param("generic", ZEN_5 - SKYLAKE | ZEN_3, b"haswell", id="Zen 5 with AVX-512 turned off"),
        pytest.param(
            "alderlake", ZEN_5 | {"avx10_2"}, b"icelake-server", id="a future one under an old name"
        ),
        pytest.param("sapphirerapids", ZEN_4, None, id="Sapphire Rapids"),
        pytest.param("cascadelake", SKYLAKE, None, id="Cascade Lake"),
        pytest.param("skylake-avx512", ZEN_3, b"haswell", id="a guest that is denied AVX-512"),
        pytest.param("generic", SKYLAKE, b"skylake-avx512", id="a guest with no model"),
        pytest.param("generic", CORE_2, b"x86-64", id="an emulator"),
        pytest.param("generic", ORIN, None, id="Arm"),
    ],
)
def test_the_target_follows_the_features(named, flags, chosen):
    assert pocl.stand_in(named, flags) == chosen


def test_an_override_reaches_the_driver_and_is_logged(cpu, monkeypatch, caplog):
    handle = cpu.device.handle
    if "PoCL 3.0" not in handle.platform.version or "x86_64" not in handle.version:
        pytest.skip("only PoCL 3.0 on x86-64 is overridden")
    named = handle.version.partition("-gnu-")[2]
    in_use = (pocl.stand_in(named, pocl.cpu_flags()) or named.encode()).decode()
    field = pocl._name_in(handle, in_use)
    address = bytes(field)
    monkeypatch.setattr(pocl, "stand_in", lambda *_: b"x86-64")
    monkeypatch.setattr(pocl, "_name_in", lambda *_: field)
    caplog.set_level(logging.INFO)
    try:
        pocl.choose_processor(handle)
        assert field.value == b"x86-64"
    finally:
        memoryview(field).cast("B")[:] = address
    assert f'takes this processor for "{named}"; by its features we compile for "x86-64"' in caplog.text


def test_the_widest_built_ins_compile_and_run(cpu):
    roots = cpu.generate("roots", "kernel void roots(global float16 *values) { *values = sqrt(*values); }")
    values = cpu.upload(np.arange(16, dtype=np.float32) ** 2)
    roots(values, global_size=1)
    np.testing.assert_allclose(values.download(), np.arange(16), rtol=1e-6)
