"""Settings that make large messages several times faster. Each gives way to one that the user made."""

import contextlib
import ctypes
import os
import socket
from functools import cache
from importlib import metadata
from pathlib import Path

import rclpy

from accel_ros.errors import AccelError
from accel_ros.ros.process import shared_memory
from accel_ros.ros.process.profile import RECEIVE_BYTES, VARIABLES, DdsProfile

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
    if fault := shared_memory.fault():
        advice = f"{fault}, so messages go over UDP. In a container, use --ipc=host."
        loopback = localhost_only or (localhost and not os.environ.get("ROS_STATIC_PEERS"))
        profile = DdsProfile(shared_memory=False, loopback=loopback)
        if loopback:
            found[_RANGE] = "SYSTEM_DEFAULT"
        if localhost_only:
            found |= {_LOCALHOST_ONLY: "", "ROS_STATIC_PEERS": ""}
    elif for_node and _socket_buffer_limit() >= 4 << 20:
        # An untuned camera overflows its own small segment, and the repairs take three times as long.
        profile = DdsProfile(receive_by_udp=True)
    else:
        profile = DdsProfile(udp=not localhost)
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
