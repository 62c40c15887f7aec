"""Accounts for each frame of an input."""

from accel_ros.ros.status import Status


class Ledger:
    """`received` is `processed` + `dropped` + `rejected` + those that still wait.

    A frame that was lost on its way counts as received and as dropped, and also under `lost`.
    """

    def __init__(self, topic: str, status: Status) -> None:
        self.received = self.processed = self.dropped = self.rejected = self.lost = 0
        self._topic = topic
        self._status = status

    def lose(self, frames: int, why: str) -> None:
        if frames > 0:
            self.received += frames
            self.dropped += frames
            self.lost += frames
            self._status.count("lost", frames)
            self._status.drop(frames, why)

    def missed(self, frames: int) -> None:
        """A link had no room for them."""
        if frames > 0:
            self.received += frames
            self.dropped += frames
            self._status.drop(frames, f"this node held too many of those on {self._topic}")

    def unreadable(self, why: str) -> None:
        self.received += 1
        self.rejected += 1
        self._status.reject(f"rejected a frame on {self._topic}: {why}")

    def __str__(self) -> str:
        fates = {"processed": self.processed, "dropped": self.dropped, "rejected": self.rejected}
        waiting = self.received - sum(fates.values())
        counts = {"received": self.received, **fates, "waiting": waiting, "lost": self.lost}
        return " ".join(f"{name}={count}" for name, count in counts.items())
