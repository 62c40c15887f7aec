"""Compiles in a child process.

A driver's compiler holds the GIL for seconds, keeps a hundred megabytes when it is done, and ends the
process on some errors. In a child it does none of that to a node. A child takes half a second to start, so
it stays for a moment after each answer, in case more is wanted.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
from multiprocessing.connection import Connection, Pipe

from accel_ros.errors import AccelError, CompileError, exit_cause
from accel_ros.runtime.devices import DRIVERS, Device
from accel_ros.runtime.driver import Binary, Request

TIMEOUT_SECONDS = 300
IDLE_SECONDS = 3
_children: set[_Child] = set()
_idle: list[_Child] = []
_ending = threading.Event()
os.register_at_fork(after_in_child=_idle.clear)


def compile(device: Device, request: Request) -> Binary:
    """Any number of threads may call this at once. A compiler's crash or hang is a CompileError too."""
    if fault := device.missing_tools():
        raise CompileError(f"{request.name}: {fault}")
    while True:
        try:
            child = _idle.pop()
        except IndexError:
            return _Child(request.name).compile(device, request)
        try:
            return child.compile(device, request)
        except _LeftError:
            continue


@atexit.register
def stop() -> None:
    """Ends every compile, now and from now on, with a CompileError."""
    _ending.set()
    for child in list(_children):
        child.stop()


class _LeftError(CompileError):
    """The child ended before it had taken the request."""


class _Child:
    def __init__(self, name: str) -> None:
        # With our own search path, the child finds the same modules, and none in the working directory.
        code = f"import sys; sys.path[:] = {list(map(str, sys.path))!r}; import {__name__} as m; m.serve()"
        try:
            self._output = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the child)
            self._connection, theirs = Pipe()
            with theirs:
                self._process = subprocess.Popen(
                    [sys.executable, "-c", code],
                    stdin=theirs.fileno(),
                    stdout=self._output,
                    stderr=self._output,
                    start_new_session=True,  # Ctrl-C is the parent's to handle
                )
        except OSError as error:
            raise CompileError(f"{name}: cannot start the compiler: {error}") from None
        _children.add(self)
        if _ending.is_set():
            self.stop()
            raise CompileError(f"{name}: the program is ending")
        threading.Thread(target=self._reap, daemon=True).start()

    def compile(self, device: Device, request: Request) -> Binary:
        failure: type[CompileError] = _LeftError
        try:
            self._connection.send((device.api, device.fingerprint, request, TIMEOUT_SECONDS))
            self._connection.recv()
            failure = CompileError
            answer: Binary | AccelError = self._connection.recv()
        except (EOFError, OSError):
            raise failure(f"{request.name}: the compiler for {device} {self._fate()}") from None
        except BaseException:
            self._process.kill()
            raise
        _idle.append(self)
        if isinstance(answer, AccelError):
            raise answer
        return answer

    def _fate(self) -> str:
        status = self._process.wait()
        if status == -signal.SIGALRM:
            return f"did not finish within {TIMEOUT_SECONDS:g} s"
        self._output.seek(0)
        last_words = self._output.read()[-2000:].decode(errors="replace").strip()
        return f"crashed ({exit_cause(status)})\n{last_words}".strip()

    def _reap(self) -> None:
        self._process.wait()
        _children.discard(self)
        with contextlib.suppress(ValueError):
            _idle.remove(self)

    def stop(self) -> None:
        if self in _idle:  # it ends by itself when it reads that, and removes the driver's files
            self._connection.close()
        else:
            self._process.kill()
        self._process.wait()


def serve() -> None:
    """The child's whole life. It says when it has taken a request, and then answers."""
    parent = Connection(os.dup(0))
    idle_timeout = None
    while parent.poll(idle_timeout):
        try:
            api, fingerprint, request, timeout = parent.recv()
        except EOFError:
            return
        parent.send(None)
        signal.setitimer(signal.ITIMER_REAL, timeout)  # it ends the process, even if the parent is gone
        parent.send(_answer(api, fingerprint, request))
        signal.setitimer(signal.ITIMER_REAL, 0)
        idle_timeout = IDLE_SECONDS


def _answer(api: str, fingerprint: str, request: Request) -> Binary | AccelError:
    driver = DRIVERS[api]
    for device in driver.devices():
        if device.fingerprint == fingerprint:
            try:
                return driver.compile(device, request)
            except AccelError as error:
                return CompileError(str(error))
    return CompileError(f"{request.name}: the compiler's process does not find the device")
