"""`accel-ros firmware`"""

import argparse
from pathlib import Path
from typing import Any

from accel_ros.builder.toolchain import probe
from accel_ros.cli.common import add_json, print_json, table
from accel_ros.errors import AccelError
from accel_ros.workspace import index
from accel_ros.workspace.package import in_source_tree


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json(parser)


def run(args: argparse.Namespace) -> None:
    found = survey()
    if args.json:
        print_json(found)
        return
    rows = [
        (
            one["name"] + " *" * one["selected"],
            one["backend"],
            "yes" if one["available"] else "no",
            one["reason"] or one["description"],
        )
        for one in found
    ]
    print(table(("name", "backend", "available", "note"), rows))


def survey() -> list[dict[str, Any]]:
    known = index.firmware(in_source_tree(Path.cwd()))
    selected = index.selected_firmware()
    return [
        {
            "name": name,
            "backend": known[name].backend,
            "description": known[name].description,
            "path": known[name].path,
            "available": not isinstance(answer, AccelError),
            "reason": str(answer) if isinstance(answer, AccelError) else "",
            "selected": name == selected,
        }
        for name, answer in sorted(probe(list(known.values())).items())
    ]
