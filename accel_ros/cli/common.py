"""The options and the output that commands share."""

import argparse
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from accel_ros.errors import InputError, suggest

DEADLINE = 60.0  # seconds that a command waits for one kernel


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_device(parser: argparse.ArgumentParser) -> None:
    selectors = "auto, cpu, gpu, accelerator, part of a name, uuid:... or pci:..."
    parser.add_argument("--device", metavar="SELECTOR", help=selectors)


def add_camera_info(parser: argparse.ArgumentParser, default: str = "") -> None:
    about = "the first input's calibration, or a named input's; repeat it for several"
    if default:
        about += f" (default: {default})"
    parser.add_argument("--camera-info", metavar="[NAME=]FILE", action="append", default=[], help=about)


def camera_files(words: Sequence[str], inputs: Sequence[str]) -> dict[str, Path]:
    """The files that --camera-info gave, by the name of an input."""
    files = {}
    for word in words:
        name, equals, file = word.partition("=")
        if not equals or Path(word).exists():
            name = inputs[0]
            file = word
        if name not in inputs:
            raise InputError(f'--camera-info names "{name}", which is no input{suggest(name, inputs)}')
        if name in files:
            raise InputError(f'--camera-info is given twice for "{name}"; write NAME=FILE for each input')
        files[name] = Path(file).expanduser()
    return files


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2, default=str))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [[title.upper() for title in header], *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
