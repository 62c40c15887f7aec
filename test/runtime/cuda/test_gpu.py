"""What only a real NVIDIA GPU can show. The tests that take any device run on it too."""

import gc
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from accel_ros import Pipeline
from accel_ros.errors import CompileError, DeviceError, InputError
from accel_ros.runtime import Kernel, LocalMemory, Runtime
from accel_ros.runtime.devices import matching
from accel_ros.runtime.driver import Binary
from accel_ros.runtime.interop.sharing import Sharing
from accel_ros.runtime.kernel import Program

pytestmark = pytest.mark.skipif(not matching("cuda"), reason="no GPU has the CUDA driver")

SOURCE = """
constant int TABLE[2] = {10, 20};
kernel void where(global uint *out) {
    const size_t row = get_global_id(1) - get_global_offset(1);
    if (get_global_id(0) == 0) out[row] = get_global_id(1) + get_num_groups(1) + get_work_dim();
}
kernel void spaces(global int *out, constant int *given, local int *a, local int *b) {
    local int own[4];
    const int i = get_local_id(0);
    a[i] = given[i], b[i] = TABLE[i % 2], own[i] = 1000;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = a[3 - i] + b[3 - i] + own[3 - i];
}
kernel void slow_add(global int *values, int rounds) {
    int value = values[get_global_id(0)];
    for (volatile int round = 0; round < rounds; round++) value++;
    values[get_global_id(0)] = value;
}
kernel void astray(global int *values) { values[1L << 40] = 1; }
"""
SCALE = """
__global__ void scale(float *values, float gain) {
    extern __shared__ float tile[];
    tile[threadIdx.x] = values[blockIdx.x * blockDim.x + threadIdx.x];
    __syncthreads();
    values[blockIdx.x * blockDim.x + threadIdx.x] = gain * tile[blockDim.x - 1 - threadIdx.x];
}"""
ROUNDS = 2_000_000


@pytest.fixture(scope="module")
def cuda():
    return Runtime("cuda", deadline=60)


def kernel(runtime, entry):
    return Kernel(runtime, runtime.compile("test", SOURCE), entry)


def test_a_range_may_have_an_offset_and_more_groups_than_a_grid(cuda):
    out = cuda.zeros(70_000, np.uint32)
    kernel(cuda, "where")(out, global_size=(2, 70_000), local_size=(2, 1), global_offset=(0, 5))
    np.testing.assert_array_equal(out.download(), np.arange(70_000) + 5 + 70_000 + 2)


def test_constant_and_local_arguments_work(cuda):
    out = cuda.zeros(4, np.int32)
    given = cuda.upload(np.int32([1, 2, 3, 4]))
    kernel(cuda, "spaces")(out, given, LocalMemory(16), LocalMemory(16), global_size=4, local_size=4)
    assert out.download().tolist() == [1024, 1013, 1022, 1011]


def test_cuda_cpp_is_compiled_checked_and_called(cuda):
    pytest.importorskip("elftools")
    scale = Kernel(cuda, cuda.compile("scale", SCALE, language="cuda"))
    values = cuda.upload(np.arange(4, dtype=np.float32))
    scale(values, 2, LocalMemory(8), global_size=4, local_size=2)
    assert values.download().tolist() == [2, 0, 6, 4]
    with pytest.raises(InputError, match="takes no global_offset"):
        scale(values, 2, LocalMemory(8), global_size=2, global_offset=2)


def test_an_integrated_gpus_path_gives_the_same_through_registered_memory(cuda):
    integrated = Runtime(replace(cuda.device, shares_host_memory=True))
    image = integrated.host_empty((300, 400, 3), np.uint8)
    image[:] = np.random.default_rng(0).integers(0, 256, image.shape)
    assert integrated.borrow(image).block.host.ctypes.data == image.ctypes.data
    pipeline = Pipeline.of([{"op": "gaussian", "size": 5}])
    expected = pipeline.compile(cuda)(image)
    writer = Sharing(integrated)
    with writer.allocating():
        (result,) = pipeline.compile(integrated).on_device(integrated.borrow(image).as_image()).values()
    block = writer.export(result).block
    assert block is result.block and block.kind == "host"
    opened = Sharing(integrated).open(os.dup(block.fd), block.kind, block.extent)
    np.testing.assert_array_equal(opened.array(image.shape, np.uint8, list).copy().download(), expected)


