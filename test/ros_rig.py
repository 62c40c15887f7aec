"""Starts nodes as processes and talks to them over real DDS, in a domain that no other test is using.

from ros_rig import image_message

def test_it(rig):
    node = rig.start("convolution", preset="box", remap={"image": "/camera/image"})
    camera, results = rig.publisher(Image, "/camera/image"), rig.collect(Image, "/image_filtered")
    rig.connect(camera, results)
    result = rig.ask(camera, image_message(pixels, "rgb8"), results)
"""

import contextlib
import itertools
import os
import re
import signal
import socket
import subprocess
import sys
import time
from array import array
from pathlib import Path

import numpy as np
import pytest
import rclpy
import yaml
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image

TIMEOUT = float(os.environ.get("ACCEL_ROS_TEST_TIMEOUT", 90))
BEST_EFFORT = QoSProfile(depth=50, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_TYPES = {"8U": "u1", "8S": "i1", "16U": "u2", "16S": "i2", "32S": "i4", "32F": "f4", "64F": "f8"}
_domains = itertools.count(os.getpid() * 7)


def stamped(message, seconds, frame_id="camera"):
    message.header.stamp.sec, message.header.stamp.nanosec = divmod(round(seconds * 1e9), 10**9)
    message.header.frame_id = frame_id
    return message


def seconds(message):
    return message.header.stamp.sec + message.header.stamp.nanosec / 1e9


def image_message(pixels, encoding, stamp=1.0, frame_id="camera"):
    message = Image(height=pixels.shape[0], width=pixels.shape[1], encoding=encoding, step=pixels[0].nbytes)
    message.data = array("B", pixels.tobytes())
    return stamped(message, stamp, frame_id)


def image_array(message):
    """The pixels of an unpadded Image, decoded without the code under test."""
    dtype = _TYPES.get(message.encoding.partition("C")[0], "u2" if message.encoding.endswith("16") else "u1")
    pixels = np.frombuffer(message.data, dtype).reshape(message.height, message.width, -1)
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels


class Process:
    """A child whose output goes to a file."""

    def __init__(self, command, env, log):
        self._log = log
        with log.open("w") as file:
            self.popen = subprocess.Popen(command, env=env, stdout=file, stderr=file, start_new_session=True)
        self.pid = self.popen.pid
        self.expected_to_run = True

    @property
    def log(self):
        return self._log.read_text()

    @property
    def memory(self):
        """In bytes, but for mapped files: the kernel drops their pages at will, which would hide a leak."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return 1024 * sum(map(int, re.findall(r"(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", status)))

    def wait(self):
        """The exit status of a process that ends by itself."""
        self.expected_to_run = False
        return self.popen.wait(TIMEOUT)

    def stop(self, number=signal.SIGINT):
        """Signals the process group, as a terminal does, and returns the exit status."""
        if self.popen.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, number)
        return self.wait()


class Collected(list):
    """The messages that a subscription has received."""

    subscription = None


class Rig:
    def __init__(self, folder):
        self.folder = folder
        self.processes = []
        self.domain, self._claim = _claim_domain()
        os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
        os.environ.pop("ROS_STATIC_PEERS", None)
        os.environ.setdefault("ROS_LOG_DIR", str(folder))
        self.env = os.environ | {"ROS_DOMAIN_ID": str(self.domain), "ROS_LOG_DIR": str(folder)}
        self.env.setdefault("ACCEL_ROS_DEVICE", "cpu")
        self.env["PYTHONPATH"] = os.pathsep.join(
            filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
        )
        self.context = rclpy.Context()
        rclpy.init(args=[], context=self.context, domain_id=self.domain)
        self.node = rclpy.create_node("rig", context=self.context, start_parameter_services=False)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.executor.add_node(self.node)
        self._reports = self.collect(DiagnosticArray, "/diagnostics")

    def start(
        self, node, *, name=None, namespace=None, remap=None, parameters=None, env=None, prefix=(), **more
    ):
        """Runs "convolution", or "module:Class" from the tests, with keywords as parameters."""
        module, _, cls = node.partition(":")
        code = f"from accel_ros.ros import run; from {module} import {cls}; run({cls})"
        command = [*prefix, sys.executable, *(["-c", code] if cls else ["-m", f"accel_ros.nodes.{node}"])]
        rules = {"__node": name, "__ns": namespace, **(remap or {})}
        command += ["--ros-args", *(w for old, new in rules.items() if new for w in ("-r", f"{old}:={new}"))]
        if parameters := (parameters or {}) | more:
            file = self.folder / f"parameters-{len(self.processes)}.yaml"
            values = {
                key: str(value) if isinstance(value, Path) else value for key, value in parameters.items()
            }
            file.write_text(yaml.safe_dump({"/**": {"ros__parameters": values}}, width=1 << 20))
            command += ["--params-file", str(file)]
        return self.run(command, env)

    def run(self, command, env=None):
        log = self.folder / f"process-{len(self.processes)}.log"
        self.processes.append(Process(list(map(str, command)), self.env | (env or {}), log))
        return self.processes[-1]

    def publisher(self, message_type, topic, qos=50):
        return self.node.create_publisher(message_type, topic, qos)

    def collect(self, message_type, topic, qos=50):
        messages = Collected()
        messages.subscription = self.node.create_subscription(
            message_type, topic, lambda m: messages.append(m), qos
        )
        return messages

    def connect(self, *ends):
        """Waits until each publisher and each collection has a match."""
        for end in ends:
            if isinstance(end, Collected):
                self.until(
                    end.subscription.get_publisher_count, f"a publisher of {end.subscription.topic_name}"
                )
            else:
                self.until(end.get_subscription_count, f"a subscriber of {end.topic_name}")

    def ask(self, publisher, message, results, *also):
        """The result with `message`'s stamp. `also` are (publisher, message) pairs to send with it.

        It sends again each second: a match on this side does not prove one on the other.
        """
        start = len(results)

        def answers():
            return [result for result in results[start:] if result.header.stamp == message.header.stamp]

        def send():
            for sender, sent in (*also, (publisher, message)):
                sender.publish(sent)

        return self.until(answers, f"an answer on {results.subscription.topic_name}", send, every=1.0)[0]

    def until(self, condition, what="the condition", repeat=None, every=0.05):
        """Spins until `condition()` is true and returns it, calling `repeat` at intervals meanwhile."""
        give_up, due = time.monotonic() + TIMEOUT, 0
        while not (result := condition()):
            dead = [p for p in self.processes if p.expected_to_run and p.popen.poll() is not None]
            if dead or time.monotonic() > give_up:
                if result := condition():
                    break
                pytest.fail(f"{'a process ended' if dead else 'timed out'} while waiting for {what}")
            if repeat and time.monotonic() > due:
                repeat()
                due = time.monotonic() + every
            self.executor.spin_once(timeout_sec=min(every, 0.05))
        return result

    def logged(self, process, text, repeat=None):
        self.until(lambda: text in process.log, f'"{text}" in the log', repeat)

    def status(self, name, condition=lambda status: True, repeat=None):
        """The node's next report that meets `condition`: its keys, with `level` and `message`."""
        self._reports.clear()

        def found():
            while self._reports:
                for status in self._reports.pop(0).status:
                    values = {pair.key: pair.value for pair in status.values}
                    values |= {"level": ord(status.level), "message": status.message}
                    if status.name == "/" + name.lstrip("/"):
                        self.last_status = values
                        if condition(values):
                            return values
            return None

        return self.until(found, f"a report of {name}", repeat)

    def call(self, service_type, name, request):
        client = self.node.create_client(service_type, name)
        self.until(client.service_is_ready, f"the service {name}")
        futures = []  # a reply is lost if the server has not matched this client yet
        done = self.until(
            lambda: [future for future in futures if future.done()],
            f"a reply from {name}",
            lambda: futures.append(client.call_async(request)),
            every=15,
        )
        self.node.destroy_client(client)
        return done[0].result()

    def set(self, name, parameters=None, **more):
        """Sets parameters all at once. The result has `successful` and `reason`."""
        changes = [
            Parameter(key, value=value).to_parameter_msg()
            for key, value in ((parameters or {}) | more).items()
        ]
        request = SetParametersAtomically.Request(parameters=changes)
        return self.call(
            SetParametersAtomically, f"/{name.lstrip('/')}/set_parameters_atomically", request
        ).result

    def close(self):
        for process in self.processes:
            if process.popen.poll() is None:
                os.killpg(process.pid, signal.SIGCONT)
                os.killpg(process.pid, signal.SIGTERM)
        for process in self.processes:
            try:
                process.popen.wait(20)
            except subprocess.TimeoutExpired:
                process.stop(signal.SIGKILL)
            if process.log:  # pytest shows these if the test failed
                print(f"--- {' '.join(process.popen.args)}\n{process.log[-4000:]}")
        print("--- last report:", getattr(self, "last_status", None))
        self.executor.shutdown()
        self.node.destroy_node()
        rclpy.shutdown(context=self.context)
        self._claim.close()


def _claim_domain():
    """An abstract socket is the lock: it covers the same network namespace, and a kill releases it."""
    while True:
        domain, claim = 20 + next(_domains) % 80, socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0accel_ros_test_domain_{domain}")
            return domain, claim
        except OSError:
            claim.close()


@pytest.fixture
def rig(tmp_path):
    with contextlib.closing(Rig(tmp_path)) as opened:
        yield opened


@pytest.fixture(scope="module")
def module_rig(tmp_path_factory):
    """For tests that share one node, which takes a second to start."""
    with contextlib.closing(Rig(tmp_path_factory.mktemp("rig"))) as opened:
        yield opened
