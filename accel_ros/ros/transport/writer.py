"""A publisher's end of its links."""

from __future__ import annotations

import contextlib
import json
import select
import socket
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from accel_ros.errors import InputError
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

writers: weakref.WeakValueDictionary[str, Writer] = weakref.WeakValueDictionary()  # this process's


class Writer:
    """It never waits for a reader: one that holds all that it may misses frames."""

    def __init__(self, where: str, engine: Engine, on_change: Callable[[], None]) -> None:
        self.engine, self.on_change = engine, on_change
        self.neighbours: list[Neighbour] = []
        self.peers: list[_Peer] = []
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._socket.bind(where)
        self._socket.listen()
        self._closed = False
        writers[where] = self
        self._where = where
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def transports(self) -> list[str]:
        return [peer.transport for peer in self.peers] + [Neighbour.transport] * len(self.neighbours)

    def hand_over(self, parcel: Parcel) -> None:
        """To the readers on this runtime, whose work queues behind whatever the array still waits for."""
        if self.neighbours and isinstance(parcel.array, np.ndarray):
            parcel = parcel._replace(array=self.engine.runtime.borrow(parcel.array))
        for neighbour in list(self.neighbours):
            neighbour.receiver.receive(parcel)

    def send(self, parcel: Parcel) -> None:
        """To the readers in other processes, once the array is complete."""
        exports = {}
        for peer in list(self.peers):
            if peer.has_room():
                if peer.kind not in exports:
                    exports[peer.kind] = self.engine.sharing.export(parcel.array, peer.reach)
                peer.send(parcel, exports[peer.kind])
                peer.collect()

    def close(self) -> None:
        self._closed = True
        writers.pop(self._where, None)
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
        with connection, contextlib.suppress(OSError, ValueError, TypeError, KeyError):
            if same_user(connection) and not self._closed:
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
        self._socket.send(WELCOME, NO_WAIT)
        self._writer.peers.append(self)
        self._writer.on_change()
        hang_up = select.poll()
        hang_up.register(self._socket, select.POLLRDHUP)
        hang_up.poll()
        self.stop()

    def has_room(self) -> bool:
        self._number += 1  # a gap in the numbers tells the reader what it missed
        return len(self._held) < self._depth or self.collect() < self._depth

    def collect(self) -> int:
        """Reads the receipts, which costs less than a thread that wakes for each. Returns the frames held."""
        try:
            while packet := self._socket.recv(MAX_PACKET, NO_WAIT):
                if len(packet) == RECEIPT.size:
                    self._held.pop(RECEIPT.unpack(packet)[0], None)
        except OSError:
            pass
        return len(self._held)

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
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, DESCRIPTOR.pack(block.fd))]
        self._held[self._number] = export
        try:
            self._socket.sendmsg([packet], [] if block.id in self._known else rights, NO_WAIT)
            self._known.setdefault(block.id, block)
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
