"""`accel-ros top`"""

from __future__ import annotations

import argparse
import contextlib
import sys
import time
from collections.abc import Generator
from typing import Any

from accel_ros.cli.common import add_json, print_json, table
from accel_ros.errors import AccelError, InputError

FORGET_SECONDS = 5.0  # a node reports once a second
COUNTS = ("processed", "dropped", "rejected")
TIMES = ("upload_ms", "compute_ms", "download_ms", "publish_ms")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--once", action="store_true", help="print one view, as when the output is no terminal"
    )
    parser.add_argument(
        "--wait", type=float, default=3.0, metavar="SECONDS", help="how long one view listens"
    )
    add_json(parser)


def run(args: argparse.Namespace) -> None:
    once = args.once or args.json or not sys.stdout.isatty()
    with contextlib.closing(_views(args.wait if once else 1.0)) as views:
        if args.json:
            print_json(next(views))
        elif once:
            print(_render(next(views)))
        else:
            with contextlib.suppress(KeyboardInterrupt):
                for nodes in views:
                    print(f"\033[H\033[2J{_render(nodes)}", flush=True)


def _views(seconds: float) -> Generator[list[dict[str, Any]], None, None]:
    """The accelerated nodes that /diagnostics has lately heard from, again and again."""
    try:
        import rclpy
        from diagnostic_msgs.msg import DiagnosticArray
    except ImportError as error:
        raise AccelError(f"top needs ROS 2 ({error}). Source it, or add our `standalone` extra.") from None
    heard: dict[str, tuple[float, dict[str, Any]]] = {}

    def note(report: DiagnosticArray) -> None:
        for status in report.status:
            with contextlib.suppress(KeyError, ValueError):  # another kind of node
                heard[status.name] = (time.monotonic(), _describe(status))

    try:
        rclpy.init(
            args=["--ros-args", "--disable-external-lib-logs"],
            signal_handler_options=rclpy.SignalHandlerOptions.NO,
        )
    except RuntimeError as error:
        raise InputError(str(error)) from None
    try:
        node = rclpy.create_node("_accel_ros_top", start_parameter_services=False)
        node.create_subscription(DiagnosticArray, "/diagnostics", note, 100)
        while True:
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                rclpy.spin_once(node, timeout_sec=0.1)
            yield [row for _, (when, row) in sorted(heard.items()) if when > end - FORGET_SECONDS]
    finally:
        rclpy.try_shutdown()


def _describe(status: Any) -> dict[str, Any]:
    values = {pair.key: pair.value for pair in status.values}
    ends = [(*key.split(" ", 1), value) for key, value in values.items() if key.startswith(("in /", "out /"))]
    return {
        "name": status.name,
        "device": values["device"],
        **{key: int(values[key]) for key in COUNTS},
        **{key: float(values[key]) for key in ("rate_hz", *TIMES)},
        "links": [dict(zip(("direction", "topic", "transport"), end, strict=True)) for end in ends],
        "message": status.message,
        "values": values,
    }


def _render(nodes: list[dict[str, Any]]) -> str:
    if not nodes:
        return "No accelerated node is reporting on /diagnostics. Is ROS_DOMAIN_ID the same as theirs?"
    columns = ("name", "device", "rate_hz", *COUNTS, *TIMES)
    links = [(node["name"], *link.values()) for node in nodes for link in node["links"]]
    parts = [
        table(
            [column.replace("_", " ") for column in columns], [[node[c] for c in columns] for node in nodes]
        ),
        table(("name", "direction", "topic", "transport"), links),
        "\n".join(f"{node['name']}: {node['message']}" for node in nodes if node["message"] != "OK"),
    ]
    return "\n\n".join(filter(None, parts))
