"""The errors that we raise. Each message says where, what, and what to do."""

import signal
from collections.abc import Iterable, Iterator
from difflib import get_close_matches


class AccelError(Exception):
    """An expected failure. The command line prints it without a traceback and exits with 1."""


class InputError(AccelError, ValueError):
    """A file, message or argument is wrong. The command line exits with 2."""


class SignatureError(InputError):
    """A call's arguments do not fit the kernel's signature."""


class CompileError(AccelError):
    """A compiler refused a kernel. The message holds its log."""


class StrictError(AccelError):
    """`strict` forbids what it would take to go on. A node exits on this, rather than reject a frame."""


class DeviceError(AccelError):
    """A device is missing, or failed while it worked."""

    fatal = False  # whether this process can never use the device again


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error, and those that it was raised in place of. Adding a file and line makes a new error."""
    while error is not None:
        yield error
        error = error.__context__


def suggest(wrong: object, choices: Iterable[object]) -> str:
    """The end of a message about an unknown word: the nearest choice, or all of them."""
    names = sorted(map(str, choices))
    if near := get_close_matches(str(wrong), names, n=1):
        return f' (did you mean "{near[0]}"?)'
    return f" (choose from {', '.join(names)})" if names else ""


def exit_cause(status: int) -> str:
    """Why a child process ended, from its return code: "Segmentation fault", or "exit status 1"."""
    if status < 0:
        return signal.strsignal(-status) or f"signal {-status}"
    return f"exit status {status}"
