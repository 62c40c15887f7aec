"""Carries frames between accelerated nodes on one host as handles, in place of messages.

Each publisher listens on an abstract Unix socket named after its DDS identity, so to connect is to
prove that it is on this host, and a kill leaves no file. A reader says hello and is welcomed. The writer
then sends a handle for each frame, with the memory's file descriptor the first time, and keeps the
frame until the reader sends its number back or the socket closes. Nodes on one runtime skip the socket.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import operator
import os
import socket
import struct
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from accel_ros.errors import DeviceError, InputError
from accel_ros.ros.conversion import Array
from accel_ros.ros.engine import Engine

FORMAT = 1  # part of the address, so that releases which disagree never meet
MAX_PACKET = 1 << 16
TRANSPORTS = {"host": "shared memory", "device": "shared device memory"}
_NUMBER = struct.Struct("<Q")
_WELCOME = b"welcome"
_NO_WAIT = socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL
_writers: weakref.WeakValueDictionary[str, Writer] = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class Parcel:
    """A value as `Conversion.pack` splits it, with its header."""

    array: Array
    details: Any
    sec: int
    nanosec: int
    frame_id: str


class Receiver(Protocol):
    def receive(self, parcel: Parcel) -> None: ...
    def missed(self, frames: int) -> None: ...
    def reject(self, why: str) -> None: ...


def address(domain: int, topic: str, type_name: str, gid: Sequence[int]) -> str:
    identity = repr((domain, topic, type_name, bytes(gid)))
    return f"\0accel_ros/{FORMAT}/{hashlib.sha256(identity.encode()).hexdigest()[:32]}"


class Writer:
    """A publisher's end. It never waits for a reader: one that holds all that it may misses frames."""

    def __init__(self, where: str, engine: Engine, on_change: Callable[[], None]) -> None:
        self.engine, self.on_change = engine, on_change
        self.neighbours: list[Neighbour] = []
        self.peers: list[_Peer] = []
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._socket.bind(where)
        self._socket.listen()
        self._closed = False
        _writers[where] = self
        self._where = where
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def transports(self) -> list[str]:
        return [reader.transport for reader in (*self.neighbours, *self.peers)]

    def send(self, parcel: Parcel) -> None:
        if self.neighbours:
            array = parcel.array
            here = (
                replace(parcel, array=self.engine.runtime.borrow(array))
                if isinstance(array, np.ndarray)
                else parcel
            )
            for neighbour in list(self.neighbours):
                neighbour.receiver.receive(here)
        exports = {}
        for peer in list(self.peers):
            if peer.has_room():
                if peer.kind not in exports:
                    exports[peer.kind] = self.engine.sharing.export(parcel.array, peer.reach)
                peer.send(parcel, exports[peer.kind])

    def close(self) -> None:
        self._closed = True
        _writers.pop(self._where, None)
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._acceptor.join(timeout=1)
        for neighbour in list(self.neighbours):
            neighbour.close()
        for peer in list(self.peers):
            peer.stop()

    def _accept(self) -> None:
        with self._socket, contextlib.suppress(OSError):
            while True:
                connection, _ = self._socket.accept()
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError, ValueError, TypeError, KeyError, struct.error):
            if _same_user(connection) and not self._closed:
                hello = json.loads(connection.recv(MAX_PACKET))
                _Peer(self, connection, str(hello["reach"]), int(hello["depth"])).serve()


