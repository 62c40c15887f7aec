import numpy as np
import pytest
from pipelines import disguised

from accel_ros.errors import InputError
from accel_ros.runtime import Kernel

SOURCE = """
kernel void twice(global const float4 *in, global float4 *out) {
    out[get_global_id(0)] = 2 * in[get_global_id(0)];
}
kernel void invert(global uchar *bytes) { bytes[get_global_id(0)] ^= 255; }
"""
VALUES = np.arange(1024, dtype=np.float32).reshape(64, 16)


@pytest.fixture(
    params=[{}, {"type": "gpu"}, {"shares_host_memory": False}], ids=["own", "unified", "discrete"]
)
def own(runtime, request):
    return disguised(runtime, **request.param)


def kernel(runtime, entry):
    return Kernel(runtime, runtime.compile("test", SOURCE), entry)


def test_views_and_slices_are_numpys(own):
    array = own.upload(VALUES)
    for take in (
        lambda a: a.view(np.uint8),
        lambda a: a.view("f8")[3],
        lambda a: a[1:],
        lambda a: a[32:][-3:-1][1][5:],
        lambda a: a[70:],
        lambda a: a[-1][2],
    ):
        assert np.asarray(take(array)).shape == take(VALUES).shape
        np.testing.assert_array_equal(np.asarray(take(array)), take(VALUES))
    np.testing.assert_array_equal(
        array.view(np.uint8, offset=4093).copy().download(), VALUES.view("u1")[-1, -3:]
    )
    assert np.asarray(array, np.float64).dtype == np.float64


@pytest.mark.parametrize("start", [1, 256], ids=["any offset", "aligned"])
def test_a_kernel_reads_and_writes_through_a_view(own, start):
    expected = VALUES.flatten()
    array = own.upload(expected)
    kernel(own, "twice")(array[start : start + 8], array[start + 512 :], global_size=2)
    expected[start + 512 : start + 520] = 2 * expected[start : start + 8]
    kernel(own, "invert")(array.view(np.uint8, offset=4 * start), global_size=3)
    expected.view(np.uint8)[4 * start :][:3] ^= 255
    assert array.download().tobytes() == expected.tobytes()


def test_records_go_to_the_device_and_back(own):
    records = np.array([(1, 2.5), (3, 4.5)], np.dtype([("a", "u1"), ("b", "f4")], align=True))
    back = own.upload(records).download()
    assert back.dtype == records.dtype and back.tolist() == records.tolist() and back.flags.writeable


def test_a_view_keeps_its_memory_from_the_pool(runtime):
    last = runtime.upload(VALUES)[63]
    runtime.zeros(VALUES.shape, np.float32).wait()
    np.testing.assert_array_equal(last.download(), VALUES[63])


def test_what_is_no_view_is_refused(cpu):
    array = cpu.upload(VALUES)
    for mistake, message in [
        (lambda: array[::2], "no step"),
        (lambda: array[:, 1], "its first axis"),
        (lambda: array.view("f8", offset=4), "no whole number of float64"),
        (lambda: array.view("u1", offset=-1), "the offset"),
        (lambda: array.view((1024,), offset=4), "does not fit"),
        (lambda: array.view("nonsense"), "describe no array"),
    ]:
        with pytest.raises(InputError, match=message):
            mistake()
    with pytest.raises(IndexError):
        array[64]


@pytest.mark.parametrize("start", [0, 1])
def test_dlpack_shares_the_hosts_memory_both_ways(cpu, start):
    theirs = cpu.host_empty(9, np.float32)[start : start + 8]
    theirs[:] = np.arange(8)
    ours = cpu.from_dlpack(theirs)
    kernel(cpu, "twice")(ours, ours, global_size=2)
    back = np.from_dlpack(ours)
    assert np.shares_memory(back, theirs) and back.tolist() == list(range(0, 16, 2))


def test_dlpack_copies_to_a_card_and_says_what_it_cannot_do(cpu):
    card = disguised(cpu, type="gpu", shares_host_memory=False)
    array = card.from_dlpack(VALUES)
    np.testing.assert_array_equal(array.download(), VALUES)
    with pytest.raises(BufferError, match="download the array"):
        array.__dlpack__()
    with pytest.raises(InputError, match="contiguous"):
        cpu.from_dlpack(VALUES.T)
    with pytest.raises(InputError, match="list does not support DLPack"):
        cpu.from_dlpack([1])
