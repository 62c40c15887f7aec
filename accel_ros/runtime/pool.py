"""Recycles memory, so that a steady stream allocates nothing."""

from __future__ import annotations

import contextlib
import threading
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from accel_ros.errors import DeviceError
from accel_ros.runtime.driver import Buffer, Event, Queue

PATIENCE = 256  # a block that this many requests passed over is of a size that the stream has left behind


class Block:
    """A piece of memory and the last command that touched it. Each later use waits for that command."""

    event: Event = None
    queue: Queue | None = None  # the event's
    pooled = False
    idle_since = 0  # the pool's count of requests when the block came back

    def __init__(self, buffer: Buffer, nbytes: int, host: np.ndarray | None = None) -> None:
        self.buffer = buffer
        self.nbytes = nbytes
        self.host = host  # a contiguous array of the same bytes, where the host can address them


class Lease:
    """Holds a block. When the last reference to the lease goes, `release` gets the block."""

    __slots__ = ("block", "release")

    def __init__(self, block: Block, release: Callable[[Block], None] | None = None) -> None:
        self.block = block
        self.release = release

    def __del__(self) -> None:
        if self.release is not None:
            self.release(self.block)


class Window(Block):
    """Part of a leased block. The two share one last command, and the window keeps the lease.

    A driver starts a buffer only at some multiple of bytes. Any other window has a `shadow`: memory of its
    own, which is filled from the whole before each command, and copied back after it.
    """

    def __init__(self, whole: Lease, start: int, nbytes: int, buffer: Buffer, shadow: Lease | None) -> None:
        host = whole.block.host
        super().__init__(buffer, nbytes, None if host is None else as_bytes(host)[start : start + nbytes])
        self.whole = whole
        self.start = start
        self.shadow = shadow

    @property
    def event(self) -> Event:
        return self.whole.block.event

    @event.setter
    def event(self, event: Event) -> None:
        self.whole.block.event = event

    @property
    def queue(self) -> Queue | None:
        return self.whole.block.queue

    @queue.setter
    def queue(self, queue: Queue | None) -> None:
        self.whole.block.queue = queue


class Pool:
    """Hands out the most recently returned block of a size: it is the likeliest to be in a cache.

    Idle blocks are freed to keep the total under `cap`. Blocks in use may exceed it. Taking and returning
    a block need no lock, since each is one operation on a list.
    """

    def __init__(self, allocate: Callable[[int], Block], cap: int) -> None:
        self.cap = cap
        self.allocations = 0
        self._allocate = allocate
        self._idle: defaultdict[int, list[Block]] = defaultdict(list)  # by size, the latest last
        # Leased ones too. The collector would finalise a block that only a cycle reached, and free its
        # memory, although the lease's own finaliser puts the block back here.
        self._blocks: set[Block] = set()
        self._requests = 0
        self._total_bytes = 0
        self._resizing = threading.Lock()

    @property
    def idle_bytes(self) -> int:
        return sum(block.nbytes for block in self._idle_blocks())

    @property
    def used_bytes(self) -> int:
        return self._total_bytes - self.idle_bytes

    def take(self, nbytes: int) -> Lease:
        size = _rounded(nbytes)
        try:
            block = self._idle[size].pop()
        except IndexError:
            block = self._grow(size)
        self._requests += 1
        if self._requests % 32 == 0:
            self._shrink(self.cap)
        return Lease(block, self._give_back)

    def gave(self, lease: Lease) -> bool:
        return lease.release == self._give_back

    def _give_back(self, block: Block) -> None:
        block.idle_since = self._requests
        self._idle[block.nbytes].append(block)
        if self._total_bytes > self.cap:
            self._shrink(self.cap)

    def _grow(self, size: int) -> Block:
        self._shrink(self.cap - size)
        try:
            block = self._allocate(size)
        except (DeviceError, OSError, MemoryError) as error:
            self._shrink(0)
            if getattr(error, "fatal", False):
                raise
            raise DeviceError(
                f"cannot allocate {size} bytes with {self.used_bytes} in use: {error}"
            ) from None
        block.pooled = True
        with self._resizing:
            self.allocations += 1
            self._blocks.add(block)
            self._total_bytes += size
        return block

    def _shrink(self, limit: int) -> None:
        # The garbage collector may call this while the same thread holds the lock, so it never waits.
        if not self._resizing.acquire(False):
            return
        try:
            for block in sorted(self._idle_blocks(), key=lambda block: block.idle_since):
                if self._total_bytes <= limit and block.idle_since >= self._requests - PATIENCE:
                    break
                with contextlib.suppress(ValueError):  # another thread has just taken it
                    self._idle[block.nbytes].remove(block)
                    self._blocks.remove(block)
                    self._total_bytes -= block.nbytes
        finally:
            self._resizing.release()

    def _idle_blocks(self) -> list[Block]:
        return [block for blocks in list(self._idle.values()) for block in blocks]


def as_bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)


@lru_cache(maxsize=256)
def _rounded(nbytes: int) -> int:
    """Up by at most a sixteenth, so that clouds, whose size varies from scan to scan, share blocks."""
    step = 1 << max(8, nbytes.bit_length() - 5)
    return max(step, -(-nbytes // step) * step)
