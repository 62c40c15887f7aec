"""Asks the DDS participants of this host whether they use Fast DDS's shared memory.

They may be in other containers, where only the network reaches them. A participant answers the announcement
of a new one with its own, which names its vendor and its transports (RTPS 2.3, 8.5.3 and 9.6.2).
"""

import contextlib
import os
import re
import socket
import struct
import time
from pathlib import Path

ANSWER_SECONDS = 1.0
_LOOPBACK = "127.0.0.1"
_FAST_DDS = b"\x01\x0f"
# A default unicast locator, whose kind is 16 plus, from Fast DDS 3 on, the major version.
_SHARED_MEMORY_LOCATOR = re.compile(rb"\x31\x00\x18\x00[\x10-\x1f]\x00\x00\x00")


def ports() -> set[int]:
    """The UDP ports in use that the RTPS standard gives to the participants of this domain."""
    with contextlib.suppress(OSError, ValueError):
        first = 7400 + 250 * int(os.environ.get("ROS_DOMAIN_ID") or 0)
        sockets = Path("/proc/net/udp").read_text().splitlines()[1:]
        in_use = {int(line.split()[1].partition(":")[2], 16) for line in sockets}
        return in_use & set(range(first + 10, first + 250))
    return set()


def any_shares_memory(in_use: set[int]) -> bool:
    discovery_ports = [port for port in in_use if port % 2 == 0]
    answered: set[bytes] = set()  # their GUID prefixes
    give_up = time.monotonic() + ANSWER_SECONDS
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe, contextlib.suppress(OSError):
        probe.bind((_LOOPBACK, 0))
        announcement = _announcement(probe.getsockname()[1])
        for port in discovery_ports:
            probe.sendto(announcement, (_LOOPBACK, port))
        while len(answered) < len(discovery_ports):
            probe.settimeout(max(0.001, give_up - time.monotonic()))
            answer = probe.recv(1 << 16)
            if answer[6:8] == _FAST_DDS and _SHARED_MEMORY_LOCATOR.search(answer):
                return True
            answered.add(answer[8:20])
    return False


def _announcement(port: int) -> bytes:
    """That of a participant with no topics, which is forgotten after a second."""
    prefix = bytes(2) + os.urandom(10)
    locator = struct.pack("<iI12x4s", 1, port, socket.inet_aton(_LOOPBACK))
    parameters = {
        0x15: b"\x02\x03\0\0",  # the protocol's version
        0x16: bytes(4),  # no vendor
        0x50: prefix + b"\0\0\x01\xc1",  # the GUID
        0x31: locator,  # for data
        0x32: locator,  # for discovery
        0x02: struct.pack("<iI", 1, 0),  # the lease
        0x58: struct.pack("<I", 3),  # it announces and detects participants, and nothing else
        0x01: b"",  # the end
    }
    data = struct.pack("<HH4s4siI4s", 0, 16, b"\0\x01\0\xc7", b"\0\x01\0\xc2", 0, 1, b"\0\x03\0\0")
    data += b"".join(struct.pack("<HH", key, len(value)) + value for key, value in parameters.items())
    return b"RTPS\x02\x03\0\0" + prefix + struct.pack("<BBH", 0x15, 0x05, len(data)) + data
