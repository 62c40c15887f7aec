"""A publisher's end of its links."""

from __future__ import annotations

import contextlib
import copy
import json
import select
import socket
import threading
import time
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from accel_ros.errors import AccelError, InputError
from accel_ros.ros.engine import Engine
from accel_ros.ros.transport.intra_process import IntraProcessLink
from accel_ros.ros.transport.protocol import (
    ACKNOWLEDGEMENT,
    DESCRIPTOR,
    FILE_DESCRIPTOR,
    MAX_PACKET,
    NO_WAIT,
    STALL_SECONDS,
    TRANSPORTS,
    WELCOME,
    LinkRequest,
    Packed,
    Receiver,
    same_user,
)
from accel_ros.ros.transport.reader import Reader

Link = Reader | IntraProcessLink
_writers: weakref.WeakValueDictionary[str, Writer] = weakref.WeakValueDictionary()  # this process's


def connect(where: str, engine: Engine, receiver: Receiver, request: LinkRequest) -> Link:
    """Raises OSError unless the publisher is ours, on this host and of this user. Then `start` the link."""
    writer = _writers.get(where)
    if writer is not None and writer.engine is engine:
        return IntraProcessLink(writer.update, receiver, request)
    return Reader(where, engine, receiver, request)


class Writer:
    """It waits only for a reader that asks it to. Any other that holds all that it may misses frames."""

    def __init__(self, where: str, engine: Engine, on_change: Callable[[], None]) -> None:
        self.engine = engine
        self.intra_process: list[IntraProcessLink] = []
        self.other_process: list[_Subscriber] = []
        self._on_change = on_change
        self._where = where
        self._lock = threading.Lock()
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._socket.bind(where)
        self._socket.listen()
        self._closed = False
        _writers[where] = self
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    @property
    def subscribers(self) -> list[IntraProcessLink | _Subscriber]:
        return [*self.intra_process, *self.other_process]

    def update(self, link: IntraProcessLink | _Subscriber) -> None:
        """Lists a link that is ready, and forgets one that is not. A list in use is never changed."""
        with self._lock:
            links = [other for other in (*self.subscribers, link) if other.ready]
            self.intra_process = [each for each in dict.fromkeys(links) if isinstance(each, IntraProcessLink)]
            self.other_process = [each for each in dict.fromkeys(links) if isinstance(each, _Subscriber)]
        self._on_change()

    def hand_over(self, frame: Packed) -> None:
        """To the readers on this runtime, whose work queues behind whatever the array still waits for."""
        if self.intra_process and isinstance(frame.array, np.ndarray):
            frame = frame._replace(array=self.engine.runtime.borrow(frame.array))
        for link in self.intra_process:
            link.send(frame)

    def send(self, frame: Packed) -> None:
        """To the readers in other processes, once the array is complete."""
        exports: dict[str, Any] = {}  # by the kind of memory, so that readers share a copy
        for subscriber in self.other_process:
            subscriber.send(frame, exports)

    def close(self) -> None:
        self._closed = True
        _writers.pop(self._where, None)
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._acceptor.join(timeout=1)
        for link in self.subscribers:
            link.close()

    def _accept(self) -> None:
        with self._socket:
            while not self._closed:
                try:
                    connection, _ = self._socket.accept()
                except OSError:  # the socket is closed, or the process is out of descriptors for now
                    time.sleep(0.01)
                else:
                    threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError, ValueError, TypeError):
            if same_user(connection) and not self._closed:
                window, waits, device_uuid = LinkRequest(**json.loads(connection.recv(MAX_PACKET)))
                with select.epoll() as events:
                    request = LinkRequest(int(window), bool(waits), str(device_uuid))
                    _Subscriber(self, connection, events, request).serve()


