"""NVIDIA's assembler judges the translation here. On a GPU, every test of a kernel does."""

import itertools
import struct

import pytest

from accel_ros.compilers import cuda_abi, ptxas
from accel_ros.errors import CompileError, InputError

# In the manner of NVIDIA's OpenCL compiler, with a function that it has not inlined.
PTX = """
.version 7.0
.target sm_75, texmode_independent
.address_size 64
.const .align 4 .b8 table[4] = {1, 0, 0, 0};

.func  (.param .b32 func_retval0) first_item()
{
    .reg .b32 %r<2>;
    mov.b32 %r1, %envreg3;
    st.param.b32 [func_retval0+0], %r1;
    ret;
}

.entry k(
    .param .u64 .ptr .shared .align 4 k_param_1,
    .param .u64 .ptr .const .align 4 k_param_10
)
.reqntid 4, 1, 1
{
    .reg .b32 %r<5>;
    .reg .b64 %rd<2>;
    ld.param.u32 %r1, [k_param_1];
    ld.param.u64 %rd1, [k_param_10];
    ld.const.u32 %r2, [%rd1];
    {
    .param .b32 retval0;
    call.uni (retval0), first_item, ();
    ld.param.b32 %r3, [retval0+0];
    }
    add.s32 %r4, %r2, %r3;
    st.shared.u32 [%r1], %r4;
    ret;
}

.entry bare()
{
    ret;
}
\0"""


def test_nothing_of_the_opencl_driver_is_left(tmp_path, need):
    need(ptxas.program(), "ptxas")
    text = cuda_abi.translate(PTX)
    assert not [word for word in ("%envreg", ".ptr", ".const", "texmode", "\0") if word in text]
    assert "add.u32 %r1, %r1, %base;" in text
    assert "ld.shared.b32 %range3, [accel_shared_range+12];" in text
    assert (
        text.count("st.shared.b32 [accel_shared_range+12], %range3;") == 1
    )  # not in the kernel with no call
    (tmp_path / "k.ptx").write_text(text)
    ptxas.check(tmp_path / "k.ptx", "sm_87")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("%envreg3", "%envreg12", "reads %envreg12"),
        ("ld.param.u32 %r1, [k_param_1]", "mov.u32 %r1, k_param_1", "other than by a load"),
        (".ptr .const .align 4", ".ptr .texref", "no OpenCL images"),
    ],
)
def test_what_cannot_be_translated_is_refused(old, new, message):
    with pytest.raises(CompileError, match=message):
        cuda_abi.translate(PTX.replace(old, new))


def test_grids_cover_a_tall_range_once():
    rows = []
    for grid, packed in cuda_abi.grids((8, 300_000), (4, 2), (5, 70)):
        words = struct.unpack("10I", packed)
        assert grid[1] <= 65535 and words[6:] == (2, 150_000, 1, 2)
        assert (words[3], words[4]) == (5, 70 + 2 * words[1])
        rows.append(range(words[4], words[4] + 2 * grid[1]))
    assert list(itertools.chain(*rows)) == list(range(70, 300_070))
    with pytest.raises(InputError, match=r"2\^32"):
        cuda_abi.grids((2**32,), (256,), (1,))


def test_local_arguments_are_aligned_and_apart():
    assert cuda_abi.local_offsets([4, 129, 8]) == ([0, 128, 384], 392)
