"""Settings that make large messages several times faster. Each gives way to one that the user made."""

import contextlib
import ctypes
import fcntl
import os
import shutil
import socket
import time
from functools import cache
from importlib import metadata
from pathlib import Path

import rclpy

from accel_ros.errors import AccelError
from accel_ros.ros.process import participants
from accel_ros.ros.process.profile import RECEIVE_BYTES, SEGMENT_BYTES, VARIABLES, Profile

SHARED_MEMORY = Path("/dev/shm")
SWEEP_SECONDS = 5.0
_SEGMENTS = [f"{library}_{'[0-9a-f]' * 16}" for library in ("fastrtps", "fastdds")]
_SEGMENT_SIZES = range(SEGMENT_BYTES + 1, SEGMENT_BYTES * 9 // 8)  # with Fast DDS's own bookkeeping
_RANGE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
_LOCALHOST_ONLY = "ROS_LOCALHOST_ONLY"  # the older way. It overrides the range, and the static peers.
# By default glibc maps and unmaps each copy of a frame, and the page faults cost more than the copy.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": (-3, 32 << 20), "MALLOC_TRIM_THRESHOLD_": (-1, 128 << 20)}


def settings(for_node: bool = False) -> tuple[dict[str, str], str]:
    """The environment variables that tune a process, and advice if something holds them back."""
    found, advice = _fast_dds(for_node)
    has_tunable = "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", "")
    if not has_tunable and _ALLOCATOR.keys().isdisjoint(os.environ):
        found |= {name: str(value) for name, (_, value) in _ALLOCATOR.items()}
    return found, advice


@cache
def apply() -> str:
    """Tunes this process, which must not have made a node yet. Returns the advice."""
    found, advice = settings(for_node=True)
    for name, value in found.items():
        if name not in _ALLOCATOR:
            os.environ[name] = value
        elif mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(*_ALLOCATOR[name])
    return advice


def keep_sweeping() -> None:
    while True:
        time.sleep(SWEEP_SECONDS)
        with contextlib.suppress(OSError):  # the process is out of descriptors for now
            sweep()


def sweep() -> None:
    """Removes the segments that killed nodes left in shared memory, as `fastdds shm clean` would."""
    for pattern in _SEGMENTS:
        for segment in SHARED_MEMORY.glob(pattern):
            with contextlib.suppress(OSError):
                found = segment.lstat()
                if found.st_uid == os.geteuid() and found.st_size in _SEGMENT_SIZES:
                    _remove_if_abandoned(segment)


def _remove_if_abandoned(segment: Path) -> None:
    lock = segment.with_name(f"{segment.name}_el")  # made before the segment, and held by its owner
    try:
        with lock.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # raises while the owner lives
            segment.unlink()
            lock.unlink()
    except FileNotFoundError:  # a peer that notices the death removes the lock, and leaves the segment
        if not _is_mapped(segment):
            segment.unlink()


def _is_mapped(file: Path) -> bool:
    for maps in Path("/proc").glob("[0-9]*/maps"):
        with contextlib.suppress(OSError):  # the process has ended, or is another user's
            if file.name.encode() in maps.read_bytes():
                return True
    return False


def _fast_dds(for_node: bool) -> tuple[dict[str, str], str]:
    chosen = any(map(os.environ.get, (*VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS")))
    chosen |= any(Path(f"DEFAULT_{name}_PROFILES.xml").exists() for name in ("FASTRTPS", "FASTDDS"))
    if chosen or "fastrtps" not in rclpy.get_rmw_implementation_identifier():
        return {}, ""
    # That range adds a transport of each kind, and with two of UDP every datagram is sent twice.
    localhost_only = os.environ.get(_LOCALHOST_ONLY) == "1"
    localhost = localhost_only or os.environ.get(_RANGE) == "LOCALHOST"
    found = {}
    advice = ""
    if fault := _shared_memory_fault():
        advice = f"{fault}, so messages go over UDP. In a container, use --ipc=host."
        loopback = localhost_only or (localhost and not os.environ.get("ROS_STATIC_PEERS"))
        profile = Profile(shared_memory=False, loopback=loopback)
        if loopback:
            found[_RANGE] = "SYSTEM_DEFAULT"
        if localhost_only:
            found |= {_LOCALHOST_ONLY: "", "ROS_STATIC_PEERS": ""}
    elif for_node and _socket_buffer_limit() >= 4 << 20:
        # An untuned camera overflows its own small segment, and the repairs take three times as long.
        profile = Profile(receive_by_udp=True)
    else:
        profile = Profile(udp=not localhost)
    try:
        return found | dict.fromkeys(_profile_variables(), str(profile.file())), advice
    except (AccelError, OSError) as error:
        return {}, f"Fast DDS is not tuned, since its profile cannot be written: {error}"


def _profile_variables() -> tuple[str, ...]:
    """Jazzy reads only the old name, and from Kilted (rclpy 9) on that name draws a warning."""
    with contextlib.suppress(metadata.PackageNotFoundError):
        if int(metadata.version("rclpy").partition(".")[0]) >= 9:
            return VARIABLES[1:]
    return VARIABLES


def _socket_buffer_limit() -> int:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BYTES)
        return probe.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2  # Linux doubles what it grants


def _shared_memory_fault() -> str:
    sweep()
    free = shutil.disk_usage(SHARED_MEMORY).free if os.access(SHARED_MEMORY, os.W_OK) else 0
    if free < 2 * SEGMENT_BYTES:
        return f"{SHARED_MEMORY} has only {free >> 20} MiB free"
    for _ in range(5):  # a participant that is starting or stopping has its sockets but not its files
        ports = participants.ports()
        if not ports or any(next(SHARED_MEMORY.glob(f"fast*_port{port}"), None) for port in ports):
            return ""
        time.sleep(0.1)
    if participants.any_shares_memory(ports):
        return f"{SHARED_MEMORY} is not shared with the other ROS processes of this host"
    return ""
