import fcntl
import gc
import os
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from accel_ros.errors import InputError
from accel_ros.runtime import Kernel, Runtime
from accel_ros.runtime.devices import matching
from accel_ros.runtime.interop.sharing import Sharing

SHAPE = (300, 401)
COUNT = "kernel void count(global int *out, int start) { out[get_global_id(0)] = start + get_global_id(0); }"
READER = """
import socket, sys
import numpy as np
from accel_ros import Runtime
from accel_ros.runtime.devices import matching
from accel_ros.runtime.interop.sharing import Sharing

link = socket.socket(fileno=int(sys.argv[1]))
sharing = Sharing(Runtime(sys.argv[2]))
link.send(f"device_uuid={sharing.device_uuid}".encode())
text, fds, _, _ = socket.recv_fds(link, 100, 1)
kind, extent = text.decode().split()
opened = sharing.open(fds[0], kind, int(extent))
while link.recv(1):
    link.send(str(opened.array((300, 401), np.int32, lambda: None).download().sum(dtype=np.int64)).encode())
"""


@pytest.fixture(scope="module")
def count(runtime):
    kernel = Kernel(runtime, runtime.compile("count", COUNT))

    def counted(start, out=None):
        out = runtime.empty(SHAPE, np.int32) if out is None else out
        kernel(out, start, global_size=out.size)
        return out

    return counted


@pytest.fixture
def sharing(runtime):
    return Sharing(runtime)


def expected(start):
    return start + np.arange(np.prod(SHAPE), dtype=np.int32).reshape(SHAPE)


def opened(sharing, export):
    return sharing.open(os.dup(export.block.fd), export.block.kind, export.block.extent)


@pytest.mark.parametrize("api", ["opencl", "cuda"] if matching("cuda") else ["opencl"])
def test_another_process_sees_each_frame_that_a_kernel_writes_in_place(runtime, sharing, count, api):
    reading = "cuda" if api == "cuda" and runtime.device.type == "gpu" else runtime.device.type
    link, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
    command = [sys.executable, "-c", READER, str(far.fileno()), reading]
    with subprocess.Popen(command, pass_fds=[far.fileno()]) as reader, link:
        far.close()
        device_uuid = link.recv(100).decode().removeprefix("device_uuid=")
        with sharing.allocating():
            frame = count(0)
        block = sharing.export(frame, device_uuid).block
        if runtime.device.type == "cpu" or "ptx" in runtime.device.features:
            assert block is frame.block
        socket.send_fds(link, [f"{block.kind} {block.extent}".encode()], [block.fd])
        for start in (5, 1000, -7):
            assert sharing.export(count(start, frame), device_uuid).block is block
            link.send(b".")
            assert int(link.recv(100)) == expected(start).sum(dtype=np.int64)
    assert reader.returncode == 0


@pytest.mark.parametrize("shared_from_the_start", [False, True])
def test_every_pair_of_devices_gets_the_frame(cpu, runtime, sharing, count, shared_from_the_start):
    for reader in (Sharing(cpu), Sharing(Runtime(runtime.device))):
        for device_uuid in ("", reader.device_uuid):
            with sharing.allocating():
                early = count(3)
            export = sharing.export(early if shared_from_the_start else count(3), device_uuid)
            array = opened(reader, export).array(SHAPE, np.int32, lambda: None)
            np.testing.assert_array_equal(array.download(), expected(3))
            np.testing.assert_array_equal(
                opened(sharing, export).array(SHAPE, "i4", list).download(), expected(3)
            )


def test_a_driver_fills_shared_memory_directly(sharing):
    frame = sharing.host_empty(SHAPE, np.int32)
    frame[:] = expected(9)
    assert np.shares_memory(sharing.export(frame).block.host, frame)
    for part in (frame, frame[1:], frame[:, ::2], frame.astype(">i4"), frame[:0]):
        export = sharing.export(part, sharing.device_uuid)
        np.testing.assert_array_equal(opened(sharing, export).array(part.shape, "i4", list).download(), part)


