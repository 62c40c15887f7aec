import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pipelines import disguised

from accel_ros import Runtime
from accel_ros.errors import CompileError, DeviceError, InputError, StrictError
from accel_ros.runtime import Kernel, LocalMemory
from accel_ros.runtime.devices import devices, matching, select
from accel_ros.runtime.environment import cpu_threads

SOURCE = """
kernel void axpy(global const float *x, global float *y, float a, int3 b) {
    const size_t i = get_global_id(0);
    y[i] = a * x[i] + b.z;
}
__attribute__((reqd_work_group_size(4, 1, 1)))
kernel void reverse(global uchar *values, local uchar *tile) {
    tile[get_local_id(0)] = values[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    values[get_global_id(0)] = tile[3 - get_local_id(0)];
}
kernel void slowly(global const float *x, global float *y, int rounds) {
    volatile float sum = 0;
    for (int n = 0; n < rounds || rounds < 0; n++) sum += x[0];
    y[0] = sum;
}
"""


def kernel(runtime, entry):
    return Kernel(runtime, runtime.compile("test", SOURCE), entry)


def python(code, **environment):
    head = f"import numpy as np\nfrom accel_ros.runtime import *\nSOURCE = {SOURCE!r}\n"
    return subprocess.run(
        [sys.executable, "-c", head + code], env=os.environ | environment, capture_output=True, text=True
    )


def test_a_kernel_takes_arrays_scalars_vectors_local_memory_and_an_offset(runtime):
    x, y = runtime.upload(np.arange(6, dtype=np.float32)), runtime.zeros(6, np.float32)
    kernel(runtime, "axpy")(x, y, 2, (0, 0, 1), global_size=3, global_offset=(2,))
    assert y.download().tolist() == [0, 0, 5, 7, 9, 0]
    values = runtime.upload(np.arange(8, dtype=np.uint8))
    kernel(runtime, "reverse")(values, LocalMemory(4), global_size=values.shape)
    assert values.download().tolist() == [3, 2, 1, 0, 7, 6, 5, 4]


def test_an_argument_may_have_a_built_ins_name(cpu):
    stepped = cpu.generate("k", "kernel void k(int step, global int *out) { *out = step; }")
    assert [argument.name for argument in stepped.entry.arguments] == ["step", "out"]


