"""The options and the output that commands share."""

import argparse
import json
from collections.abc import Iterable, Sequence

DEADLINE = 60.0  # seconds that a command waits for one kernel


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_device(parser: argparse.ArgumentParser) -> None:
    selectors = "auto, cpu, gpu, accelerator, part of a name, uuid:... or pci:..."
    parser.add_argument("--device", metavar="SELECTOR", help=selectors)


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2, default=str))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [[title.upper() for title in header], *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
