"""An address in a GPU's memory."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from ctypes import c_void_p

_serials = itertools.count()


class Buffer(bytes):
    """As bytes it is the address, which is how a kernel takes it. `owner` lives as long as it does."""

    address: int
    pointer: c_void_p
    serial: int  # unlike an address, it is never used again
    owner: object
    free: Callable[[], None] | None

    def __new__(
        cls, address: int | None, owner: object = None, free: Callable[[], None] | None = None
    ) -> Buffer:
        self = super().__new__(cls, (address or 0).to_bytes(8, "little"))
        self.address = address or 0
        self.pointer = c_void_p(address)
        self.serial = next(_serials)
        self.owner = owner
        self.free = free
        return self

    def __del__(self) -> None:
        if self.free is not None:
            self.free()
