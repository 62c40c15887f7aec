"""A link between two nodes on one runtime. It passes the array itself, with its work perhaps still queued."""

import threading
from collections import deque
from collections.abc import Callable

from accel_ros.ros.transport.poller import EventFd
from accel_ros.ros.transport.protocol import STALL_SECONDS, LinkRequest, Packed, Receiver
from accel_ros.ros.transport.route import MAX_TWINS, Overlap


class IntraProcessLink:
    """The publisher's thread calls `send`. To the subscriber's thread this is the same as a Reader."""

    transport = "in process"
    failure = ""
    behind = False

    def __init__(
        self, on_change: Callable[["IntraProcessLink"], None], receiver: Receiver, request: LinkRequest
    ) -> None:
        self.ready = self.ended = False
        self.overlap = Overlap()
        self._on_change = on_change
        self._receiver = receiver
        self._waits = request.waits
        self._stalled = False
        self._frames: deque[Packed] = deque(maxlen=request.window)
        self._published: deque[tuple[int, int, tuple[int, int, str]]] = deque(maxlen=MAX_TWINS)
        self._sent = 0
        self._room = threading.Condition(threading.Lock())
        self._arrival = EventFd()
        self.fd = self._arrival.fd

    def start(self) -> None:
        self.ready = True
        self._on_change(self)

    def close(self) -> None:
        with self._room:
            self.ready = False
            self._room.notify_all()
        self._on_change(self)
        self._arrival.signal()

    def send(self, frame: Packed) -> None:
        with self._room:
            if self._waits and not self._stalled:
                self._stalled = not self._room.wait_for(self._has_room, STALL_SECONDS)
            if not self.ready:
                return
            self._frames.append(frame)  # the oldest falls out of a full queue
            self._published.append((*frame.twin, frame.header))
            self._sent += 1
        self._arrival.signal()

    def read(self) -> None:
        with self._room:
            self.overlap.frames += self._frames
            for twin in self._published:
                self.overlap.expect(*twin)
            missed = self._sent - len(self._frames)
            self._frames.clear()
            self._published.clear()
            self._sent = 0
            self._stalled = False
            self.ended = not self.ready
            self._room.notify_all()
        self._receiver.missed(missed)

    def _has_room(self) -> bool:
        return len(self._frames) != self._frames.maxlen or not self.ready
