"""One line of the doctor's report."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Literal["ok", "note", "problem"]  # A note is about something optional.
    detail: str

    def __str__(self) -> str:
        detail = self.detail.replace("\n", "\n" + " " * 10)
        return f"{self.status:8}{self.subject}: {detail}"
