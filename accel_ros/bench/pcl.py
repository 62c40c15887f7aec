"""Loads PCL as a peer, through a small driver that is compiled once against the system's libraries."""

import ctypes
import hashlib
import shutil
import subprocess
from pathlib import Path

from accel_ros.errors import AccelError
from accel_ros.files import cache_folder, replacing

_FLAGS = ("-O2", "-DNDEBUG", "-std=c++17", "-shared", "-fPIC", "-I/usr/include/eigen3")
_LIBRARIES = ("registration", "filters", "search", "kdtree", "common")


def driver(name: str) -> ctypes.CDLL:
    """`name` is a C++ file beside this one."""
    headers = sorted(Path("/usr/include").glob("pcl-*"))
    if not headers or not shutil.which("c++"):
        raise AccelError("it needs `apt install libpcl-dev g++`")
    source = Path(__file__).with_name(name)
    digest = hashlib.sha256(source.read_bytes()).hexdigest()
    library = cache_folder() / f"{headers[-1].name}-{digest[:16]}.so"
    if not library.exists():
        with replacing(library) as partial:
            command = ["c++", *_FLAGS, f"-I{headers[-1]}", str(source), "-o", str(partial)]
            command += [f"-lpcl_{part}" for part in _LIBRARIES]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                raise AccelError(f"its driver does not compile: {done.stderr[-500:]}")
    return ctypes.CDLL(str(library))
