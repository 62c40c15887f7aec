"""How Oclgrind is started, and what its reports mean."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from accel_ros.runtime.devices import matching

HEADER = Path(__file__).with_name("oclgrind.h")
# An optimiser hides faults and blurs lines, and even inlining brings in calls that Oclgrind lacks.
_OPTIONS = "-cl-opt-disable -disable-llvm-passes -fgnu89-inline"
_REPORT = re.compile(r"^(\S.*)\n((?:\t.*\n)+)", re.MULTILINE)
_LINE = re.compile(r"^\tAt line (\d+) (?:\(column \d+\) )?of (.*):$", re.MULTILINE)
_FATAL = re.compile(r"^OCLGRIND FATAL ERROR.*\n(.*)", re.MULTILINE)
_KINDS = {
    "Invalid wait": "error",
    "Invalid": "out-of-bounds",
    "exceeds": "out-of-bounds",
    "data race": "race",
    "divergence": "race",
}


@dataclass(frozen=True)
class Finding:
    kind: str  # "out-of-bounds", "race", "difference" or "error"
    place: str  # "file:line"
    message: str


def is_installed() -> bool:
    return bool(wrapper() or matching("oclgrind"))


def wrapper() -> list[str]:
    """Debian's Oclgrind is a program that runs another. PyPI's is a driver, and needs none."""
    return ["oclgrind"] if shutil.which("oclgrind") else []


def environment(header_fd: int) -> dict[str, str]:
    """`HEADER` goes by descriptor, because Oclgrind splits its options at spaces. Keep it open."""
    options = f"{_OPTIONS} -include /proc/{os.getpid()}/fd/{header_fd}"
    return {"OCLGRIND_BUILD_OPTIONS": options}


def look_for_races(wanted: bool) -> None:
    """Holds for the contexts that this process makes from now on."""
    os.environ["OCLGRIND_DATA_RACES"] = str(int(wanted))


def findings(log: str, locate: Callable[[str, str], str], elsewhere: str) -> list[Finding]:
    """One for each kind of fault and line, however many work-items met it. `locate` takes a file and line."""
    found: dict[tuple[str, ...], Finding] = {}
    for title, body in _REPORT.findall(log):
        if "\tKernel:" not in body:
            continue
        place, *others = dict.fromkeys(
            [locate(file, line) for line, file in _LINE.findall(body)] or [elsewhere]
        )
        kind = next((kind for word, kind in _KINDS.items() if word in title), "error")
        what = re.sub(r" at (\w+) memory address 0x\w+", r" in \1 memory", title)
        details = [what, *(f"against {other}" for other in others)]
        details += [f"first by work-item {item}" for item in re.findall(r"Global(\(.*?\))", body)[:1]]
        key = (re.sub(r"\d+", "", what), *sorted({place, *others}))
        found.setdefault(key, Finding(kind, place, ", ".join(details)))
    fatal = [Finding("error", elsewhere, f"it cannot be simulated: {why}") for why in _FATAL.findall(log)]
    return [*found.values(), *fatal[:1]]