class _Subscriber:
    """What a writer knows of a reader in another process."""

    def __init__(
        self, writer: Writer, connection: socket.socket, events: select.epoll, request: LinkRequest
    ) -> None:
        self._kind = writer.engine.sharing.kind_for(request.device_uuid)
        self.transport = TRANSPORTS[self._kind]
        self.ready = False
        self._writer = writer
        self._socket = connection
        self._events = events
        self._request = request
        self._held: dict[int, Any] = {}  # exports, by frame number
        self._opened: dict[int, weakref.ref[Any]] = {}  # the blocks that the reader has, by id
        self._layout: object = None  # the last that was sent
        self._number = 0
        self._newest: Packed | None = None  # a frame for which the reader had no room
        self._lock = threading.Lock()

    def serve(self) -> None:
        """Sleeps until the reader has gone, waking for acknowledgements only while a frame waits for one."""
        self._events.register(self._socket, select.EPOLLRDHUP)
        self.ready = True
        with self._lock:
            self._writer.update(self)
            self._transmit(WELCOME, [])
        while self._events.poll()[0][1] == select.EPOLLIN:
            with self._lock, contextlib.suppress(AccelError):
                self._catch_up()
        self.close()
        with self._lock:  # a `send` under way still uses the socket
            self._newest = None
            self._held.clear()
            self._opened.clear()

    def send(self, frame: Packed, exports: dict[str, Any]) -> None:
        with self._lock:
            if not self.ready:
                return
            self._number += 1  # a gap in the numbers tells the reader what it missed
            if self._request.waits and self._newest is None:
                self._wait_for_room()
            self._newest = None
            has_room = len(self._held) < self._request.window or self.collect() < self._request.window
            if not (has_room and self._deliver(frame, exports)):
                self._newest = frame
                self._describe(frame, None)
                self._events.modify(self._socket, select.EPOLLRDHUP | select.EPOLLIN)

    def collect(self) -> int:
        """Reads the acknowledgements, and returns how many frames the reader still holds."""
        try:
            while packet := self._socket.recv(MAX_PACKET, NO_WAIT):
                if len(packet) == ACKNOWLEDGEMENT.size:
                    number, opened = ACKNOWLEDGEMENT.unpack(packet)
                    export = self._held.pop(number, None)
                    if export is not None and not opened:
                        self._forget(export.block.id)
        except OSError:
            pass
        return len(self._held)

    def close(self) -> None:
        """Sends no more. What the reader holds stays held until it lets go."""
        self.ready = False
        self._writer.update(self)
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def _wait_for_room(self) -> None:
        give_up = time.monotonic() + STALL_SECONDS
        while self.ready and self.collect() >= self._request.window and time.monotonic() < give_up:
            acknowledgement = select.poll()
            acknowledgement.register(self._socket, select.POLLIN)
            acknowledgement.poll(100)

    def _catch_up(self) -> None:
        if self.collect() >= self._request.window:
            return
        self._events.modify(self._socket, select.EPOLLRDHUP)
        frame = self._newest
        self._newest = None
        if frame is not None and self.ready:
            self._deliver(frame, {})

    def _deliver(self, frame: Packed, exports: dict[str, Any]) -> bool:
        if self._kind not in exports:
            exports[self._kind] = self._writer.engine.sharing.export(frame.array, self._request.device_uuid)
        export = exports[self._kind]
        if not self._describe(frame, export.block):
            return False
        self._held[self._number] = export
        self.collect()  # this costs less than a thread that wakes for each acknowledgement
        return True

    def _describe(self, frame: Packed, block: Any) -> bool:
        """Sends a descriptor. With no block, it tells of a frame for which the reader has no room."""
        sec, nanosec, frame_id = frame.header
        packet = DESCRIPTOR.pack(self._number, block.id if block else 0, sec, nanosec, *frame.twin)
        layout = (frame_id, frame.array.shape, frame.array.dtype, frame.details)
        is_new = block is not None and block.id not in self._opened
        if layout == self._layout and not is_new:
            return self._transmit(packet, [])
        fields: dict[str, Any] = {
            "frame_id": frame_id,
            "shape": frame.array.shape,
            "dtype": frame.array.dtype.str,
            "details": frame.details,
            "alive": list(self._opened),
        }
        rights = []
        if is_new:
            fields["memory"] = [block.kind, block.extent]
            rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, FILE_DESCRIPTOR.pack(block.fd))]
        packet += json.dumps(fields).encode()
        if len(packet) > MAX_PACKET:
            raise InputError(f"the frame's header and layout are past the limit of {MAX_PACKET} bytes")
        self._layout = copy.deepcopy(layout)
        if not self._transmit(packet, rights):
            self._layout = None
            return False
        if is_new:
            self._opened[block.id] = weakref.ref(block, partial(self._forget, block.id))
        return True

    def _forget(self, block_id: int, _block: object = None) -> None:
        """The next descriptor tells the reader to close the block, or brings it again."""
        self._opened.pop(block_id, None)
        self._layout = None

    def _transmit(self, packet: bytes, rights: list[Any]) -> bool:
        try:
            self._socket.sendmsg([packet], rights, NO_WAIT)
        except ConnectionError:
            self.close()
            return False
        except OSError:  # the socket is full, or too many descriptors are on their way
            return False
        return True