def test_a_block_is_reused_only_after_its_export_is_dropped(sharing, count):
    def publish(start):
        with sharing.allocating():
            return sharing.export(count(start), sharing.device_uuid)

    held = publish(1)
    assert len({publish(2).block.id for _ in range(20)} | {held.block.id}) == 2
    np.testing.assert_array_equal(opened(sharing, held).array(SHAPE, "i4", list).download(), expected(1))


@pytest.mark.parametrize("staged", [False, True])
def test_the_writer_hears_once_when_the_reader_is_done(runtime, sharing, count, staged):
    export = sharing.export(count(1), "" if staged else sharing.device_uuid)
    released = []
    array = opened(sharing, export).array(SHAPE, np.int32, lambda: released.append(True))
    assert released == ([True] if array.block.pooled else [])
    forwarded = sharing.export(array, sharing.device_uuid)
    del array
    runtime.finish()
    assert released == [True]
    assert forwarded.block is not export.block


def test_descriptors_close_with_their_blocks(runtime, count):
    def cycle():
        sharing = Sharing(runtime)
        for device_uuid in ("", sharing.device_uuid):
            opened(sharing, sharing.export(count(1), device_uuid)).array(SHAPE, "i4", list).download()
        del sharing
        runtime.finish()
        gc.collect()
        return len(list(Path("/proc/self/fd").iterdir()))

    before = cycle()
    assert min(cycle() for _ in range(3)) <= before


def test_a_block_that_a_cycle_held_keeps_its_descriptor(sharing):
    cycle = [sharing.export(np.arange(10))]
    cycle.append(cycle)
    del cycle
    gc.collect()
    array = opened(sharing, sharing.export(np.arange(10))).array(10, np.int64, list)
    assert array.download().tolist() == list(range(10))


def test_shared_memory_cannot_be_shortened_under_a_reader(sharing):
    export = sharing.export(np.zeros(10))
    with pytest.raises(PermissionError):
        os.ftruncate(export.block.fd, 0)
    assert os.fstat(export.block.fd).st_mode & 0o077 == 0


def test_sharing_works_in_a_python_built_without_memfd_as_conda_forges_is():
    script = """
import fcntl, os
for module in (fcntl, os):
    for name in dir(module):
        if "SEAL" in name or "MFD" in name or "memfd" in name:
            delattr(module, name)
import numpy as np
from accel_ros import Runtime
from accel_ros.runtime.interop.sharing import Sharing
runtime = Runtime("cpu")
sharing = Sharing(runtime)
export = sharing.export(runtime.upload(np.arange(4)))
opened = sharing.open(os.dup(export.block.fd), "host", export.block.extent)
print(opened.array(4, np.int64, list).download())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[0 1 2 3]\n"


def test_bad_handles_are_refused(sharing, tmp_path):
    def memfd(seals):
        fd = os.memfd_create("test", os.MFD_ALLOW_SEALING)
        os.ftruncate(fd, 4096)
        fcntl.fcntl(fd, fcntl.F_ADD_SEALS, seals)
        return fd

    for fd, kind, extent, cause in [
        (memfd(0), "host", 4096, "not sealed"),
        (memfd(fcntl.F_SEAL_SHRINK), "host", 8192, "not sealed at 8192"),
        (memfd(fcntl.F_SEAL_SHRINK), "host", 0, "cannot open 0 bytes"),
        (memfd(fcntl.F_SEAL_SHRINK), "tape", 4096, '"tape"'),
        (os.open(tmp_path, os.O_RDONLY), "host", 4096, "shared memory"),
    ]:
        with pytest.raises(InputError, match=cause):
            sharing.open(fd, kind, extent)
    with pytest.raises(InputError, match="does not fit"):
        sharing.open(memfd(fcntl.F_SEAL_SHRINK), "host", 4096).array(1025, np.int32, list)


@pytest.mark.parametrize("length", [10, 1 << 20])
def test_page_locked_memory_is_staged_through_and_freed(runtime, length):
    """A CPU stands in for a card where there is none."""
    card = Runtime(replace(runtime.device, shares_host_memory=False, features=("ptx",)))
    for _ in range(10):
        sharing = Sharing(card)
        export = sharing.export(card.upload(np.arange(length)))
        array = opened(sharing, export).array(length, np.int64, list)
        np.testing.assert_array_equal(array.download(), np.arange(length))
