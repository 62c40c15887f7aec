"""Both ends of a link in one process, on two runtimes, over real sockets."""

import json
import os
import queue
import random
import socket
import subprocess
import sys
import time
import uuid

import numpy as np
import pytest
from mutation import mutated

from accel_ros.ros.engine import Engine
from accel_ros.ros.transport import links
from accel_ros.ros.transport.poller import Waiter
from accel_ros.runtime.devices import matching

KINDS = ["cpu", "gpu"] if matching("gpu") else ["cpu"]
SIZE = 100_000


def until(condition):
    give_up = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.001)


class Receiver(queue.Queue):
    """Nothing waits on its waiter, as when a flow is busy."""

    def __init__(self):
        super().__init__()
        self.lost, self.waiter = 0, Waiter()

    def receive(self, parcel):
        self.put(parcel)

    reject = receive

    def missed(self, frames):
        self.lost += frames

    def next(self):
        return self.get(timeout=60)


def engine(device="cpu"):
    return Engine(device, False, 0, "")


@pytest.fixture
def where():
    return links.address(0, "/topic", "Image", uuid.uuid4().bytes)


@pytest.fixture
def writer(where, request):
    writer = links.Writer(where, engine(getattr(request, "param", "cpu")), lambda: None)
    yield writer
    writer.close()


def read(where, device="cpu", depth=3):
    receiver, own = Receiver(), engine(device)
    receiver.link = links.connect(where, own, receiver, depth, own.sharing.reach)
    receiver.link.start()
    until(lambda: receiver.link.ready)
    return receiver


def send(writer, value, size=SIZE):
    with writer.engine.sharing.allocating():
        array = writer.engine.runtime.upload(np.full(size, value, np.uint8))
    writer.send(links.Parcel(array, {"value": value}, 1, 2, "caméra"))


def whole(parcel):
    return (parcel.array.download() == parcel.details["value"]).all()


@pytest.mark.parametrize("writer", KINDS, indirect=True)
@pytest.mark.parametrize("device", KINDS)
def test_frames_cross_between_any_two_devices_in_a_few_recycled_buffers(where, writer, device):
    reader = read(where, device)
    for value in range(50):
        send(writer, value)
        parcel = reader.next()
        assert whole(parcel) and (parcel.sec, parcel.nanosec, parcel.frame_id) == (1, 2, "caméra")
        del parcel
        until(lambda: not writer.peers[0].collect())
    on_one_gpu = device == writer.engine.runtime.device.type == "gpu" and writer.engine.sharing.reach
    assert reader.link.transport == ("shared device memory" if on_one_gpu else "shared memory")
    assert sum(pool.allocations for pool in writer.engine.sharing.pools.values()) <= 4


def test_a_reader_that_holds_its_frames_keeps_them_whole_and_stalls_nobody(where, writer):
    slow, quick = read(where), read(where, depth=100)
    for value in range(40):
        send(writer, value)
        assert whole(quick.next())
    held = [slow.next() for _ in range(3)]
    assert [parcel.details["value"] for parcel in held] == [0, 1, 2] and all(map(whole, held))
    held.clear()
    until(lambda: not writer.peers[0].collect())
    send(writer, 40)
    assert whole(slow.next()) and slow.lost == 37


@pytest.mark.parametrize("end", ["reader", "writer"])
def test_a_frame_outlives_its_link(where, writer, end):
    reader = read(where)
    send(writer, 1)
    held = reader.next()
    (reader.link if end == "reader" else writer).close()
    until(lambda link=reader.link: link.ended)
    for value in range(2, 10):
        send(writer, value)
    assert whole(held) and not writer.peers
    del held, reader.link
    until(lambda: writer.engine.sharing.pools["host"].used_bytes == 0)


def test_memory_of_a_size_that_the_stream_has_left_is_unmapped_by_the_reader(where, writer):
    reader = read(where)
    for size in [10 * SIZE] + [SIZE] * 300:
        send(writer, 7, size)
        assert reader.next().array.size == size
        until(lambda: not writer.peers[0].collect())
    assert len(reader.link._memories) == 1


def test_a_stale_or_malformed_handle_is_rejected_and_the_next_good_one_goes_through(where):
    export = engine().sharing.export(np.full(SIZE, 5, np.uint8))
    good = {
        "block": [1, "host", export.block.extent],
        "alive": [],
        "array": [[SIZE], "|u1"],
        "value": [{"value": 5}, 1, 2, ""],
    }
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        server.bind(where)
        server.listen()
        receiver = Receiver()
        links.connect(where, engine(), receiver, 3, "").start()
        connection, _ = server.accept()
    with connection:
        connection.send(b"welcome")
        numbers = iter(range(1, 1000))

        def offer(fds=(), **changes):
            socket.send_fds(
                connection, [json.dumps({"number": next(numbers), **good, **changes}).encode()], fds
            )
            return receiver.next()

        assert whole(offer([export.block.fd]))
        assert "stale" in offer(number=1)
        assert "not open" in offer(block=[2, "host", SIZE])
        assert "does not fit" in offer(array=[[SIZE, 100], "|u1"])
        unsealed = os.memfd_create("plain")
        assert "sealed" in offer([unsealed], block=[3, "host", SIZE])
        os.close(unsealed)
        for field in ("number", *good):
            for wrong in (None, "text", -1.5, [], [[1], "O"], {"a": 1}):
                if field != "alive":
                    assert "a bad handle" in offer(**{field: wrong})
        for packet in (b"\xff", b"{", b"[]", b"[" * 5000):
            connection.send(packet)
            assert "a bad handle" in receiver.next()
        rng = random.Random(0)
        for _ in range(300):
            parcel = offer(**mutated(good, rng, [None, "text", -1, 2**63, 1.5, [], [[1]], {"a": 1}]))
            assert "a bad handle" in parcel if isinstance(parcel, str) else parcel.array.nbytes <= SIZE
        assert whole(offer())


def test_another_user_gets_nothing(where, writer, need):
    need(os.geteuid() == 0, "the right to change user")
    code = f"""
import contextlib, os, socket
os.setuid(65534)
link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
link.connect({where!r})
with contextlib.suppress(ConnectionError):
    link.send(b'{{"reach": "", "depth": 3}}')
    assert link.recv(100) == b""
"""
    subprocess.run([sys.executable, "-S", "-c", code], check=True, timeout=60)
    assert not writer.peers
