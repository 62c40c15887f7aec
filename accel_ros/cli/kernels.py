"""`accel-ros kernels`"""

import argparse
import logging
from typing import Any

from accel_ros.cli.common import add_json, print_json, table
from accel_ros.declarations.record import Artefact, DamagedError
from accel_ros.errors import InputError
from accel_ros.workspace import index
from accel_ros.workspace.package import Package


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json(parser)


def run(args: argparse.Namespace) -> None:
    found = []
    for package in index.packages():
        try:
            found += [_describe(name, package) for name in {**package.kernels, **package.pipelines}]
        except InputError as error:
            logging.warning("leaving out the package %s: %s", package.name, error)
    if args.json:
        print_json(found)
        return
    rows = [(one["name"], one["kind"], _summary(one["artefacts"])) for one in found]
    print(table(("name", "kind", "artefacts"), rows))


def _describe(name: str, package: Package) -> dict[str, Any]:
    kernel = package.kernels.get(name)
    return {
        "name": name,
        "kind": "kernel" if kernel else "pipeline",
        "source": (kernel or package.pipelines[name]).file,
        "implements": kernel and kernel.implements,
        "artefacts": [
            {
                "firmware": one.record.firmware,
                "target": one.record.target.name,
                "compiler": one.record.target.compiler,
                "path": one.path,
                "sha256": one.record.sha256,
                "state": _state(one, package),
            }
            for one in index.artefacts(name)
        ],
    }


def _state(artefact: Artefact, package: Package) -> str:
    try:
        artefact.read()
    except DamagedError:
        return "damaged"
    return "good" if package.is_source_of(artefact.record) else "stale"


def _summary(artefacts: list[dict[str, Any]]) -> str:
    words = (one["firmware"] + ("" if one["state"] == "good" else f" ({one['state']})") for one in artefacts)
    return ", ".join(dict.fromkeys(words)) or "none: loads from source"
