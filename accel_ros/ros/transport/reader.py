"""A subscriber's end of a link to another process."""

import contextlib
import json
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
    DESCRIPTOR,
    FILE_DESCRIPTOR,
    MAX_PACKET,
    NO_WAIT,
    TRANSPORTS,
    WELCOME,
    LinkRequest,
    Packed,
    Receiver,
    same_user,
)
from accel_ros.ros.transport.route import Overlap

_ONE_FILE = socket.CMSG_LEN(FILE_DESCRIPTOR.size)
_NO_ROOM_FOR_FILE = int(socket.MSG_CTRUNC)


class Reader:
    """Raises OSError unless the publisher is ours, on this host and of this user.

    Its socket stays open while any of its frames is held.
    """

    def __init__(self, where: str, engine: Engine, receiver: Receiver, request: LinkRequest) -> None:
        self.transport = TRANSPORTS["host"]
        self.failure = ""  # why this process could not open the writer's memory
        self.ready = self.ended = False
        self.behind = False  # whether the writer has a newer frame, which it sends as soon as one is let go
        self.overlap = Overlap()
        self._sharing = engine.sharing
        self._receiver = receiver
        self._request = request
        self._memories: dict[int, Any] = {}
        self._layout: dict[str, Any] = {}
        self._delivered = self._published = 0  # the latest frame numbers
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        weakref.finalize(self, self._socket.close).atexit = False
        self._socket.setblocking(False)  # a stopped writer's backlog fills up
        self._socket.connect(where)
        if not same_user(self._socket):
            raise PermissionError
        self.fd = self._socket.fileno()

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
                self._receive(packet, rights, flags)
            else:
                self.ended = True
                self.behind = False
                self._memories.clear()
                self._receiver.missed(self._published - self._delivered)

    def _receive(self, packet: bytes, rights: list[Any], flags: int) -> None:
        fds = list(FILE_DESCRIPTOR.unpack(rights[0][2])) if rights and rights[0][2] else []
        number = 0
        try:
            number, block, sec, nanosec, *twin = DESCRIPTOR.unpack_from(packet)
            if number <= self._delivered:
                raise InputError(f"frame {number} is stale: {self._delivered} has been seen")
            is_news = number > self._published
            self._published = number
            self.behind = not block
            if block:
                if number > self._delivered + 1:
                    self._receiver.missed(number - self._delivered - 1)
                self._delivered = number
            if len(packet) > DESCRIPTOR.size:
                self._change_layout(packet[DESCRIPTOR.size :], block, fds)
            layout = self._layout
            header = (sec, nanosec, layout["frame_id"])
            if is_news:
                self.overlap.expect(twin[0], twin[1], header)
            if block:
                if block not in self._memories:
                    raise InputError(f"it names memory that is not open: {block}")
                acknowledge = partial(self._send, ACKNOWLEDGEMENT.pack(number, True))
                array = self._memories[block].array(layout["shape"], layout["dtype"], acknowledge)
                self.overlap.frames.append(Packed(array, layout["details"], header))
        except Exception as error:  # whatever the packet holds, the link goes on
            self._send(ACKNOWLEDGEMENT.pack(number, False))
            if isinstance(error, DeviceError) and error.fatal:
                raise
            if flags & _NO_ROOM_FOR_FILE:
                self._receiver.unreadable("this process is out of file descriptors")
            else:
                self._receiver.unreadable(f"a bad handle: {error}")
        for fd in fds:
            os.close(fd)

    def _change_layout(self, text: bytes, block: int, fds: list[int]) -> None:
        """Reads what stays the same for frame after frame, and opens a block that is new."""
        self._layout = {}
        layout = json.loads(text)
        if not isinstance(layout["frame_id"], str):
            raise InputError(f"{layout['frame_id']} is no frame_id")
        self._layout = layout | {"dtype": np.dtype(layout["dtype"])}
        for gone in self._memories.keys() - set(layout["alive"]):
            del self._memories[gone]
        if fds:
            kind, extent = layout["memory"]
            self.transport = TRANSPORTS[kind]
            try:
                self._memories[block] = self._sharing.open(fds.pop(), kind, extent)
            except DeviceError as error:
                self.failure = str(error)
                self.close()
                raise

    def _send(self, packet: bytes) -> None:
        try:
            self._socket.send(packet, NO_WAIT)
        except OSError:
            return  # reading will find that the writer has gone