@pytest.mark.parametrize("own_stream", [False, True])
def test_pytorch_and_we_read_each_others_memory_in_order(cuda, own_stream):
    torch = pytest.importorskip("torch")
    slow_add = kernel(cuda, "slow_add")
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        (torch.ones(4, dtype=torch.int32, device="cuda") * 2).add_(1).cpu()  # loading a kernel would wait
        ours = cuda.zeros((8, 32), np.int32)
        slow_add(ours, ROUNDS, global_size=256)
        theirs = torch.from_dlpack(ours)
        assert theirs.data_ptr() == ours.block.buffer.address and theirs.shape == (8, 32)
        assert (theirs * 2).cpu().numpy().tolist() == [[2 * ROUNDS] * 32] * 8

        torch.cuda._sleep(100_000_000)
        theirs.add_(1)
        for part in (theirs[4], theirs[5, 1:]):
            taken = cuda.from_dlpack(part)
            slow_add(taken, 1, global_size=taken.size)
            assert set(taken.download().tolist()) == {ROUNDS + 2}

        torch.cuda._sleep(100_000_000)
        late = theirs * 2
        del theirs, ours, part, taken
        cuda.zeros((8, 32), np.int32).wait()  # it gets the block that PyTorch has yet to read
        assert late[4].cpu().numpy().tolist() == [2 * ROUNDS + 4] * 32
        with pytest.raises(InputError, match="contiguous"):
            cuda.from_dlpack(late.T)


def test_cupy_and_we_read_each_others_memory(cuda):
    cupy = pytest.importorskip("cupy")
    theirs = cupy.arange(64, dtype=cupy.int32)
    ours = cuda.from_dlpack(theirs)
    kernel(cuda, "slow_add")(ours, ROUNDS, global_size=64)
    back = cupy.from_dlpack(ours)
    assert back.data.ptr == theirs.data.ptr
    np.testing.assert_array_equal(back.get(), np.arange(64) + ROUNDS)


@pytest.mark.filterwarnings("error")  # an error in a finaliser is only a warning
def test_memory_and_events_that_a_cycle_held_are_used_again(cuda):
    for size in (8, 1 << 20):
        cycle = [cuda.upload(np.ones(size, np.int32)), cuda.from_dlpack(cuda.zeros(size, np.int32))]
        cycle.append(cycle)
        cuda.finish()
        del cycle
        gc.collect()
        arrays = [cuda.upload(np.full(size, number, np.int32)) for number in range(32)]
        assert [array.download()[-1] for array in arrays] == list(range(32))


def test_running_out_of_memory_and_new_ptx_are_named_and_do_no_harm(cuda):
    with pytest.raises(DeviceError, match="out of memory"):
        cuda.empty(cuda.device.memory, np.uint8)
    too_new = b".version 99.0\n.target sm_75\n.address_size 64\n.entry k() { ret; }\n"
    with pytest.raises(
        CompileError, match=rf"99.0, which is too new for this driver \(CUDA {cuda.device.driver}"
    ):
        Program.load(cuda, "k", Binary(too_new, (), "cuda"), "artefact")
    assert not cuda.zeros(4, np.int32).download().any()


def test_an_illegal_access_is_named_and_fatal():
    script = f"""
from accel_ros.errors import DeviceError
from accel_ros.runtime import Kernel, Runtime
cuda = Runtime("cuda")
try:
    Kernel(cuda, cuda.compile("test", {SOURCE!r}), "astray")(cuda.zeros(1, "i4"), global_size=1)
    cuda.finish()
except DeviceError as error:
    print(error.fatal, error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=100)
    assert done.stdout.startswith("True") and "illegal memory access" in done.stdout and not done.stderr
