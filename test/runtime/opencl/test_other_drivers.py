"""Drivers that we lack, each played by PoCL with the one behaviour that sets the driver apart."""

import contextlib
import ctypes
import os
import struct
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest

from accel_ros.errors import CompileError, DeviceError, InputError
from accel_ros.runtime import Kernel, Runtime, devices
from accel_ros.runtime.driver import Binary, Request
from accel_ros.runtime.foreign import import_memory
from accel_ros.runtime.opencl import native, platforms, programs

INCREMENT = "kernel void increment(global int *values) { values[get_global_id(0)]++; }"


class Posing:
    """A real object, but for some attributes."""

    def __init__(self, real, **attributes):
        self.__dict__.update(attributes, _real=real)

    def __getattr__(self, name):
        return getattr(self._real, name)


def refusal(code):
    def refuse(*_):
        raise cl.RuntimeError(cl._cl._ErrorRecord(routine="stand-in", code=code, msg=""))

    return refuse


def listing(monkeypatch, *listed):
    monkeypatch.setattr(devices, "devices", lambda: sorted(listed, key=devices._rank))


def test_a_gpu_that_keeps_its_own_copy_of_host_memory_gets_uploads_and_gives_results(cpu, monkeypatch):
    """As the specification allows: the host's bytes are current only through a mapping."""
    gpu = Runtime(replace(cpu.device, type="gpu"))
    hosts = {}
    publish = gpu.queues.compute.publish

    def apart(nbytes):
        buffer = gpu.driver.allocate(nbytes)
        hosts[buffer] = np.zeros(nbytes, np.uint8)
        return buffer, hosts[buffer]

    def refreshing(buffer, nbytes):
        gpu.queues.compute.read(hosts[buffer], buffer)
        publish(buffer, nbytes)

    monkeypatch.setattr(gpu.driver, "allocate_host", apart)
    monkeypatch.setattr(gpu.queues.compute, "publish", refreshing)
    values = gpu.upload(np.arange(100, dtype=np.int32))
    Kernel(gpu, gpu.compile("increment", INCREMENT))(values, global_size=100)
    assert values.download().tolist() == list(range(1, 101))


def test_malis_driver_allocates_the_memory(cpu):
    mali = Runtime(replace(cpu.device, name="Mali-G610", type="gpu"))
    values = mali.upload(np.arange(4))
    assert values.block.buffer.flags & cl.mem_flags.ALLOC_HOST_PTR and values.download().tolist() == [
        0,
        1,
        2,
        3,
    ]


def test_clover_and_an_fpga_are_left_out_of_auto_and_can_be_named(cpu, monkeypatch):
    def posing(name, type, version):
        return platforms.describe(Posing(cpu.device.handle, name=name, type=type, version=version))

    clover = posing("AMD Radeon", cl.device_type.GPU, "OpenCL 1.1 Mesa 22.3.6")
    fpga = posing("xilinx_u200", cl.device_type.ACCELERATOR, "OpenCL 1.0")
    assert "OpenCL 1.1" in clover.unfit and "no compiler" in fpga.unfit
    listing(monkeypatch, clover, fpga, cpu.device)
    assert devices.matching("auto") == [cpu.device]
    assert devices.select("xilinx") is devices.select("accelerator") is fpga
    listing(monkeypatch, clover)
    with pytest.raises(DeviceError, match=r"AMD Radeon .*, but it offers OpenCL 1\.1"):
        devices.select("auto")


def test_llvmpipe_comes_after_pocl_and_gets_the_gpus_schedule(cpu, monkeypatch):
    pocl = replace(cpu.device, name="pthread")
    llvmpipe = replace(pocl, name="llvmpipe (LLVM 15.0.6, 256 bits)", shares_host_memory=False)
    listing(monkeypatch, llvmpipe, pocl)
    assert devices.matching("auto") == [pocl, llvmpipe] and llvmpipe.limits.schedule == "gpu"


