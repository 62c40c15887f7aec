"""`accel-ros devices`"""

import argparse

from accel_ros.cli.common import add_json, print_json, table
from accel_ros.runtime.devices import devices, select

FIELDS = ("name", "type", "platform", "driver", "uuid", "pci", "features", "simulated", "compute_units")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json(parser)


def run(args: argparse.Namespace) -> None:
    if args.json:
        print_json([{field: getattr(device, field) for field in FIELDS} for device in devices()])
    if not devices():
        select("auto")  # raises, with the fix
    if not args.json:
        rows = [(d.name, d.type, d.platform, d.driver, d.pci or "-", " ".join(d.features)) for d in devices()]
        print(table(("name", "type", "platform", "driver", "pci", "features"), rows))
