"""The CUDA device against a stand-in for the driver, so that a machine with no GPU tests it too."""

import ctypes
import gc
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from accel_ros.declarations.record import Target
from accel_ros.declarations.signature import Argument, Entry
from accel_ros.errors import CompileError, DeviceError, InputError
from accel_ros.runtime import Kernel, Runtime
from accel_ros.runtime.batch import Batch
from accel_ros.runtime.cuda import gpus, library
from accel_ros.runtime.devices import matching, select
from accel_ros.runtime.driver import Binary
from accel_ros.runtime.interop.sharing import Sharing
from accel_ros.runtime.kernel import Program
from accel_ros.runtime.loader import serves
from accel_ros.runtime.plan import Fill, Launch

ADD = Entry("add", (Argument("values", "int*", "global"), Argument("addend", "int", "private")))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    path = tmp_path_factory.mktemp("cuda") / "libcuda.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-w", Path(__file__).with_name("stand_in.c"), "-o", path], check=True
    )
    return path


@pytest.fixture
def driver(built, tmp_path, monkeypatch):
    """A fresh copy of the stand-in, as a function from a variable's name to the variable."""

    def forget():
        for cached in (library._loaded, library._start, library.quick, library.primary_context):
            cached.cache_clear()

    path = str(shutil.copy(built, tmp_path))
    monkeypatch.setattr(library, "LIBRARY", path)
    forget()
    yield lambda name: ctypes.c_int.in_dll(ctypes.CDLL(path), name)
    gc.collect()
    forget()


@pytest.fixture(params=["integrated", "discrete"])
def cuda(driver, request):
    (orin,) = gpus.devices()
    return Runtime(replace(orin, shares_host_memory=request.param == "integrated"))


def add(runtime, header=".version 7.0 .target sm_75"):
    code = header.replace(" .target", "\n.target").encode()
    return Kernel(runtime, Program.load(runtime, "add", Binary(code, (ADD,), "cuda"), "artefact"))


def test_a_gpu_with_no_opencl_is_picked_by_auto_and_one_with_it_only_by_name(driver, monkeypatch):
    (orin,) = gpus.devices()
    cpu = select("cpu")
    assert (orin.architecture, orin.driver, orin.works_in_host_memory) == ("sm_87", "12.6", True)
    monkeypatch.setattr("accel_ros.runtime.devices.devices", lambda: (orin, cpu))
    assert select("auto") is select("gpu") is select("cuda") is select("orin") is orin
    twin = replace(orin, api="opencl", platform="NVIDIA CUDA")
    monkeypatch.setattr("accel_ros.runtime.devices.devices", lambda: (twin, orin, cpu))
    assert matching("auto") == [twin, cpu] and matching(f"uuid:{orin.uuid}") == [twin]
    assert matching("cuda") == [orin]
    for_cuda = Target("sm_75", "clang", "cuda")
    for_opencl = Target("sm_75", "clang")
    assert [serves(target, orin) for target in (for_cuda, for_opencl)] == [True, False]
    assert [serves(target, twin) for target in (for_cuda, for_opencl)] == [False, True]


def test_a_driver_that_sees_no_gpu_names_the_group(driver, monkeypatch, caplog):
    listed = matching("cpu")
    monkeypatch.setattr("accel_ros.runtime.devices.devices", lambda: listed)
    library._start.cache_clear()
    driver("init_status").value = 100
    assert gpus.devices() == []
    with pytest.raises(DeviceError, match="group `video`"):
        select("cuda")
    assert select("auto").type == "cpu" and "group `video`" in caplog.text


def test_any_thread_may_call_and_is_left_with_no_context(cuda):
    kernel = add(cuda)

    def call(number):
        values = cuda.upload(np.arange(600, dtype=np.int32))
        kernel(values[1:], number, global_size=599)
        return values.download()[[0, 599]].tolist(), library.quick().context_depth()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(call, range(20))) == [([0, 599 + number], 0) for number in range(20)]


