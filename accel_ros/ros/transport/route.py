"""Chooses how an input's frames travel, and keeps them single and in order while that changes."""

from collections import deque
from collections.abc import Sequence
from enum import Flag
from typing import NamedTuple

from accel_ros.ros.transport.protocol import Packed

OVERLAP_SECONDS = 0.4  # both routes run this long at a switch, so that no frame falls between them
MAX_TWINS = 1024  # more than a queue and DDS can hold together


class Route(Flag):
    NONE = 0
    HANDLES = 1
    MESSAGES = 2


def preferred(offer_handles: Sequence[bool]) -> Route:
    """Handles from all publishers or from none: DDS brings everyone's messages, and does not say whose."""
    if offer_handles and all(offer_handles):
        return Route.HANDLES
    return Route.MESSAGES


def to_keep_open(wanted: Route, already_open: Route, connected_seconds: float) -> Route:
    """The old route stays until the wanted one has been connected for a while."""
    if connected_seconds > OVERLAP_SECONDS:
        return wanted
    return wanted | already_open


class Twin(NamedTuple):
    """Identifies a message on DDS. Stamps alone would not, for some drivers leave them all zero."""

    sent: int  # nanoseconds on the publisher's system clock
    number: int | None  # the publisher's sequence number, where the middleware gives it
    header: tuple[int, int, str]


class Overlap:
    """One link's frames, while DDS may bring them too.

    A writer serves its links first, so a link that is running leads, and cancels its frames' twins. But a
    new link holds its frames back until DDS has brought the twin of one, and so every older frame.
    """

    def __init__(self) -> None:
        self.leads = True
        self.frames: list[Packed] = []
        self.twins: deque[Twin] = deque(maxlen=MAX_TWINS)

    def expect(self, sent: int, number: int, header: tuple[int, int, str]) -> None:
        """Notes a frame that the writer has published, whether or not the link had room for it."""
        if number:
            self.twins.append(Twin(sent, number, header))
        else:
            self.leads = True  # the writer sends nothing over DDS

    def cancel(self, message: Twin) -> list[Twin] | None:
        """None unless the link has brought this frame. Else the older twins, which DDS will never bring."""
        earlier = [twin for twin in self.twins if twin.sent <= message.sent]
        if not earlier:
            return None
        *skipped, twin = earlier
        if twin.header != message.header or message.number not in (None, twin.number):
            return None
        for _ in earlier:
            self.twins.popleft()
        self.leads = True
        return skipped
