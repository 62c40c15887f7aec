"""What the two ends of a link agree on."""

import hashlib
import os
import socket
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from std_msgs.msg import Header

from accel_ros.ros.conversion import Array

FORMAT = 2  # part of the address, so that releases which disagree never meet
MAX_PACKET = 1 << 14
STALL_SECONDS = 10.0  # the longest that a writer waits for a reader that asked it to
TRANSPORTS = {"host": "shared memory", "device": "shared device memory"}
WELCOME = b"welcome"
ACKNOWLEDGEMENT = struct.Struct("<Q?")  # the number of a frame that is let go, and whether it was opened
FILE_DESCRIPTOR = struct.Struct("i")
NO_WAIT = int(socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL | socket.MSG_CMSG_CLOEXEC)


class Packed(NamedTuple):
    """A value as `Conversion.pack` splits it, with its header."""

    array: Array
    details: Any
    sec: int
    nanosec: int
    frame_id: str
    twin: tuple[int, int] | None = None  # if DDS carries it too: a time just before, and its sequence number

    def header(self) -> Header:
        header = Header(frame_id=self.frame_id)
        header.stamp.sec = self.sec
        header.stamp.nanosec = self.nanosec
        return header


class Request(NamedTuple):
    """What a reader asks of a writer."""

    window: int  # how many frames it may hold
    waits: bool  # whether the writer should wait for room, and not skip frames
    device_uuid: str  # of the device whose memory it can open, if any


class Receiver(Protocol):
    """Is told of the frames that a link could not bring."""

    def missed(self, frames: int) -> None: ...
    def unreadable(self, why: str) -> None: ...


def address(domain: int, topic: str, type_name: str, gid: Sequence[int]) -> str:
    identity = repr((domain, topic, type_name, bytes(gid)))
    return f"\0accel_ros/{FORMAT}/{hashlib.sha256(identity.encode()).hexdigest()[:32]}"


def same_user(connection: socket.socket) -> bool:
    _, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return user == os.geteuid()