def test_a_batch_becomes_a_graph_for_buffers_that_come_again(cuda, driver):
    launch = Launch("add", "p/add", "add", (0, np.int32(3).tobytes()), (8,), None)
    batch = Batch(cuda, [(Fill("zero", 0, 32), None), (launch, add(cuda)), (launch, add(cuda))])
    arrays = [cuda.empty(8, np.int32) for _ in range(2)]
    for array in arrays * 3:
        cuda.memory.write(array, np.ones(8, np.int32))
        batch.submit([array.lease])
        assert array.download().tolist() == [6] * 8
    assert (driver("launches").value, driver("graph_launches").value) == (4, 4)


def test_an_integrated_gpu_works_in_the_hosts_and_in_shared_memory(driver):
    cuda = Runtime(gpus.devices()[0])
    frame = cuda.host_empty(1 << 16, np.int32)
    frame[:] = 1
    add(cuda)(cuda.borrow(frame), 2, global_size=frame.size)
    cuda.finish()
    assert (frame == 3).all()
    sharing = Sharing(cuda)
    with sharing.allocating():
        result = cuda.zeros(1 << 16, np.int32)
    export = sharing.export(result)
    assert export.block is result.block and export.block.kind == "host"


def test_dlpack_hands_out_the_address_and_makes_the_other_stream_wait(cuda, driver):
    values = cuda.upload(np.arange(64, dtype=np.int32))
    add(cuda)(values, 1, global_size=64)
    assert values.__dlpack_device__() == (2, 0)
    values.__dlpack__(stream=1234)
    assert driver("last_waiting_stream").value == 1234
    for part in (values[32:], values[3:]):
        add(cuda)(cuda.from_dlpack(part), 100, global_size=1)
    assert values.download()[[2, 3, 32]].tolist() == [3, 104, 133]
    with pytest.raises(InputError, match=r'on CUDA device 0, so it needs Runtime\("cuda"\)'):
        Runtime("cpu").from_dlpack(values)


def test_memory_is_freed_with_its_runtime(driver):
    cuda = Runtime(replace(gpus.devices()[0], shares_host_memory=False))
    cuda.zeros(10, np.int32).download()
    assert driver("live_allocations").value == 2
    del cuda
    gc.collect()
    assert driver("live_allocations").value == 0


@pytest.mark.filterwarnings("error")  # an error in a finaliser is only a warning
def test_what_a_cycle_held_is_whole_when_it_is_used_again(cuda, driver):
    """The collector finalises all that only a cycle reaches, even what a finaliser then hands back."""
    pooled = cuda.zeros(8, np.int32)
    cycle = [pooled, cuda.from_dlpack(cuda.zeros(8, np.int32))]
    cycle.append(cycle)
    cuda.finish()
    before = driver("live_allocations").value
    del pooled, cycle
    gc.collect()
    assert driver("live_allocations").value == before
    arrays = [cuda.zeros(8, np.int32) for _ in range(8)]
    assert not any(array.download().any() for array in arrays)


def test_each_failure_names_its_cause(cuda):
    with pytest.raises(DeviceError, match="out of memory") as caught:
        cuda.empty(1 << 31, np.uint8)
    assert not caught.value.fatal
    with pytest.raises(CompileError, match=r"version 9.0, which is too new for this driver \(CUDA 12.6\)"):
        add(cuda, ".version 9.0 .target sm_87")
    with pytest.raises(CompileError, match="it is for sm_110, and this GPU is sm_87"):
        add(cuda, ".version 8.0 .target sm_110")
    kernel = add(cuda)
    values = cuda.zeros(1024, np.int32)
    with pytest.raises(DeviceError, match="up to 512 work-items"):
        kernel(values, 1, global_size=1024, local_size=1024)
    kernel(None, 1, global_size=1)
    for afterwards in (cuda.finish, lambda: cuda.zeros(4, np.int32), lambda: cuda.zeros(1 << 20, np.int32)):
        with pytest.raises(DeviceError, match=r"illegal memory access.*must end") as caught:
            afterwards()
        assert caught.value.fatal