class _Peer:
    """What a writer knows of a reader in another process."""

    def __init__(self, writer: Writer, connection: socket.socket, reach: str, depth: int) -> None:
        self.reach, self.kind = reach, writer.engine.sharing.kind_for(reach)
        self.transport = TRANSPORTS[self.kind]
        self._writer, self._socket, self._depth = writer, connection, depth
        self._held: dict[int, object] = {}
        self._known: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._number = 0

    def serve(self) -> None:
        self._socket.send(_WELCOME, _NO_WAIT)
        self._writer.peers.append(self)
        self._writer.on_change()
        try:
            while packet := self._socket.recv(MAX_PACKET):
                self._held.pop(_NUMBER.unpack(packet)[0], None)
        finally:
            self.stop()

    def has_room(self) -> bool:
        self._number += 1  # a gap in the numbers tells the reader what it missed
        return len(self._held) < self._depth

    def send(self, parcel: Parcel, export: Any) -> None:
        block, array = export.block, parcel.array
        handle = {
            "number": self._number,
            "block": [block.id, block.kind, block.extent],
            "alive": list(self._known),
            "array": [array.shape, array.dtype.str],
            "value": [parcel.details, parcel.sec, parcel.nanosec, parcel.frame_id],
        }
        packet = json.dumps(handle).encode()
        if len(packet) > MAX_PACKET:
            raise InputError(f"the frame's header and layout are past the limit of {MAX_PACKET} bytes")
        rights = (
            []
            if block.id in self._known
            else [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", block.fd))]
        )
        self._held[self._number] = export
        try:
            self._socket.sendmsg([packet], rights, _NO_WAIT)
            self._known[block.id] = block
        except OSError as error:
            self._held.pop(self._number, None)
            if not isinstance(error, BlockingIOError):
                self.stop()

    def stop(self) -> None:
        """Sends no more. What the reader holds stays held until it lets go."""
        with contextlib.suppress(ValueError, OSError):
            self._writer.peers.remove(self)
            self._writer.on_change()
            self._socket.shutdown(socket.SHUT_WR)


class Neighbour:
    """A reader on the writer's own runtime. It gets the array itself, with its work perhaps still queued."""

    transport = "in process"
    failure = ""

    def __init__(self, writer: Writer, receiver: Receiver) -> None:
        self.receiver, self._writer = receiver, writer
        self.ready = self.ended = False

    def start(self) -> None:
        self._writer.neighbours.append(self)
        self._writer.on_change()
        self.ready = True

    def close(self) -> None:
        self.ended = True
        with contextlib.suppress(ValueError):
            self._writer.neighbours.remove(self)
            self._writer.on_change()


class Reader:
    """A subscriber's end of a socket. It stays open while any of its frames is held."""

    def __init__(self, where: str, engine: Engine, receiver: Receiver, depth: int, reach: str) -> None:
        self.transport = TRANSPORTS["host"]
        self.failure = ""  # why this process could not open the writer's memory
        self.ready = self.ended = False
        self._sharing, self._receiver = engine.sharing, receiver
        self._hello = json.dumps({"reach": reach, "depth": depth}).encode()
        self._memories: dict[int, Any] = {}
        self._number = 0
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        weakref.finalize(self, self._socket.close)
        self._socket.setblocking(False)  # a stopped writer's backlog fills up
        self._socket.connect(where)
        self._socket.setblocking(True)
        if not _same_user(self._socket):
            raise PermissionError

    def start(self) -> None:
        threading.Thread(target=self._read, daemon=True).start()

    def close(self) -> None:
        self.ended = True
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RD)

    def _read(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.send(self._hello, _NO_WAIT)
            self.ready = self._socket.recv(MAX_PACKET) == _WELCOME
            while self.ready and not self.ended:
                packet, fds, _, _ = socket.recv_fds(self._socket, MAX_PACKET, 1)
                if not packet:
                    break
                try:
                    self._receiver.receive(self._open(json.loads(packet), fds))
                except Exception as error:  # whatever the packet holds, the link goes on
                    self._receiver.reject(f"a bad handle: {error}")
                for fd in fds:
                    os.close(fd)
        self._memories.clear()
        self.close()

    def _open(self, handle: dict[str, Any], fds: list[int]) -> Parcel:
        number = operator.index(handle["number"])
        if number <= self._number:
            raise InputError(f"frame {number} is stale: {self._number} has been seen")
        release = partial(self._release, _NUMBER.pack(number))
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
        except (DeviceError, OSError) as error:
            self.failure, self.ended = str(error), True
            raise

    def _release(self, receipt: bytes) -> None:
        with contextlib.suppress(OSError):
            self._socket.send(receipt, _NO_WAIT)


def connect(where: str, engine: Engine, receiver: Receiver, depth: int, reach: str) -> Reader | Neighbour:
    """Raises OSError unless the publisher is ours, on this host and of this user. Then `start` it."""
    writer = _writers.get(where)
    if writer is not None and writer.engine is engine:
        return Neighbour(writer, receiver)
    return Reader(where, engine, receiver, depth, reach)


def _same_user(connection: socket.socket) -> bool:
    _, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return user == os.geteuid()
