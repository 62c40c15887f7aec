"""A subscriber's end of a link to another process."""

import contextlib
import json
import operator
import os
import socket
import weakref
from functools import partial
from typing import Any

import numpy as np

from accel_ros.errors import DeviceError, InputError
from accel_ros.ros.engine import Engine
from accel_ros.ros.transport.protocol import (
    ACKNOWLEDGEMENT,
    FILE_DESCRIPTOR,
    MAX_PACKET,
    NO_WAIT,
    TRANSPORTS,
    WELCOME,
    Packed,
    Receiver,
    Request,
    same_user,
)
from accel_ros.ros.transport.route import Overlap

_ONE_FILE = socket.CMSG_LEN(FILE_DESCRIPTOR.size)
_NO_ROOM_FOR_FILE = int(socket.MSG_CTRUNC)


class Reader:
    """Raises OSError unless the publisher is ours, on this host and of this user.

    Its socket stays open while any of its frames is held.
    """

    def __init__(self, where: str, engine: Engine, receiver: Receiver, request: Request) -> None:
        self.transport = TRANSPORTS["host"]
        self.failure = ""  # why this process could not open the writer's memory
        self.ready = self.ended = False
        self.overlap = Overlap()
        self._sharing = engine.sharing
        self._receiver = receiver
        self._request = request
        self._memories: dict[int, Any] = {}
        self._delivered = self._published = 0  # the latest frame numbers
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        weakref.finalize(self, self._socket.close).atexit = False
        self._socket.setblocking(False)  # a stopped writer's backlog fills up
        self._socket.connect(where)
        if not same_user(self._socket):
            raise PermissionError
        self.fd = self._socket.fileno()

    @property
    def behind(self) -> bool:
        """Whether the writer has a newer frame, which it sends as soon as one is let go."""
        return self._published > self._delivered

    def start(self) -> None:
        self._send(json.dumps(self._request._asdict()).encode())

    def close(self) -> None:
        """Takes no new frames. The next `read` brings those that were on their way."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RD)

    def read(self) -> None:
        """Moves the frames that have come into `overlap`."""
        while not self.ended:
            try:
                packet, rights, flags, _ = self._socket.recvmsg(MAX_PACKET, _ONE_FILE, NO_WAIT)
            except BlockingIOError:
                return
            except ConnectionResetError:
                continue  # the writer died with acknowledgements unread, and its frames are still queued
            if packet == WELCOME:
                self.ready = True
            elif packet:
                fds = [fd for _, _, data in rights for (fd,) in FILE_DESCRIPTOR.iter_unpack(data)]
                self._receive(packet, fds, flags)
            else:
                self.ended = True
                self._memories.clear()
                self._receiver.missed(self._published - self._delivered)
                self._delivered = self._published

    def _receive(self, packet: bytes, fds: list[int], flags: int) -> None:
        try:
            descriptor = json.loads(packet.decode())
            number = operator.index(descriptor["number"])
            if number <= self._delivered:
                raise InputError(f"frame {number} is stale: {self._delivered} has been seen")
            if "skipped" in descriptor:
                self._announce(number, descriptor)
            else:
                self._deliver(number, descriptor, fds)
        except Exception as error:  # whatever the packet holds, the link goes on
            if flags & _NO_ROOM_FOR_FILE:
                self._receiver.unreadable("this process is out of file descriptors")
            else:
                self._receiver.unreadable(f"a bad handle: {error}")
        for fd in fds:
            os.close(fd)

    def _announce(self, number: int, descriptor: dict[str, Any]) -> None:
        if number > self._published:
            self._published = number
            self.overlap.expect(descriptor.get("twin"), tuple(descriptor["value"][1:]))

    def _deliver(self, number: int, descriptor: dict[str, Any], fds: list[int]) -> None:
        self._receiver.missed(number - self._delivered - 1)
        self._delivered = number
        try:
            self._announce(number, descriptor)
            details, *header = descriptor["value"]
            if list(map(type, header)) != [int, int, str]:
                raise InputError(f"{header} is no header")
            shape, dtype = descriptor["array"]
            acknowledge = partial(self._send, ACKNOWLEDGEMENT.pack(number, True))
            array = self._memory(descriptor, fds).array(tuple(shape), np.dtype(dtype), acknowledge)
        except Exception:
            self._send(ACKNOWLEDGEMENT.pack(number, False))  # so the memory's descriptor is sent again
            raise
        self.overlap.frames.append(Packed(array, details, *header))

    def _memory(self, descriptor: dict[str, Any], fds: list[int]) -> Any:
        block, kind, extent = descriptor["block"]
        if fds:
            self.transport = TRANSPORTS[kind]
            try:
                self._memories[block] = self._sharing.open(fds.pop(), kind, extent)
            except DeviceError as error:
                self.failure = str(error)
                self.close()
                raise
        if block not in self._memories:
            raise InputError(f"it names memory that is not open: {block}")
        for gone in self._memories.keys() - {block, *descriptor["alive"]}:
            del self._memories[gone]
        return self._memories[block]

    def _send(self, packet: bytes) -> None:
        with contextlib.suppress(OSError):  # reading will find that the writer has gone
            self._socket.send(packet, NO_WAIT)
