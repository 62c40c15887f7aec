"""`accel-ros doctor`"""

import argparse
from collections.abc import Iterator
from dataclasses import asdict

from accel_ros.cli.common import add_json, print_json
from accel_ros.cli.doctor import software
from accel_ros.cli.doctor.finding import Finding


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    findings = list(_findings())
    if args.json:
        print_json([asdict(finding) for finding in findings])
    else:
        print("\n".join(map(str, findings)))
    return int(any(finding.status == "problem" for finding in findings))


def _findings() -> Iterator[Finding]:
    libraries = list(software.libraries())
    yield from libraries
    if any(finding.status == "problem" for finding in libraries):
        return  # All the other checks import those libraries.

    from accel_ros.cli.doctor import hardware

    yield from hardware.findings()
    yield from software.ros()
    yield from software.colcon()
    yield software.bags()
