"""A queue as a CUDA stream, and a batch as a CUDA graph."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable, Sequence
from ctypes import byref, c_size_t, c_uint, c_ulonglong, c_void_p
from typing import Any

import numpy as np

from accel_ros.runtime.cuda import library
from accel_ros.runtime.cuda.buffer import Buffer
from accel_ros.runtime.cuda.library import NOT_READY, Context, CudaError, Owned
from accel_ros.runtime.cuda.programs import Function
from accel_ros.runtime.device import Device
from accel_ros.runtime.driver import GroupSizeError, Sizes

KEPT_GRAPHS = 16  # for one batch: the pool hands a steady stream only a few sets of buffers
_NON_BLOCKING = 1
_NO_TIMING = 2
_LAUNCH_REFUSED = (1, 701)  # an invalid value; too many registers for the block
Command = Callable[[Sequence[Buffer]], None]


class Event:
    """Its handle goes back to the stream for another command, since a new one is dear."""

    __slots__ = ("_spare", "handle", "queued", "start", "status")
    queued: int  # nanoseconds on the host's clock; this and `start` are set when profiling
    start: Event

    def __init__(self, handle: Owned, spare: list[Owned]) -> None:
        self.handle = handle
        self.status = NOT_READY  # when it was last asked
        self._spare = spare

    def __del__(self) -> None:
        self._spare.append(self.handle)


class Stream:
    def __init__(self, context: Context, device: Device, profile: bool) -> None:
        self._context = context
        self._device = device
        self._profile = profile
        self._quick = library.quick()
        self._all_events: list[Owned] = []  # or the collector would destroy one that a cycle hands back
        self._spare_events: list[Owned] = []
        self._graph: _Graph | None = None  # while it is set, launches and fills go there
        with context:
            self.handle = library.created("cuStreamCreate", _NON_BLOCKING)
        self._owned = Owned(context, self.handle, "cuStreamDestroy_v2")

    def submit(
        self, name: str, after: Sequence[Event], command: Callable[..., None], arguments: Sequence[Any]
    ) -> Event:
        context = self._context
        context.push(context.handle)
        try:
            for event in after:
                library.call("cuStreamWaitEvent", self.handle, event.handle, 0)
            if not self._profile:
                command(*arguments)
                return self.record()
            start = self.record()
            command(*arguments)
            end = self.record()
            end.start = start
            end.queued = time.perf_counter_ns()
            return end
        except CudaError as error:
            library.unchecked("cuStreamSynchronize", self.handle)  # no block will remember what was queued
            raise CudaError(f"{name} failed on {self._device}", error.status) from None
        finally:
            context.pop(None)

    def record(self) -> Event:
        event = self._event()
        if status := self._quick.cuEventRecord(event.handle, self.handle):
            raise CudaError("cuEventRecord failed", status)
        return event

    def follow_context(self) -> None:
        """Waits for all that any library has queued on this GPU so far, on whichever stream."""
        if library.has("cuCtxRecordEvent"):  # since CUDA 12.5
            event = self._event()
            library.call("cuCtxRecordEvent", self._context.handle, event.handle)
            library.call("cuStreamWaitEvent", self.handle, event.handle, 0)
        else:
            library.call("cuCtxSynchronize")

    def write(self, target: Buffer, source: np.ndarray) -> None:
        self._copy(target.address, source.ctypes.data, source.nbytes)

    def read(self, target: np.ndarray, source: Buffer) -> None:
        self._copy(target.ctypes.data, source.address, target.nbytes)

    def copy(self, target: Buffer, to: int, source: Buffer, start: int, nbytes: int) -> None:
        self._copy(target.address + to, source.address + start, nbytes)

    def fill(self, target: Buffer, nbytes: int) -> None:
        if self._graph is not None:
            self._graph.add(
                "cuGraphAddMemsetNode", _Fill(target.address, 0, 0, 1, nbytes, 1), self._context.handle
            )
        else:
            library.call("cuMemsetD8Async", target.pointer, 0, c_size_t(nbytes), self.handle)

    def publish(self, source: Buffer, nbytes: int) -> None:
        """Locked pages are coherent."""

    def launch(
        self,
        function: Function,
        values: Sequence[Any],
        size: Sizes,
        local: Sizes | None,
        offset: Sizes | None,
    ) -> None:
        for sizes, shared, parameters in function.launches(values, size, local, offset):
            if self._graph is not None:
                node = _Launch(function.handle, (*sizes, shared), ctypes.addressof(parameters))
                self._graph.add("cuGraphAddKernelNode", node)
            elif status := self._quick.cuLaunchKernel(
                function.handle, *sizes, shared, self.handle, parameters, None
            ):
                if status in _LAUNCH_REFUSED:
                    raise GroupSizeError(
                        f"{self._device} refused a work-group of {sizes[3:]} with {shared} bytes of local "
                        f"arguments. The kernel takes up to {function.max_group_size} work-items."
                    )
                raise CudaError("cuLaunchKernel failed", status)

    def replayable(self, command: Command) -> Command:
        """A graph holds its addresses, so there is one for each set of buffers that comes a second time."""
        graphs: dict[tuple[int, ...], Owned | None] = {}

        def replay(buffers: Sequence[Buffer]) -> None:
            key = tuple([buffer.serial for buffer in buffers])
            graph = graphs.get(key)
            if graph is None:
                if key not in graphs:
                    command(buffers)
                    if len(graphs) >= KEPT_GRAPHS:
                        del graphs[next(iter(graphs))]
                    graphs[key] = None
                    return
                graph = graphs[key] = self._recorded(command, buffers)
            if status := self._quick.cuGraphLaunch(graph, self.handle):
                raise CudaError("cuGraphLaunch failed", status)

        return replay

    def _recorded(self, command: Command, buffers: Sequence[Buffer]) -> Owned:
        """Node by node, because capturing a stream fails if another thread waits for the device meanwhile."""
        self._graph = graph = _Graph(self._context)
        try:
            command(buffers)
        finally:
            self._graph = None
        ready = library.created("cuGraphInstantiateWithFlags", graph.handle, c_ulonglong(0))
        return Owned(self._context, ready, "cuGraphExecDestroy")

    def _copy(self, target: int, source: int, nbytes: int) -> None:
        """Host and device share one space of addresses, so the driver knows the direction."""
        library.call("cuMemcpyAsync", c_void_p(target), c_void_p(source), c_size_t(nbytes), self.handle)

    def _event(self) -> Event:
        spare = self._spare_events
        if spare:
            return Event(spare.pop(), spare)
        handle = library.created("cuEventCreate", 0 if self._profile else _NO_TIMING)
        owned = Owned(self._context, handle, "cuEventDestroy_v2")
        self._all_events.append(owned)
        return Event(owned, spare)


class _Launch(ctypes.Structure):  # CUDA_KERNEL_NODE_PARAMS_v1
    _fields_ = (("function", c_void_p), ("sizes", c_uint * 7), ("parameters", c_void_p), ("extra", c_void_p))


class _Fill(ctypes.Structure):  # CUDA_MEMSET_NODE_PARAMS
    _fields_ = (
        ("target", c_void_p),
        ("pitch", c_size_t),
        ("value", c_uint),
        ("element_size", c_uint),
        ("width", c_size_t),
        ("height", c_size_t),
    )


class _Graph:
    """A chain of nodes."""

    def __init__(self, context: Context) -> None:
        self.handle = Owned(context, library.created("cuGraphCreate", 0), "cuGraphDestroy")
        self._last = c_void_p()

    def add(self, function: str, node: ctypes.Structure, *more: Any) -> None:
        after = (byref(self._last), c_size_t(1)) if self._last else (None, c_size_t(0))
        self._last = library.created(function, self.handle, *after, byref(node), *more)
