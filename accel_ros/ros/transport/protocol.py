"""What the two ends of a link agree on."""

import hashlib
import os
import socket
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from builtin_interfaces.msg import Time
from std_msgs.msg import Header

from accel_ros.ros.conversion import Array, bare

FORMAT = 2  # part of the address, so that releases which disagree never meet
MAX_PACKET = 1 << 14
STALL_SECONDS = 10.0  # the longest that a writer waits for a reader that asked it to
TRANSPORTS = {"host": "shared memory", "device": "shared device memory"}
WELCOME = b"welcome"
# A descriptor starts with the frame's number, its block's id (0 if the reader had no room for it), its stamp
# and its twin. The layout follows as JSON, but only when it has changed.
DESCRIPTOR = struct.Struct("<QQiIqQ")
ACKNOWLEDGEMENT = struct.Struct("<Q?")  # the number of a frame that is let go, and whether it was opened
FILE_DESCRIPTOR = struct.Struct("i")
NO_WAIT = int(socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL | socket.MSG_CMSG_CLOEXEC)


class Packed(NamedTuple):
    """A value as `Conversion.pack` splits it, with its header."""

    array: Array
    details: Any
    header: tuple[int, int, str]  # sec, nanosec and frame_id
    twin: tuple[int, int] = (0, 0)  # if DDS carries it too: a time just before that, and its sequence number


def header_of(sec: int, nanosec: int, frame_id: str) -> Header:
    return bare(Header, _stamp=bare(Time, _sec=sec, _nanosec=nanosec), _frame_id=frame_id)


class LinkRequest(NamedTuple):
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
