"""Runs one kernel's range on several devices at once, each a part of it by offset."""

from __future__ import annotations

import itertools
import logging
import math
import re
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from accel_ros.declarations.source import expand
from accel_ros.errors import InputError
from accel_ros.runtime.array import DeviceArray
from accel_ros.runtime.kernel import Kernel, Size
from accel_ros.runtime.pool import Block
from accel_ros.runtime.runtime import Runtime
from accel_ros.workspace import index

log = logging.getLogger(__name__)


class Split:
    """The same kernel on several runtimes, called like the first, with the first one's arrays.

    The range is cut along its last dimension, in proportion to `shares`. There `get_global_id` is what it
    would be on one device, but `get_global_size`, `get_group_id` and `get_num_groups` describe the part.
    """

    def __init__(self, kernels: Sequence[Kernel], shares: Sequence[float] | None = None) -> None:
        self._kernels = list(kernels)
        self._shares = [1.0] * len(kernels) if shares is None else list(shares)
        if len({(kernel.entry.name, kernel.entry.arguments) for kernel in kernels}) != 1:
            raise InputError("a split needs one or more kernels, all with the same name and arguments")
        if len(self._shares) != len(kernels) or not all(0 < share < math.inf for share in self._shares):
            raise InputError(
                f"a split over {len(kernels)} devices needs as many positive shares, not {shares}"
            )
        self._doubts = _range_queries(kernels[0].name)

    def __call__(
        self,
        *arguments: Any,
        global_size: Size,
        local_size: Size | None = None,
        global_offset: Size | None = None,
        outputs: Sequence[DeviceArray] | None = None,
    ) -> None:
        """Returns when the result is in the arrays. Naming the `outputs` saves bringing the others back."""
        first = self._kernels[0]
        first.checked(arguments)
        size, local, offset = first.geometry(global_size, local_size, global_offset)
        if call := self._doubts.pop(len(size) - 1, None):
            log.warning("%s calls %s, which in a split describes one device's part", first.name, call)
        mirrors = _mirrors(arguments, outputs)
        launches = []
        for kernel, start, end in self._parts(size[-1], local[-1] if local else 1):
            runtime = cast(Runtime, kernel.runtime)
            own = [mirrors[a.block].on(runtime, a) if isinstance(a, DeviceArray) else a for a in arguments]
            *across, along = offset or (0,) * len(size)
            launches.append((kernel, own, (*size[:-1], end - start), (*across, along + start)))
        for kernel, own, part, origin in launches:  # only now, for the first part changes what the rest copy
            kernel(*own, global_size=part, local_size=local, global_offset=origin)
        for kernel, *_ in launches:
            kernel.runtime.finish()
        for mirror in mirrors.values():
            mirror.merge(first.name)

    def _parts(self, length: int, group: int) -> list[tuple[Kernel, int, int]]:
        totals = list(itertools.accumulate(self._shares, initial=0.0))
        cuts = [group * round(length // group * total / totals[-1]) for total in totals]
        parts = zip(self._kernels, cuts, cuts[1:], strict=False)
        return [(kernel, start, end) for kernel, start, end in parts if start < end]


class _Mirror:
    """One block's bytes on every device. CPU devices work in the same memory; the others get copies."""

    def __init__(self, array: DeviceArray, written: bool) -> None:
        self._home = array.view(array.nbytes, np.uint8)
        self._written = written
        self._before: np.ndarray | None = None
        self._copies: dict[Runtime, DeviceArray] = {}

    def on(self, runtime: Runtime, like: DeviceArray) -> DeviceArray:
        home = self._home
        if runtime is home.runtime:
            return like
        if not home.nbytes:
            return runtime.empty(like.shape, like.dtype)
        devices = (runtime.device, home.runtime.device)
        if all(device.type == "cpu" and device.shares_host_memory for device in devices):
            return runtime.borrow(home.runtime.memory.read(home)).view(like.shape, like.dtype)
        if self._before is None:
            self._before = home.download() if self._written else home.runtime.memory.read(home)
        if runtime not in self._copies:
            self._copies[runtime] = runtime.upload(self._before)
        return self._copies[runtime].view(like.shape, like.dtype)

    def merge(self, name: str) -> None:
        """A kernel may write anywhere, so each copy contributes the bytes that it changed."""
        if not self._written:
            return
        merged = None
        for copy in self._copies.values():
            part = copy.runtime.memory.read(copy)
            changed = part != self._before
            if changed.any():
                if merged is None:
                    merged = self._home.download()
                if (changed & (merged != self._before)).any():
                    raise InputError(
                        f"{name} cannot be split over these devices: two parts wrote to the same element"
                    )
                np.copyto(merged, part, where=changed)
        if merged is not None:
            self._home.runtime.memory.write(self._home, merged)


def _range_queries(name: str) -> dict[int, str]:
    """The calls in a declared kernel's file that a split would change, by dimension."""
    try:
        text = expand(index.kernel(name)).text
    except InputError:  # it is not declared
        return {}
    calls = re.finditer(r"get_(?:global_size|global_offset|group_id|num_groups)\s*\(\s*([012])\s*\)", text)
    return {int(call[1]): call[0] for call in calls}


def _mirrors(arguments: Sequence[Any], outputs: Sequence[DeviceArray] | None) -> dict[Block, _Mirror]:
    """Views of one block share a mirror, which is as large as the largest of them."""
    arrays = sorted((a for a in arguments if isinstance(a, DeviceArray)), key=lambda array: array.nbytes)
    written = {getattr(array, "block", None) for array in (arrays if outputs is None else outputs)}
    if not written <= {array.block for array in arrays}:
        raise InputError("each of the `outputs` must be one of the kernel's arguments")
    return {array.block: _Mirror(array, array.block in written) for array in arrays}