def test_wrong_arguments_are_named(cpu):
    axpy, reverse, x, b = kernel(cpu, "axpy"), kernel(cpu, "reverse"), cpu.zeros(4, "f4"), (1, 2, 3)
    bytes_ = cpu.zeros(8, "u1")
    for call, message in [
        (lambda: axpy(x, x, global_size=4), r"takes 4 arguments \(float\* x, .*\), not 2"),
        (lambda: axpy(np.zeros(4), x, 1, b, global_size=4), r"argument 1 \(float\* x\).*runtime.upload"),
        (lambda: axpy(x, cpu.zeros(4, "f8"), 1, b, global_size=4), "argument 2.*of float32, not of float64"),
        (lambda: axpy(x, x, x, b, global_size=4), "argument 3.*must be float32"),
        (lambda: axpy(x, x, 1, (1.5, 2, 3), global_size=4), "argument 4.*3 values of int32"),
        (lambda: axpy(x, x, 1, (2**31, 2, 3), global_size=4), "argument 4"),
        (lambda: axpy(Runtime("cpu").zeros(4, "f4"), x, 1, b, global_size=4), "another runtime"),
        (lambda: axpy(x, x, 1, b, global_size=4.0), "global_size must be"),
        (lambda: axpy(x, x, 1, b, global_size=4, local_size=3), "not a multiple"),
        (lambda: reverse(bytes_, 4, global_size=8), "LocalMemory"),
        (lambda: reverse(bytes_, LocalMemory(1 << 30), global_size=8), "the device has"),
        (lambda: reverse(bytes_, LocalMemory(4), global_size=8, local_size=2), "requires the local size"),
        (lambda: cpu.empty(1 << 50, "u1"), "past the limit"),
        (lambda: axpy(x, x, 1, b, global_size=1 << 70), "global_size must be"),
        (lambda: x.download([0] * 4), "`out` must be"),
        (lambda: Runtime(1), "a device selector is text"),
        (lambda: Runtime("cpu", deadline=-1), "the deadline"),
        (lambda: cpu.upload(["text"]), "cannot hold"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize(
    "traits", [{}, {"type": "gpu"}, {"shares_host_memory": False}], ids=["own", "unified", "discrete"]
)
def test_uploads_and_downloads_are_copies(runtime, traits):
    own = disguised(runtime, **traits)
    for array in (
        np.arange(24, dtype=">i2").reshape(4, 6)[:, ::2],
        np.zeros((0, 3), "f4"),
        np.ones(1 << 18, "f4"),
    ):
        expected, on_device = array.tolist(), own.upload(array)
        array[...] = 7
        first = on_device.download()
        own.memory.write(on_device, array)
        assert first.tolist() == expected and np.array_equal(on_device.download(), array)
    assert not own.zeros(1 << 18, "f4").download().any()


def test_many_threads_call_one_kernel(runtime):
    axpy, x = kernel(runtime, "axpy"), runtime.upload(np.ones(1000, np.float32))

    def call(n):
        y = x.empty_like()
        axpy(x, y, n, (0, 0, n), global_size=1000)
        return set(y.download().tolist())

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(call, range(400))) == [{2 * n} for n in range(400)]


@pytest.mark.pocl
def test_queued_work_keeps_its_kernel_and_its_memory(runtime):
    y = runtime.zeros(1, np.float32)
    kernel(runtime, "slowly")(runtime.upload(np.ones(1, np.float32)), y, 2_000_000, global_size=1)
    gc.collect()
    others = [runtime.upload(np.zeros(1, np.float32)) for _ in range(4)]  # one takes the input's block
    assert y.download()[0] == 2_000_000 and not any(other.download()[0] for other in others)


def test_the_pool_reuses_the_latest_block_and_obeys_its_cap(runtime):
    own = Runtime(runtime.device, pool_cap=3 << 20)
    pool, arrays = own.memory.pool, [own.empty(1 << 20, np.uint8) for _ in range(5)]
    latest = arrays[0].block
    while arrays:
        arrays.pop()
    assert (pool.used_bytes, pool.idle_bytes) == (0, 3 << 20)
    assert own.empty(1 << 20, np.uint8).block is latest and pool.allocations == 5
    large = own.empty(2 << 20, np.uint8)
    assert (pool.used_bytes, pool.idle_bytes) == (large.nbytes, 1 << 20)


def test_selectors_pick_by_type_name_and_environment(monkeypatch):
    cpu = select("cpu")
    assert cpu.type == "cpu" and select(cpu.name[2:].upper()) is cpu and select("auto") is devices()[0]
    for device in matching("auto"):
        assert not device.uuid or select(f"uuid:GPU-{device.uuid}") is device
        assert not device.pci or select(f"pci:{device.pci[5:]}") is device
    monkeypatch.setenv("ACCEL_ROS_DEVICE", "abacus")
    assert select("cpu") is cpu
    with pytest.raises(DeviceError, match=r'no device matches "abacus". Found: .*accel-ros doctor'):
        select()


def test_a_compile_error_has_its_line_and_strict_never_compiles(cpu):
    with pytest.raises(CompileError, match=r":2:.*undeclared"):
        cpu.compile("bad", "kernel void k() {\n  missing = 1;\n}")
    with pytest.raises(StrictError, match="accel-ros build"):
        Runtime("cpu", strict=True).compile("test", SOURCE)


RUN = """
runtime = Runtime("cpu", deadline=DEADLINE)
x = runtime.upload(np.ones(1, "f4"))
Kernel(runtime, runtime.compile("test", SOURCE), "slowly")(x, x, ROUNDS, global_size=1)
print(x.download()[0])
"""


@pytest.mark.pocl
def test_a_kernel_that_never_returns_ends_the_process_at_the_deadline():
    done = python("DEADLINE, ROUNDS = 0.5, -1" + RUN)
    assert done.returncode == 1 and "did not finish within 0.5 s" in done.stderr


def test_a_cache_cut_short_and_an_unwritable_home_do_not_stop_it(tmp_path):
    code = "DEADLINE, ROUNDS = None, 3" + RUN
    (tmp_path / "home").write_text("a file, so nothing can be made under it")
    environment = {
        "HOME": str(tmp_path / "home"),
        "XDG_CACHE_HOME": "",
        "ACCEL_ROS_CACHE": "",
        "TMPDIR": str(tmp_path),
    }
    assert python(code, **environment).stdout == "3.0\n"
    (entry,) = tmp_path.glob("accel_ros-cache-*/programs/*")
    entry.write_bytes(entry.read_bytes()[:-100])
    again = python(code, **environment)
    assert again.stdout == "3.0\n" and "damaged" in again.stderr


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "100000 100000"},
        {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000"},
        {"cpu/cpu.cfs_quota_us": "150000", "cpu/cpu.cfs_period_us": "100000"},
    ],
)
def test_threads_stay_within_a_cpu_quota(tmp_path, files):
    (tmp_path / "membership").write_text("0::/a/b\n")
    assert cpu_threads(tmp_path, tmp_path / "membership") == len(os.sched_getaffinity(0))
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_threads(tmp_path, tmp_path / "membership") == 1


@pytest.mark.pocl
def test_the_driver_starts_no_more_threads_than_it_may_use():
    code = "import os\nos.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
    assert python(code + "print(Runtime('cpu').device.compute_units)").stdout == "1\n"
