import ctypes
import os
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pytest

from accel_ros.errors import DeviceError, InputError
from accel_ros.runtime import Kernel, Runtime
from accel_ros.runtime.devices import matching
from accel_ros.runtime.foreign import Semaphore, import_memory

WORDS = 4 << 20
# Slow on purpose: a consumer that did not wait for it would see the old values.
SLOW_ADD = """
kernel void slow_add(global uint *data, uint rounds) {
    uint value = data[get_global_id(0)];
    for (volatile uint round = 0; round < rounds; round++) value++;
    data[get_global_id(0)] = value;
}"""


@pytest.fixture(scope="module", params=["gpu", "cuda"])
def gpu(request):
    needed = {"external_memory_opaque_fd", "external_semaphore_opaque_fd"}
    able = [device for device in matching(request.param) if needed <= set(device.features)]
    if not able:
        pytest.skip("no GPU imports opaque fds")
    return Runtime(able[0], deadline=60)


@pytest.fixture(scope="module")
def vulkan(gpu, tmp_path_factory):
    library = tmp_path_factory.mktemp("vulkan") / "producer.so"
    source = Path(__file__).with_name("vulkan_producer.c")
    if subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library, "-lvulkan"]).returncode:
        pytest.skip("the GPU's Vulkan producer needs libvulkan-dev")
    producer, fds = ctypes.CDLL(library), (ctypes.c_int * 3)()
    status = producer.start(uuid.UUID(gpu.device.uuid).bytes, 4 * WORDS, fds)
    if status == 1:
        pytest.skip("the GPU has no Vulkan driver")
    assert status == 0
    return producer, list(fds)


def test_frames_go_from_vulkan_through_a_kernel_and_back_with_no_wait_on_the_host(gpu, vulkan):
    producer, fds = vulkan
    frame = import_memory(gpu, fds[0], WORDS, np.uint32)
    ready, done = Semaphore(gpu, fds[1]), Semaphore(gpu, fds[2])
    for fd in fds:
        os.close(fd)
    slow_add = Kernel(gpu, gpu.compile("slow_add", SLOW_ADD))
    result = np.empty(WORDS, np.uint32)
    for value in range(100, 104):
        assert producer.produce(value, 1000) == 0
        ready.wait(frame)
        slow_add(frame, 300_000, global_size=WORDS)
        done.signal(frame)
        assert producer.consume(ctypes.c_void_p(result.ctypes.data), 1) == 0
        assert (result == value + 300_000).all()


def test_cuda_memory_is_imported_and_a_program_that_holds_some_exits(gpu):
    if "ptx" not in gpu.device.features:
        pytest.skip("the GPU is not NVIDIA's")
    script = f"""
from accel_ros import Runtime
from accel_ros.runtime import foreign
from accel_ros.runtime.cuda.exportable import ExportableMemory
runtime = Runtime("{"cuda" if gpu.device.api == "cuda" else "gpu"}")
fd, size = ExportableMemory(runtime.device.uuid).allocate(1000)
first, second = (foreign.import_memory(runtime, fd, 4, "u1", size=size) for _ in range(2))
runtime.memory.write(first, runtime.zeros(4, "u1").download() + 7)
del first
assert list(second.download()) == [7] * 4
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_a_descriptor_of_something_else_is_refused(gpu):
    with Path(os.devnull).open() as file:
        with pytest.raises(DeviceError, match="cannot import"):
            import_memory(gpu, file.fileno(), 1 << 21, np.uint8)
        with pytest.raises(DeviceError, match="cannot import"):
            Semaphore(gpu, file.fileno())


@pytest.mark.parametrize("kind", ["opaque_fd", "dma_buf"])
def test_a_device_without_the_memory_extension_names_it(cpu, kind):
    with pytest.raises(DeviceError, match=f"lacks cl_khr_external_memory_{kind}"):
        import_memory(cpu, 0, 16, np.uint8, kind)


def test_a_device_without_the_semaphore_extension_names_it(cpu):
    with pytest.raises(DeviceError, match="lacks cl_khr_external_semaphore_opaque_fd"):
        Semaphore(cpu, 0)


def test_a_misspelt_kind_gets_a_suggestion(cpu):
    with pytest.raises(InputError, match='did you mean "dma_buf"'):
        import_memory(cpu, 0, 16, np.uint8, "dmabuf")
