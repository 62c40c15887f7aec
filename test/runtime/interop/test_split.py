import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scratch_packages import build

from accel_ros.errors import InputError
from accel_ros.runtime import Kernel, Runtime
from accel_ros.runtime.devices import matching
from accel_ros.runtime.split import Split

SOURCE = """
// Reads the row above, which another device may own, and writes transposed, so no part's output is a slab.
kernel void differences(global const int *in, global int *out, int height) {
    int x = get_global_id(0), y = get_global_id(1), width = get_global_size(0);
    out[x * height + y] += in[y * width + x] - in[max(y - 1, 0) * width + x];
}
kernel void tally(global int *total) { atomic_inc(total); }
"""
IMAGE = np.random.default_rng(1).integers(-1000, 1000, (44, 24), np.int32)
EXPECTED = 7 + np.diff(IMAGE, axis=0, prepend=IMAGE[:1]).T


def kernels(runtimes, entry):
    return [Kernel(runtime, runtime.compile("split", SOURCE), entry) for runtime in runtimes]


def differences(runtimes, shares=None, **geometry):
    image, out = runtimes[0].borrow(IMAGE), runtimes[0].upload(np.full((24, 44), 7, np.int32))
    geometry.setdefault("global_size", (24, 44))
    Split(kernels(runtimes, "differences"), shares)(image, out, 44, **geometry)
    return out.download()


@pytest.fixture(scope="module")
def apart(cpu):
    """A runtime with memory of its own: the GPU, else the CPU described as a card."""
    return Runtime(next(iter(matching("gpu")), replace(cpu.device, shares_host_memory=False)))


def test_two_cpu_devices_give_the_result_of_one():
    script = """
import pathlib, runpy, sys
sys.path.append(str(pathlib.Path(sys.argv[1]).parents[2]))
test = runpy.run_path(sys.argv[1])
pair = [test["Runtime"](selector) for selector in ("cpu#0", "cpu#1")]
assert pair[0].device.handle != pair[1].device.handle
assert (test["differences"](pair) == test["EXPECTED"]).all()
"""
    twins = "cpu cpu" if int(matching("cpu")[0].driver[0]) > 3 else "pthread pthread"
    subprocess.run(
        [sys.executable, "-c", script, __file__], env=os.environ | {"POCL_DEVICES": twins}, check=True
    )


@pytest.mark.parametrize("shares", [None, (1, 5, 2), (1000, 1, 1), (1, 1000, 1)])
@pytest.mark.parametrize("local_size", [None, (8, 4)])
def test_devices_with_separate_memory_give_the_result_of_one(cpu, apart, shares, local_size):
    for runtimes in ([cpu, apart, Runtime("cpu")], [apart, cpu, cpu]):
        np.testing.assert_array_equal(differences(runtimes, shares, local_size=local_size), EXPECTED)


def test_the_callers_own_offset_holds(cpu, apart):
    result = differences([cpu, apart], global_size=(24, 30), global_offset=(0, 10))
    np.testing.assert_array_equal(result[:, 10:40], EXPECTED[:, 10:40])
    assert (result[:, :10] == 7).all() and (result[:, 40:] == 7).all()


def test_each_device_runs_a_part(cpu, apart):
    runtimes, seen = [Runtime(cpu.device), Runtime(apart.device)], []
    for position, runtime in enumerate(runtimes):
        runtime.queues.observer = lambda name, queue, event, position=position: seen.append((position, name))
    differences(runtimes)
    assert {(0, "differences"), (1, "differences")} <= set(seen)


def test_parts_that_write_the_same_element_are_an_error(cpu, apart):
    with pytest.raises(InputError, match="two parts wrote to the same element"):
        Split(kernels([cpu, apart], "tally"))(cpu.zeros(1, np.int32), global_size=100)


def test_a_declared_kernel_that_asks_for_the_size_of_the_split_dimension_gets_a_warning(
    tmp_path, monkeypatch, caplog
):
    files = {"accel.yaml": "{format: 1, kernels: [{name: differences, file: a.cl}]}", "a.cl": SOURCE}
    build(tmp_path, "rows", files, tmp_path / "install")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path / "install"))
    runtime = Runtime("cpu")
    split, arrays = Split([runtime.kernel("rows/differences")] * 2), [runtime.zeros(16, "i4") for _ in "ab"]
    split(*arrays, 1, global_size=(4, 1))
    assert "get_global_size" not in caplog.text
    split(*arrays, 1, global_size=4)
    assert "rows/differences calls get_global_size(0)" in caplog.text


def test_mistakes_are_named(cpu):
    tally, other = kernels([cpu], "tally") + kernels([cpu], "differences")
    with pytest.raises(InputError, match="same name and arguments"):
        Split([tally, other])
    with pytest.raises(InputError, match="positive shares"):
        Split([tally, tally], [1, 0])
    with pytest.raises(InputError, match="outputs"):
        Split([tally])(cpu.zeros(1, np.int32), global_size=1, outputs=[cpu.zeros(1, np.int32)])
