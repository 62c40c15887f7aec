"""Lets a flow's thread sleep on its sockets, so that a handle wakes one thread and not two in turn."""

import contextlib
import os
import select
import weakref
from collections.abc import Callable


class Waiter:
    """One thread waits. Any thread may wake it, or change what it watches."""

    def __init__(self) -> None:
        self._poll = select.epoll()
        self._bell = bell = os.eventfd(0, os.EFD_CLOEXEC)
        weakref.finalize(self, os.close, bell).atexit = False
        self._readers: dict[int, Callable[[], object]] = {}
        self.watch(bell, lambda: os.eventfd_read(bell))

    def watch(self, fd: int, read: Callable[[], object]) -> None:
        self._readers[fd] = read
        self._poll.register(fd, select.EPOLLIN)

    def forget(self, fd: int) -> None:
        with contextlib.suppress(KeyError):
            del self._readers[fd]
            self._poll.unregister(fd)

    def wake(self) -> None:
        os.eventfd_write(self._bell, 1)

    def wait(self, timeout: float | None) -> None:
        """Calls the reader of each descriptor that is ready."""
        for fd, _ in self._poll.poll(timeout, 16):
            if read := self._readers.get(fd):
                read()
