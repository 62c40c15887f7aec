"""Arguments whose types are the kernel's own, compiled from source by the device's driver."""

import os
import shutil

import numpy as np
import pytest
from scratch_packages import python

from accel_ros.errors import InputError
from accel_ros.runtime import Kernel

SOURCE = """
typedef float real;
typedef real __attribute__((ext_vector_type(2))) real2;
typedef global short *Shorts;
typedef struct { uchar on; float3 gain; struct { short id; long time; } stamps[2]; } Camera;

kernel void scale(real factor, global real *values, real2 shift, Shorts optional) {
    *values = *values * factor + shift.y + (optional ? *optional : 100);
}

kernel void copy(Camera camera, global Camera *cameras) { cameras[1] = camera; cameras[1].gain.z += 1; }
"""
STAMP = np.dtype([("id", "i2"), ("time", "i8")], align=True)
CAMERA = np.dtype(
    {
        "names": ["on", "gain", "stamps"],
        "formats": ["u1", ("f4", 3), (STAMP, 2)],
        "offsets": [0, 16, 32],
        "itemsize": 64,
    }
)
VALUE = (1, (2, 3, 4), [(5, 6), (7, 8)])


@pytest.fixture(scope="module")
def program(runtime):
    return runtime.compile("own types", SOURCE)


@pytest.fixture
def copy(runtime, program, need):
    need(shutil.which("clang-15"), "clang-15")
    return Kernel(runtime, program, "copy")


@pytest.mark.parametrize("factor", [2.0, 2, np.float64(2), np.float32([2])])
def test_a_typedef_is_converted_as_its_type_is_and_none_is_null(runtime, program, factor):
    scale = Kernel(runtime, program, "scale")
    values = runtime.upload(np.float32([3]))
    scale(factor, values, (0, 10), None, global_size=1)
    scale(factor, values, (0, 0), runtime.upload(np.int16([1])), global_size=1)
    assert values.download()[0] == (3 * 2 + 10 + 100) * 2 + 1


def test_a_typedefs_array_is_checked_as_its_type_is(runtime, program):
    scale = Kernel(runtime, program, "scale")
    assert [scale.dtype(name) for name in ("factor", "shift", "optional")] == [
        "f4",
        np.dtype(("f4", 2)),
        "i2",
    ]
    with pytest.raises(InputError, match=r"argument 2 \(real\* values\) must be an array of float32"):
        scale(2, runtime.zeros(4, "u1"), (0, 0), None, global_size=1)
    with pytest.raises(InputError, match=r'no argument "value" \(did you mean "values"'):
        scale.dtype("value")


@pytest.mark.parametrize("given", [VALUE, [1, [2, 3, 4], ((5, 6), (7, 8))], np.array(VALUE, CAMERA)])
def test_a_struct_has_the_compilers_layout(runtime, copy, given):
    assert copy.dtype("camera") == copy.dtype("cameras") == CAMERA
    cameras = runtime.zeros(2, CAMERA)
    copy(given, cameras, global_size=1)
    assert cameras.download()[1] == np.array((1, (2, 3, 5), VALUE[2]), CAMERA)


@pytest.mark.parametrize(
    "wrong",
    [
        [("on", "u1"), ("gain", "f4", 3), ("stamps", STAMP, 2)],
        [("on", "u1"), ("gain", "f4", 3), ("stamps", STAMP, 2), ("padding", "u1", 19)],
        [("on", "u1", 16), ("gain", "i4", 4), ("stamps", STAMP, 2)],
    ],
    ids=["size", "padding", "type"],
)
def test_a_record_of_another_layout_is_refused_with_the_right_one(runtime, copy, wrong):
    layout = r"uint8 on at 0, float32 gain\[3\] at 16, .* in 64 bytes, not"
    with pytest.raises(InputError, match=f"argument 1 .*{layout}"):
        copy(np.zeros(1, wrong), runtime.zeros(2, CAMERA), global_size=1)
    with pytest.raises(InputError, match=f"argument 2 .*{layout}"):
        copy(VALUE, runtime.zeros(2, np.dtype(wrong)), global_size=1)


@pytest.mark.parametrize(
    "wrong", [(1.5, *VALUE[1:]), (256, *VALUE[1:]), (1, 2, VALUE[2]), (1, (2, None, 4), VALUE[2]), VALUE[:2]]
)
def test_a_structs_members_are_checked_as_arguments_are(runtime, copy, wrong):
    with pytest.raises(InputError, match=r"argument 1 .*uint8 on at 0"):
        copy(wrong, runtime.zeros(2, CAMERA), global_size=1)


def test_a_list_gives_a_unions_first_member_and_integers_are_no_floats(cpu, need):
    need(shutil.which("clang-15"), "clang-15")
    source = """typedef union { float f; int i; } U; typedef struct { float x, y; } P;
                kernel void k(U u, global P *p) { p->y = u.f; }"""
    kernel = Kernel(cpu, cpu.compile("union", source))
    point = cpu.zeros(2, "f4")
    kernel([2], point, global_size=1)
    assert point.download().tolist() == [0, 2]
    with pytest.raises(InputError, match="not of int32"):
        kernel([2], cpu.zeros(2, "i4"), global_size=1)


def test_rows_of_three_for_a_padded_vector_get_a_warning(cpu, caplog):
    kernel = Kernel(cpu, cpu.compile("padded", "kernel void k(global short3 *a) { a->x = 1; }"))
    kernel(cpu.zeros((3, 4), "i2"), global_size=1)
    assert "rows of three" not in caplog.text
    kernel(cpu.zeros((4, 3), "i2"), global_size=1)
    assert "rows of three" in caplog.text


def test_other_names_explicit_padding_and_plain_bytes_are_accepted(runtime, copy):
    spelt_out = np.zeros(1, [("flag", "i1"), ("padding", "u1", 15), ("xyzw", "f4", 4), ("times", STAMP, 2)])
    cameras = runtime.zeros(128, "u1")
    copy(spelt_out, cameras, global_size=1)
    assert cameras.download().view(CAMERA)["gain"][1].tolist() == [0, 0, 1]


def test_an_integer_for_a_samplers_typedef_is_an_input_error(cpu):
    source = "typedef sampler_t S; kernel void k(S s, global int *a) { *a = 1; }"
    kernel = Kernel(cpu, cpu.compile("sampler", source))
    with pytest.raises(InputError, match=r"argument 1 \(S s\)"):
        kernel(np.int64(1), cpu.zeros(1, "i4"), global_size=1)


def test_with_only_the_driver_a_typedef_is_resolved_and_a_struct_has_its_size(tmp_path):
    (tmp_path / "ld").symlink_to(shutil.which("ld"))
    code = f"""if True:
        from accel_ros.runtime import Kernel, Runtime
        runtime = Runtime("cpu")
        program = runtime.compile("own types", {SOURCE!r})
        print(Kernel(runtime, program, "scale").dtype("factor"))
        print(Kernel(runtime, program, "copy").dtype("camera"))
    """
    done = python("-c", code, env={"PATH": os.fspath(tmp_path), "ACCEL_ROS_CACHE": str(tmp_path)})
    assert done.stdout.split() == ["float32", "|V64"]
