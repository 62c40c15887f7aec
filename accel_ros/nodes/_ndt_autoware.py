"""What the rest of Autoware expects of its scan matcher, beyond poses."""

import math
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from std_msgs.msg import Header

from accel_ros.errors import InputError
from accel_ros.ndt import Alignment
from accel_ros.nodes import _frames
from accel_ros.ros import AcceleratedNode

# Each topic's type, and the key of the diagnostics that it repeats.
_NUMBERS = {
    "exe_time_ms": ("Float32Stamped", "execution_time"),
    "transform_probability": ("Float32Stamped", "transform_probability"),
    "nearest_voxel_transformation_likelihood": ("Float32Stamped", "nearest_voxel_transformation_likelihood"),
    "initial_to_result_distance": ("Float32Stamped", "distance_initial_to_result"),
    "iteration_num": ("Int32Stamped", "iteration_num"),
}
Aligner = Callable[[PoseWithCovarianceStamped, float], tuple[np.ndarray, Alignment]]


class Autoware:
    """`align` takes a rough pose and a radius, and gives T_map_base and the match that it came from."""

    def __init__(self, node: AcceleratedNode, align: Aligner) -> None:
        self._node = node
        self._align = align
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._guess = node.create_publisher(PoseWithCovarianceStamped, "initial_pose_with_covariance", 10)
        self._correction = node.create_publisher(PoseStamped, "initial_to_result_relative_pose", 10)
        self._numbers = {}
        for topic, (name, key) in _NUMBERS.items():
            if kind := _interface("debug_msgs.msg", name):
                self._numbers[key] = node.create_publisher(kind, topic, 10)
        service = _interface("localization_msgs.srv", "PoseWithCovarianceStamped")
        self.offers_alignment = service is not None
        if service:
            node.create_service(service, "ndt_align_srv", self._serve)

    def report(self, stamp: Any, values: Mapping[str, object], problem: str) -> None:
        """Publishes `scan_matching_status`, and the numbers that have topics, for one scan."""
        name = self._node.get_name()
        status = DiagnosticStatus(
            level=DiagnosticStatus.WARN if problem else DiagnosticStatus.OK,
            name=f"{name}: scan_matching_status",
            message=problem or "OK",
            hardware_id=name,
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        self._diagnostics.publish(DiagnosticArray(header=Header(stamp=stamp), status=[status]))
        for key, publisher in self._numbers.items():
            if key in values and publisher.get_subscription_count():
                publisher.publish(publisher.msg_type(stamp=stamp, data=values[key]))

    def show_guess(self, header: Header, guess: np.ndarray, result: np.ndarray) -> None:
        if self._guess.get_subscription_count():
            message = PoseWithCovarianceStamped(header=header)
            message.pose.pose = _frames.pose_message(guess)
            self._guess.publish(message)
        if self._correction.get_subscription_count():
            relative = _frames.pose_message(np.linalg.inv(guess) @ result)
            self._correction.publish(PoseStamped(header=header, pose=relative))

    def _serve(self, request: Any, response: Any) -> Any:
        rough = request.pose_with_covariance
        variance = max(rough.pose.covariance[0], rough.pose.covariance[7])
        try:
            if not 0 <= variance < math.inf:
                raise InputError(f"its variance is {variance}")
            T_map_base, match = self._align(rough, 3 * math.sqrt(variance))
        except InputError as error:
            self._node.status.warn(f"ndt_align_srv failed: {error}")
            return response
        if not match.converged:
            self._node.status.warn(f"the pose from ndt_align_srv is not reliable: {match.reason}")
        response.success = True
        response.reliable = match.converged
        response.pose_with_covariance = rough  # Autoware's too returns the covariance that it was given
        response.pose_with_covariance.header.frame_id = self._node.get_parameter("frame.map_frame").value
        response.pose_with_covariance.pose.pose = _frames.pose_message(T_map_base)
        return response


def _interface(module: str, name: str) -> Any:
    """A message or service type from Autoware's package, under its present or its former name; else None."""
    for prefix in ("autoware_internal", "tier4"):
        try:
            return getattr(import_module(f"{prefix}_{module}"), name)
        except (ImportError, AttributeError):
            continue
    return None
