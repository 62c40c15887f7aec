"""Both ends of a link in one process, on two runtimes, over real sockets."""

import json
import os
import random
import resource
import socket
import subprocess
import sys
import threading
import time
import uuid

import numpy as np
import pytest
from mutation import mutated

from accel_ros.ros.engine import Engine
from accel_ros.ros.transport.protocol import DESCRIPTOR, LinkRequest, Packed, address
from accel_ros.ros.transport.writer import Writer, connect
from accel_ros.runtime.devices import matching

KINDS = ["cpu", "gpu"] if matching("gpu") else ["cpu"]
SIZE = 100_000


def until(condition):
    give_up = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.001)


class Receiver:
    """Reads only when it is asked to, as a flow does that is busy in between."""

    def __init__(self, where, device="cpu", window=3, waits=False, own=None):
        self.lost, self.faults = 0, []
        own = own or engine(device)
        self.link = connect(where, own, self, LinkRequest(window, waits, own.sharing.device_uuid))
        self.link.start()

    def missed(self, frames):
        self.lost += frames

    def unreadable(self, why):
        self.faults.append(why)

    def next(self):
        frames = self.link.overlap.frames
        until(lambda: self.link.read() or frames or self.faults)
        return (frames or self.faults).pop(0)


def engine(device="cpu"):
    return Engine(device, False, 0, "")


@pytest.fixture
def where():
    return address(0, "/topic", "Image", uuid.uuid4().bytes)


@pytest.fixture
def writer(where, request):
    writer = Writer(where, engine(getattr(request, "param", "cpu")), lambda: None)
    yield writer
    writer.close()


def read(where, device="cpu", **options):
    receiver = Receiver(where, device, **options)
    until(lambda: receiver.link.read() or receiver.link.ready)
    return receiver


def send(writer, value, size=SIZE):
    with writer.engine.sharing.allocating():
        array = writer.engine.runtime.upload(np.full(size, value, np.uint8))
    frame = Packed(array, {"value": value}, (1, 2, "caméra"))
    writer.hand_over(frame)
    writer.send(frame)


def whole(frame):
    return (frame.array.download() == frame.details["value"]).all()


@pytest.mark.parametrize("writer", KINDS, indirect=True)
@pytest.mark.parametrize("device", KINDS)
def test_frames_cross_between_any_two_devices_in_a_few_recycled_buffers(where, writer, device):
    reader = read(where, device)
    for value in range(50):
        send(writer, value)
        frame = reader.next()
        assert whole(frame) and frame.header == (1, 2, "caméra")
        del frame
        until(lambda: not writer.other_process[0].collect())
    on_one_gpu = device == writer.engine.runtime.device.type == "gpu" and writer.engine.sharing.device_uuid
    assert reader.link.transport == ("shared device memory" if on_one_gpu else "shared memory")
    assert sum(pool.allocations for pool in writer.engine.sharing.pools.values()) <= 4


def test_a_reader_that_holds_its_frames_keeps_them_whole_and_stalls_nobody(where, writer):
    slow, quick = read(where), read(where, window=100)
    for value in range(40):
        send(writer, value)
        assert whole(quick.next())
    held = [slow.next() for _ in range(3)]
    assert [frame.details["value"] for frame in held] == [0, 1, 2] and all(map(whole, held))
    held.clear()
    newest = slow.next()
    assert whole(newest) and newest.details["value"] == 39 and slow.lost == 36


@pytest.mark.parametrize("in_process", [False, True])
def test_a_writer_waits_for_a_reader_that_asks_it_to(where, writer, in_process):
    reader = read(where, waits=True, own=writer.engine if in_process else None)
    sender = threading.Thread(target=lambda: [send(writer, value) for value in range(30)])
    sender.start()
    assert [reader.next().details["value"] for _ in range(30)] == list(range(30)) and not reader.lost
    sender.join()


def test_a_link_outlasts_a_lack_of_file_descriptors(where, writer):
    reader = read(where)
    send(writer, 1)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        assert "out of file descriptors" in reader.next()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    for value in range(2, 10):
        send(writer, value)
        assert whole(reader.next())
    assert writer.engine.sharing.pools["host"].allocations <= 3


@pytest.mark.parametrize("end", ["reader", "writer"])
def test_a_frame_outlives_its_link(where, writer, end):
    reader = read(where)
    send(writer, 1)
    held = reader.next()
    (reader.link if end == "reader" else writer).close()
    until(lambda link=reader.link: link.read() or link.ended)
    for value in range(2, 10):
        send(writer, value)
    assert whole(held) and not writer.other_process
    del held, reader.link
    until(lambda: writer.engine.sharing.pools["host"].used_bytes == 0)


def test_memory_of_a_size_that_the_stream_has_left_is_unmapped_by_the_reader(where, writer):
    reader = read(where)
    for size in [10 * SIZE] + [SIZE] * 300:
        send(writer, 7, size)
        assert reader.next().array.size == size
        until(lambda: not writer.other_process[0].collect())
    assert len(reader.link._memories) == 1


def test_a_stale_or_malformed_handle_is_rejected_and_the_next_good_one_goes_through(where):
    export = engine().sharing.export(np.full(SIZE, 5, np.uint8))
    good = {
        "memory": ["host", export.block.extent],
        "alive": [1],
        "shape": [SIZE],
        "dtype": "|u1",
        "details": {"value": 5},
        "frame_id": "",
    }
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        server.bind(where)
        server.listen()
        receiver = Receiver(where)
        connection, _ = server.accept()
    with connection:
        connection.send(b"welcome")
        numbers = iter(range(1, 1000))

        def offer(fds=(), number=None, block=1, text=None, **changes):
            packet = DESCRIPTOR.pack(number or next(numbers), block, 1, 2, 0, 0)
            socket.send_fds(connection, [packet + (text or json.dumps(good | changes).encode())], fds)
            return receiver.next()

        assert whole(offer([export.block.fd]))
        assert "stale" in offer(number=1)
        assert "not open" in offer(block=2)
        assert "does not fit" in offer(shape=[SIZE, 100])
        unsealed = os.memfd_create("plain")
        assert "sealed" in offer([unsealed], block=3)
        os.close(unsealed)
        for wrong in (None, "text", -1.5, [[1], "O"], {"a": 1}):
            assert "a bad handle" in offer([export.block.fd], block=4, memory=wrong)
            assert "a bad handle" in offer(shape=wrong) and "a bad handle" in offer(frame_id=[wrong])
        for text in (b"\xff", b"{", b"[]", b"[" * 5000):
            assert "a bad handle" in offer(text=text)
            connection.send(text[:30])
            assert "a bad handle" in receiver.next()
        rng = random.Random(0)
        for _ in range(300):
            frame = offer(**mutated(good, rng, [None, "text", -1, 2**63, 1.5, [], [[1]], {"a": 1}]))
            assert "a bad handle" in frame if isinstance(frame, str) else frame.array.nbytes <= SIZE
        assert whole(offer([export.block.fd]))


def test_another_user_gets_nothing(where, writer, need):
    need(os.geteuid() == 0, "the right to change user")
    code = f"""
import contextlib, os, socket
os.setuid(65534)
link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
link.connect({where!r})
with contextlib.suppress(ConnectionError):
    link.send(b'{{"window": 3, "waits": false, "device_uuid": ""}}')
    assert link.recv(100) == b""
"""
    subprocess.run([sys.executable, "-S", "-c", code], check=True, timeout=60)
    assert not writer.other_process
