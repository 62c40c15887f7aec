"""A node's own processor time for a frame. The image is tiny and no kernel runs, so all else is left."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec

from accel_ros.bench.measure import Result, Session, Skipped, Timing
from accel_ros.errors import AccelError

WORKLOAD = "a node's own processor time for a frame"
BATCHES_A_SECOND = 20
_LOOPBACK = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": "", "ROS_DOMAIN_ID": "101"}


def run(session: Session) -> Iterator[Result | Skipped]:
    if find_spec("rclpy") is None:
        yield Skipped(WORKLOAD, "needs rclpy")
        return
    peer = _time(session, "ordinary", handles=False)
    for route, handles in (("messages", False), ("handles", True)):
        yield Result(f"{WORKLOAD}, {route}", _time(session, "relay", handles), "an empty rclpy node", peer)


def _time(session: Session, role: str, handles: bool) -> Timing:
    batches = max(5, round(session.seconds * BATCHES_A_SECOND))
    command = [sys.executable, "-m", "accel_ros.bench.relays"]
    arguments = ["--ros-args", "-r", f"__ns:=/bench_{os.getpid()}", "-p", f"handles:={handles}"]
    arguments += ["-p", f"device:='{session.runtime.device.name}'", "--log-level", "error"]
    with tempfile.TemporaryDirectory() as logs:
        env = os.environ | _LOOPBACK | {"ROS_LOG_DIR": logs}
        with subprocess.Popen([*command, "ends", "0", *arguments], env=env) as ends:
            try:
                relay = [*command, role, str(batches), *arguments]
                printed = subprocess.check_output(relay, env=env, timeout=120 + session.seconds)
            except subprocess.SubprocessError as error:
                raise AccelError(f"{WORKLOAD}: {error}") from None
            finally:
                ends.terminate()
    return Timing.of([float(word) for word in printed.split()])
