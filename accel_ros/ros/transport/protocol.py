"""What the two ends of a link agree on."""

from __future__ import annotations

import hashlib
import os
import socket
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from std_msgs.msg import Header

from accel_ros.ros.conversion import Array
from accel_ros.ros.transport.poller import Waiter

FORMAT = 1  # part of the address, so that releases which disagree never meet
MAX_PACKET = 1 << 14
TRANSPORTS = {"host": "shared memory", "device": "shared device memory"}
WELCOME = b"welcome"
RECEIPT = struct.Struct("<Q")  # the number of a frame that the reader has let go
DESCRIPTOR = struct.Struct("i")
NO_WAIT = int(socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL | socket.MSG_CMSG_CLOEXEC)


class Parcel(NamedTuple):
    """A value as `Conversion.pack` splits it, with its header."""

    array: Array
    details: Any
    sec: int
    nanosec: int
    frame_id: str

    def header(self) -> Header:
        header = Header(frame_id=self.frame_id)
        header.stamp.sec, header.stamp.nanosec = self.sec, self.nanosec
        return header


class Receiver(Protocol):
    waiter: Waiter

    def receive(self, parcel: Parcel) -> None: ...
    def missed(self, frames: int) -> None: ...
    def reject(self, why: str) -> None: ...


def address(domain: int, topic: str, type_name: str, gid: Sequence[int]) -> str:
    identity = repr((domain, topic, type_name, bytes(gid)))
    return f"\0accel_ros/{FORMAT}/{hashlib.sha256(identity.encode()).hexdigest()[:32]}"


def same_user(connection: socket.socket) -> bool:
    _, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return user == os.geteuid()
