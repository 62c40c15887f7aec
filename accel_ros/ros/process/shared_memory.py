"""Fast DDS's shared memory: whether this process can use it, and the segments that dead nodes leave there."""

import contextlib
import fcntl
import os
import shutil
import time
from pathlib import Path

from accel_ros.ros.process import participants
from accel_ros.ros.process.profile import SEGMENT_BYTES

FOLDER = Path("/dev/shm")
SWEEP_SECONDS = 5.0
_SEGMENTS = [f"{library}_{'[0-9a-f]' * 16}" for library in ("fastrtps", "fastdds")]
_SEGMENT_SIZES = range(SEGMENT_BYTES + 1, SEGMENT_BYTES * 9 // 8)  # with Fast DDS's own bookkeeping


def fault() -> str:
    """Why messages cannot go through it, if that is so."""
    sweep()
    free = shutil.disk_usage(FOLDER).free if os.access(FOLDER, os.W_OK) else 0
    if free < 2 * SEGMENT_BYTES:
        return f"{FOLDER} has only {free >> 20} MiB free"
    for _ in range(5):  # a participant that is starting or stopping has its sockets but not its files
        ports = participants.ports()
        if not ports or any(next(FOLDER.glob(f"fast*_port{port}"), None) for port in ports):
            return ""
        time.sleep(0.1)
    if participants.any_shares_memory(ports):
        return f"{FOLDER} is not shared with the other ROS processes of this host"
    return ""


def keep_sweeping() -> None:
    while True:
        time.sleep(SWEEP_SECONDS)
        with contextlib.suppress(OSError):  # the process is out of descriptors for now
            sweep()


def sweep() -> None:
    """Removes the segments that killed nodes left in shared memory, as `fastdds shm clean` would."""
    for pattern in _SEGMENTS:
        for segment in FOLDER.glob(pattern):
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