def test_xrt_refuses_source_and_a_second_binary_with_the_cause(cpu, monkeypatch):
    fpga = replace(cpu.device, type="accelerator", unfit="it has no compiler")
    monkeypatch.setattr(cl._cl, "_Program", refusal(cl.status_code.INVALID_OPERATION))
    with pytest.raises(CompileError, match="cannot compile it: it has no compiler"):
        programs.compile(fpga, Request("increment", INCREMENT))
    monkeypatch.setattr(cl._cl, "_Program", refusal(cl.status_code.OUT_OF_RESOURCES))
    with pytest.raises(CompileError, match="holds one program at a time"):
        programs.load(cpu.context, fpga, "second", Binary(b"xclbin2", ()))


def test_xrts_own_qualifiers_are_translated(cpu):
    def argument(position, query):
        info = cl.kernel_arg_info
        return {info.NAME: "abcde"[position], info.TYPE_NAME: "", info.ADDRESS_QUALIFIER: position}.get(
            query, 0
        )

    kernel = SimpleNamespace(
        function_name="k", num_args=5, get_arg_info=argument, get_work_group_info=lambda *_: (0, 0, 0)
    )
    spaces = [argument.space for argument in programs._entry(kernel, cpu.device).arguments]
    assert spaces == ["private", "global", "constant", "local", "global"]


def test_a_group_past_the_kernels_limit_blames_the_device_too(cpu):
    increment = Kernel(cpu, cpu.compile("increment", INCREMENT))
    size = 2 * increment.max_group_size
    assert increment.group_size(size, 1) == size // 2
    with pytest.raises(DeviceError, match="INVALID_WORK") as caught:
        increment(cpu.zeros(size, np.int32), global_size=size, local_size=size)
    assert isinstance(caught.value, InputError)


def test_intel_lists_dma_buf_as_a_handle_type_and_is_selected_by_its_ip_version(cpu, monkeypatch):
    answers = {0x204F: struct.pack("I", 0x2067), 0x4250: struct.pack("I", 12 << 22 | 55 << 14 | 8)}
    monkeypatch.setattr(platforms, "device_info", lambda _, query: answers[query])
    extensions = "cl_khr_external_memory cl_intel_device_attribute_query"
    intel = platforms.describe(Posing(cpu.device.handle, extensions=extensions))
    assert intel.features == ("external_memory_dma_buf",)
    listing(monkeypatch, intel)
    selectors = ("ip:12.55.8", "ip:12.55", "ip:12.5", "ip:12.55.4")
    assert [bool(devices.matching(selector)) for selector in selectors] == [True, True, False, False]


@pytest.mark.parametrize("status", [0, cl.status_code.INVALID_VALUE])
def test_the_driver_owns_a_descriptor_if_and_only_if_it_imported_it(cpu, monkeypatch, status):
    runtime = Runtime(replace(cpu.device, features=("external_memory_dma_buf",)))
    given = []

    def create(context, properties, flags, size, host, answer):
        given.append(properties[1])
        ctypes.cast(answer, ctypes.POINTER(ctypes.c_int))[0] = status
        return 1

    buffer = runtime.driver.allocate(16)
    monkeypatch.setattr(native, "dispatched", lambda *_: create)
    monkeypatch.setattr(cl, "Buffer", SimpleNamespace(from_int_ptr=lambda *_, **__: buffer))
    monkeypatch.setattr(runtime.driver.external, "enqueue", lambda queue, *_: queue.fill(buffer, 16))
    ours = os.memfd_create("frame")
    with pytest.raises(DeviceError, match="cannot import") if status else contextlib.nullcontext():
        import_memory(runtime, ours, 16, np.uint8, "dma_buf")
    assert given != [ours] and Path(f"/proc/self/fd/{given[0]}").exists() == (status == 0)
    os.close(ours)
    if status == 0:
        os.close(given[0])


def test_pyopencl_keeps_its_files_in_our_cache_folder(tmp_path):
    (tmp_path / "home").write_text("a file, so nothing can be made under it")
    environment = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": "", "ACCEL_ROS_CACHE": str(tmp_path)}
    script = "import os, accel_ros.runtime, pyopencl.invoker; assert os.environ['XDG_CACHE_HOME'] == ''"
    subprocess.run([sys.executable, "-c", script], env=os.environ | environment, check=True)
