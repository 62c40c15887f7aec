"""Recycles memory, so that a steady stream allocates nothing."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from accel_ros.errors import DeviceError
from accel_ros.runtime.driver import cl

PATIENCE = 256  # a block that this many requests passed over is of a size that the stream has left behind


@dataclass(eq=False)
class Block:
    """A piece of memory and the last command that touched it. Each later use waits for that command."""

    buffer: cl.Buffer
    nbytes: int
    host: np.ndarray | None = None  # the same bytes, where the host can address them
    event: cl.Event | None = None
    queue: cl.CommandQueue | None = None  # the event's
    pooled: bool = False


class Lease:
    """Holds a block. When the last reference to the lease goes, `release` gets the block."""

    __slots__ = ("block", "release")

    def __init__(self, block: Block, release: Callable[[Block], None] | None = None) -> None:
        self.block = block
        self.release = release

    def __del__(self) -> None:
        if self.release is not None:
            self.release(self.block)


class Pool:
    """Hands out the most recently returned block of a size: it is the likeliest to be in a cache.

    Idle blocks are freed to keep the total under `cap`. Blocks in use may exceed it.
    """

    def __init__(self, allocate: Callable[[int], Block], cap: int) -> None:
        self.cap = cap
        self.allocations = 0
        self.used_bytes = self.idle_bytes = 0
        self._allocate = allocate
        self._idle: list[tuple[int, Block]] = []  # with the request count at its return, oldest first
        self._returned: list[Block] = []
        self._requests = 0
        self._lock = threading.Lock()

    def take(self, nbytes: int) -> Lease:
        size = _rounded(nbytes)
        with self._lock:
            self._requests += 1
            if self._returned:
                self._shelve()
            block = self._reuse(size) or self._grow(size)
            self.used_bytes += size
        return Lease(block, self._give_back)

    def _give_back(self, block: Block) -> None:
        # The garbage collector may call this while the same thread holds the lock, so it never waits.
        self._returned.append(block)
        if self._lock.acquire(False):
            try:
                self._shelve()
            finally:
                self._lock.release()

    def _shelve(self) -> None:
        while self._returned:
            block = self._returned.pop(0)
            self.used_bytes -= block.nbytes
            self.idle_bytes += block.nbytes
            self._idle.append((self._requests, block))
        self._shrink(self.cap)

    def _reuse(self, size: int) -> Block | None:
        for position in reversed(range(len(self._idle))):
            if self._idle[position][1].nbytes == size:
                self.idle_bytes -= size
                return self._idle.pop(position)[1]
        return None

    def _grow(self, size: int) -> Block:
        self._shrink(self.cap - size)
        try:
            block = self._allocate(size)
        except (cl.Error, OSError, MemoryError) as error:
            self._shrink(0)
            raise DeviceError(
                f"cannot allocate {size} bytes with {self.used_bytes} in use: {error}"
            ) from None
        self.allocations += 1
        block.pooled = True
        return block

    def _shrink(self, limit: int) -> None:
        while self._idle and (
            self.used_bytes + self.idle_bytes > limit or self._idle[0][0] < self._requests - PATIENCE
        ):
            self.idle_bytes -= self._idle.pop(0)[1].nbytes


@lru_cache(maxsize=256)
def _rounded(nbytes: int) -> int:
    """Up by at most a sixteenth, so that clouds, whose size varies from scan to scan, share blocks."""
    step = 1 << max(8, nbytes.bit_length() - 5)
    return max(step, -(-nbytes // step) * step)
