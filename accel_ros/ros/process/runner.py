"""Runs a node as a program: starts ROS, recovers from device errors, and exits cleanly."""

import gc
import math
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions

from accel_ros.errors import AccelError, DeviceError, InputError, causes
from accel_ros.ros.node import AcceleratedNode
from accel_ros.ros.options import given
from accel_ros.ros.process import shared_memory, tuning
from accel_ros.ros.process.deadline import exit_after

HEALTHY_SECONDS = 60.0  # a device that fails again sooner than this is given up
SHUTDOWN_SECONDS = 5
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def run(make_node: Callable[[], AcceleratedNode], args: Sequence[str] | None = None) -> None:
    """Spins a node until Ctrl-C or SIGTERM. An expected failure exits with 1, and wrong input with 2."""
    for number in _SIGNALS:
        signal.signal(number, signal.default_int_handler)
    sys.setswitchinterval(0.0005)  # by default, a frame may wait 5 ms for another thread's Python
    status = 1
    try:
        advice = tuning.apply()
        _init(args)
        threading.Thread(target=shared_memory.keep_sweeping, daemon=True).start()
        _Supervisor(make_node, advice).run()
        status = 0
    except KeyboardInterrupt:
        status = 0
    except AccelError as error:
        print(f"{Path(sys.argv[0]).stem}: {error}", file=sys.stderr)
        status = 2 if isinstance(error, InputError) else 1
        sys.exit(status)
    finally:
        for number in _SIGNALS:  # `ros2 launch` repeats the terminal's signal
            signal.signal(number, signal.SIG_IGN)
        with exit_after(SHUTDOWN_SECONDS, status):
            rclpy.try_shutdown()


def _init(args: Sequence[str] | None) -> None:
    args = list(sys.argv if args is None else args)
    if fault := _log_folder_fault():  # rcl would refuse to start
        print(f"warning: no log file is kept: {fault}. Set ROS_LOG_DIR to keep one.", file=sys.stderr)
        args += ["--ros-args", "--disable-external-lib-logs"]
    try:
        rclpy.init(args=args, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(str(error)) from None


def _log_folder_fault() -> str:
    home = os.environ.get("ROS_HOME") or "~/.ros"
    try:
        folder = Path(os.environ.get("ROS_LOG_DIR") or f"{home}/log").expanduser()
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError) as error:  # the second is for a user with no home
        return str(error)
    return ""


class _Supervisor:
    """A node's kernels and arrays die with its runtime, so after a device error it is made anew."""

    def __init__(self, make_node: Callable[[], AcceleratedNode], advice: str) -> None:
        self._make_node = make_node
        self._advice = advice
        self._stopping = False
        self._restored: dict[str, list[Parameter]] = {}
        self._failed_at = -math.inf
        self._recoveries = 0
        self._last_recovery = ""

    def run(self) -> None:
        while not self._stopping:
            with given(restored=self._restored):
                node = self._make_node()
            try:
                self._spin(node)
            except DeviceError as error:
                self._plan_recovery(node, error)
            finally:
                with exit_after(SHUTDOWN_SECONDS, 0 if self._stopping else 1):
                    node.destroy_node()
                    del node
                    gc.unfreeze()
                    gc.collect()

    def _spin(self, node: AcceleratedNode) -> None:
        for number in _SIGNALS:
            signal.signal(number, self._stop)
        if self._advice:
            node.get_logger().warning(self._advice)
        if self._recoveries:
            node.status.values["recoveries"] = self._recoveries
            node.status.warn(
                f"{self._last_recovery}; now on {node.status.values.get('device')}", HEALTHY_SECONDS
            )
        gc.freeze()  # or a full collection walks every module, and holds up a frame for tens of milliseconds
        with SingleThreadedExecutor() as executor:
            for member in node.members:
                executor.add_node(member)
            while not self._stopping:
                executor.spin_once()

    def _stop(self, *_: object) -> None:
        self._stopping = True

    def _plan_recovery(self, node: AcceleratedNode, error: DeviceError) -> None:
        members = node.members
        again = time.monotonic() - self._failed_at < HEALTHY_SECONDS
        self._failed_at = time.monotonic()
        runtimes = [member.runtime for member in members if member.engine is not None]
        on_cpu = all(runtime.device.type == "cpu" for runtime in runtimes)
        is_ruined = any(isinstance(each, DeviceError) and each.fatal for each in causes(error))
        if is_ruined or any(runtime.strict for runtime in runtimes) or (again and on_cpu):
            raise error
        for member in members:
            kept = {
                name: parameter
                for name, parameter in member.get_parameters_by_prefix("").items()
                if not member.describe_parameter(name).read_only
            }
            if again and member.owns_engine:
                kept["device"] = Parameter("device", value="cpu")
            name = member.get_fully_qualified_name()
            self._restored[name] = [*self._restored.get(name, []), *kept.values()]
        self._recoveries += 1
        self._last_recovery = (
            f"{'fell back' if again else 'rebuilt the runtime'} after a device error: {error}"
        )
