"""Lets one thread sleep on all of a flow's sockets and subscriptions."""

import os
import select
import weakref
from collections.abc import Callable


class EventFd:
    """A counter that any thread may raise, and a Poller may watch."""

    def __init__(self) -> None:
        self.fd = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
        weakref.finalize(self, os.close, self.fd).atexit = False

    def signal(self) -> None:
        os.eventfd_write(self.fd, 1)

    def take(self) -> int:
        """The signals since the last call."""
        try:
            return os.eventfd_read(self.fd)
        except BlockingIOError:
            return 0


class Poller:
    """Reports each arrival once (edge-triggered), so a full queue can leave its input unread and sleep."""

    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._callbacks: dict[int, Callable[[], None]] = {}

    def watch(self, fd: int, callback: Callable[[], None]) -> None:
        """Watches `fd` until it is closed."""
        self._callbacks[fd] = callback
        self._epoll.register(fd, select.EPOLLIN | select.EPOLLET)

    def wait(self, timeout: float | None) -> None:
        """Calls back for each descriptor that has news."""
        for fd, _ in self._epoll.poll(timeout, 16):
            self._callbacks[fd]()

    def close(self) -> None:
        self._epoll.close()
        self._callbacks.clear()
