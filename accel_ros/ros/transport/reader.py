"""A subscriber's end of a link."""

from __future__ import annotations

import contextlib
import json
import operator
import os
import select
import socket
import threading
import time
import weakref
from functools import partial
from typing import Any

import numpy as np

from accel_ros.errors import DeviceError, InputError
from accel_ros.ros.engine import Engine
from accel_ros.ros.transport.protocol import (
    DESCRIPTOR,
    MAX_PACKET,
    NO_WAIT,
    RECEIPT,
    TRANSPORTS,
    WELCOME,
    Parcel,
    Receiver,
    same_user,
)
from accel_ros.ros.transport.writer import Neighbour, writers

STANDBY_SECONDS = 0.008
_ONE_DESCRIPTOR = socket.CMSG_LEN(DESCRIPTOR.size)


class Reader:
    """Its socket stays open while any of its frames is held."""

    def __init__(self, where: str, engine: Engine, receiver: Receiver, depth: int, reach: str) -> None:
        self.transport = TRANSPORTS["host"]
        self.failure = ""  # why this process could not open the writer's memory
        self.ready = self.ended = False
        self._sharing, self._receiver = engine.sharing, receiver
        self._hello = json.dumps({"reach": reach, "depth": depth}).encode()
        self._memories: dict[int, Any] = {}
        self._number = 0
        self._reading = threading.Lock()
        self._read_at = 0.0
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        weakref.finalize(self, self._socket.close).atexit = False
        self._socket.setblocking(False)  # a stopped writer's backlog fills up
        self._socket.connect(where)
        if not same_user(self._socket):
            raise PermissionError

    def start(self) -> None:
        self._receiver.waiter.watch(self._socket.fileno(), self._read)
        with contextlib.suppress(OSError):  # reading will find that the writer has gone
            self._socket.send(self._hello, NO_WAIT)
        threading.Thread(target=self._stand_by, daemon=True).start()

    def close(self) -> None:
        self.ended = True
        self._receiver.waiter.forget(self._socket.fileno())
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RD)

    def _stand_by(self) -> None:
        """Reads while the flow's own thread is busy, so that old frames go back and the newest can come."""
        readable = select.poll()
        readable.register(self._socket, select.POLLIN)
        while not self.ended:
            readable.poll()
            time.sleep(STANDBY_SECONDS)
            if time.monotonic() - self._read_at > STANDBY_SECONDS:
                while self._read():
                    pass
        with self._reading:
            self._memories.clear()

    def _read(self) -> bool:
        """Takes one packet, if there is one."""
        with self._reading:
            try:
                packet, rights, _, _ = self._socket.recvmsg(MAX_PACKET, _ONE_DESCRIPTOR, NO_WAIT)
            except BlockingIOError:
                return False
            except OSError:
                packet, rights = b"", []
            self._read_at = time.monotonic()
            fds = [fd for _, _, data in rights for (fd,) in DESCRIPTOR.iter_unpack(data)]
            if packet == WELCOME:
                self.ready = True
            elif packet and not self.ended:
                try:
                    self._receiver.receive(self._open(json.loads(packet.decode()), fds))
                except Exception as error:  # whatever the packet holds, the link goes on
                    self._receiver.reject(f"a bad handle: {error}")
            for fd in fds:
                os.close(fd)
            if self.ended or not packet:
                self.close()
            return not self.ended

    def _open(self, handle: dict[str, Any], fds: list[int]) -> Parcel:
        number = operator.index(handle["number"])
        if number <= self._number:
            raise InputError(f"frame {number} is stale: {self._number} has been seen")
        release = partial(self._release, RECEIPT.pack(number))
        self._receiver.missed(number - self._number - 1)
        self._number = number
        try:
            (block, kind, extent), (shape, dtype) = handle["block"], handle["array"]
            if fds:
                self.transport = TRANSPORTS[kind]
                self._memories[block] = self._attach(fds.pop(), kind, extent)
            if block not in self._memories:
                raise InputError(f"it names memory that is not open: {block}")
            for gone in self._memories.keys() - {block, *handle["alive"]}:
                del self._memories[gone]
            details, *header = handle["value"]
            if list(map(type, header)) != [int, int, str]:
                raise InputError(f"{header} is no header")
            return Parcel(
                self._memories[block].array(tuple(shape), np.dtype(dtype), release), details, *header
            )
        except Exception:
            release()
            raise

    def _attach(self, fd: int, kind: str, extent: int) -> Any:
        try:
            return self._sharing.open(fd, kind, extent)
        except DeviceError as error:
            self.failure, self.ended = str(error), True
            raise

    def _release(self, receipt: bytes) -> None:
        with contextlib.suppress(OSError):
            self._socket.send(receipt, NO_WAIT)


def connect(where: str, engine: Engine, receiver: Receiver, depth: int, reach: str) -> Reader | Neighbour:
    """Raises OSError unless the publisher is ours, on this host and of this user. Then `start` it."""
    writer = writers.get(where)
    if writer is not None and writer.engine is engine:
        return Neighbour(writer, receiver)
    return Reader(where, engine, receiver, depth, reach)
