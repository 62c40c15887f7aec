"""Runs backends in other processes, so that a compiler which crashes or hangs costs only its package."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from accel_ros.errors import AccelError, CompileError, exit_cause

Call = Callable[[], Any]  # must be picklable
Running = contextlib.AbstractContextManager[Iterator[Any]]


class CrashError(CompileError):
    """The process has ended, so the calls after this one were not made."""


@contextlib.contextmanager
def started(calls: Sequence[Call], environment: Mapping[str, str], timeout: int) -> Iterator[Iterator[Any]]:
    """Starts the calls in one process. Gives an iterator that returns or raises as each call did."""
    with tempfile.TemporaryFile() as request, tempfile.TemporaryFile() as output:
        pickle.dump((calls, timeout), request)
        request.seek(0)
        process = subprocess.Popen(
            [sys.executable, "-m", __name__, str(request.fileno())],
            env=environment,
            cwd="/",  # `-m` would import from the current folder
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
            pass_fds=[request.fileno()],
            start_new_session=True,
        )

        delivered = 0

        def result_of(_: Call) -> Any:
            nonlocal delivered
            assert process.stdout
            try:
                result = pickle.load(process.stdout)
            except (EOFError, pickle.UnpicklingError):
                ending = _ending(process.wait(), timeout)
                output.seek(0)
                last_words = output.read()[-4000:].decode(errors="replace")
                raise CrashError(f"the compiler {ending}\n{last_words}".strip()) from None
            delivered += 1
            if isinstance(result, AccelError):
                raise result
            return result

        with process:
            try:
                yield map(result_of, calls)  # unlike a generator, it goes on after an error
            finally:
                if delivered == len(calls):  # it has temporary files to remove
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(10)
                with contextlib.suppress(ProcessLookupError):  # the tools that it started go with it
                    os.killpg(process.pid, signal.SIGKILL)


def _ending(status: int, timeout: int) -> str:
    if status == -signal.SIGALRM:
        return f"did not finish within {timeout} s (the firmware's `timeout`)"
    return f"crashed ({exit_cause(status)})"


def _serve(request: int) -> None:
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # drivers print
    threading.Thread(target=_die_with_parent, daemon=True).start()
    calls, timeout = pickle.load(os.fdopen(request, "rb"))
    for call in calls:
        signal.alarm(timeout)  # with no handler, it ends even a process that is stuck in a driver
        try:
            result = call()
        except AccelError as error:
            result = error
        signal.alarm(0)
        pickle.dump(result, results)
        results.flush()


def _die_with_parent() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
