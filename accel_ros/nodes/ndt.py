"""Localises a vehicle by matching `points_raw` to a map."""

import time
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped, TwistWithCovarianceStamped
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from std_srvs.srv import SetBool

from accel_ros.errors import InputError
from accel_ros.geometry import pose
from accel_ros.ndt import Alignment, NdtMatcher
from accel_ros.ndt.localiser import STARTING, Estimate, Localiser
from accel_ros.ndt.search import schedule_for
from accel_ros.nodes import _frames
from accel_ros.nodes._ndt_autoware import Autoware
from accel_ros.nodes._ndt_map import LiveMap
from accel_ros.nodes._ndt_settings import Settings, follow
from accel_ros.ros import AcceleratedNode, run
from accel_ros.ros.transport.listener import Listener
from accel_ros.stages.cloud import DeviceCloud, transform


class Ndt(AcceleratedNode):
    settings: Settings

    def __init__(self) -> None:
        super().__init__("ndt")
        self.frames = _frames.Frames(self)
        self.localiser = Localiser()
        self.skipped = 0  # scans in a row that gave no pose, for any reason
        self.running = self.parameter(
            "autostart", True, "Match without a call of trigger_node_srv", fixed=True
        )
        self._latest: DeviceCloud | None = None  # for ndt_align_srv
        self._start: Any = None  # the value of `initial_pose` that has been acted on
        follow(self, Settings, self.configure)
        # These load now, so that no scan waits for them.
        for name in ("deskew", "cloud", "ndt_contacts", f"ndt_{schedule_for(self.runtime)}"):
            self.runtime.kernel(f"accel_ros/{name}")
        self.map = LiveMap(self)
        self._name_unsupported_parameters()

        Listener(self, PoseWithCovarianceStamped, "initialpose", self.on_initial_pose)
        Listener(self, PoseWithCovarianceStamped, "ekf_pose_with_covariance", self.on_filter, depth=100)
        Listener(self, TwistWithCovarianceStamped, "twist_with_covariance", self.on_twist)
        self.create_service(SetBool, "trigger_node_srv", self.trigger)
        self.autoware = Autoware(self, self.align)
        self.tf = _frames.TFMessage and self.create_publisher(_frames.TFMessage, "/tf", 100)
        self.aligned = self.output(PointCloud2, "points_aligned")
        types = [PoseStamped, PoseWithCovarianceStamped, PointCloud2]
        topics: list[Any] = ["ndt_pose", "ndt_pose_with_covariance", self.aligned]
        self.accelerate(PointCloud2, "points_raw", types, topics, self.process, on_reset=self.frames.forget)

    def process(self, cloud: DeviceCloud) -> tuple[Any, ...] | None:
        """A scan that gives no pose is rejected, which puts the reason on /diagnostics."""
        stamp = cloud.header.stamp
        values = {
            "topic_time_stamp": stamp.sec * 10**9 + stamp.nanosec,
            "is_activated": self.running,
            "is_set_map_points": self.map.matcher is not None,
        }
        if self.autoware.offers_alignment:
            self._latest = DeviceCloud(cloud.bytes.copy(), cloud.dtype, cloud.shape, cloud.header)
        if not self.running:
            self.skipped = 0
            self._report_scan(stamp, values, "the node is not activated")
            return None
        try:
            estimate = self._localise(cloud, values)
        except InputError as error:
            self.skipped += 1
            if self.skipped >= self.settings.max_skipped and self.localiser.failures:
                self.status.warn(f"lost: no pose for {self.skipped} scans; publish initialpose if it lasts")
            self._report_scan(stamp, values, str(error))
            raise
        self.skipped = 0
        warnings = self._warnings(estimate, values)
        for warning in warnings:
            self.status.warn(warning)
        self._report_scan(stamp, values, "; ".join(warnings))
        return self._results(estimate, Header(stamp=stamp, frame_id=self.settings.map_frame))

    def _localise(self, cloud: DeviceCloud, values: dict[str, Any]) -> Estimate:
        matcher = self._matcher()
        T_base_sensor = self._mounting(cloud.header.frame_id)
        began = time.perf_counter()
        estimate = self.localiser.update(matcher, _frames.seconds(cloud.header), cloud, T_base_sensor)
        match = estimate.match
        guess = estimate.region.centre
        values.update(
            match=match.reason,
            guess="filter" if estimate.filtered else "own motion",
            reach=round(estimate.region.radius, 2),
            score=round(match.score, 3),
            transform_probability=round(match.transform_probability, 3),
            nearest_voxel_transformation_likelihood=round(match.nearest_voxel_likelihood, 3),
            iteration_num=match.iterations,
            sensor_points_size=estimate.scan.size,
            distance_initial_to_result=round(pose.error(match.transform, guess)[0], 3),
            execution_time=round(1e3 * (time.perf_counter() - began), 3),
        )
        header = Header(stamp=cloud.header.stamp, frame_id=self.settings.map_frame)
        self.autoware.show_guess(header, guess @ np.linalg.inv(T_base_sensor), estimate.pose)
        if not match.converged:
            raise InputError(f"no pose: {match.reason}")
        return estimate

    def _warnings(self, estimate: Estimate, values: dict[str, Any]) -> list[str]:
        warnings = [estimate.doubt] if estimate.doubt else []
        if (metres := values["distance_initial_to_result"]) > self.settings.max_correction:
            warnings.append(f"the match is {metres:.1f} m from its guess")
        if (milliseconds := values["execution_time"]) > self.settings.max_milliseconds and not estimate.first:
            warnings.append(f"matching took {milliseconds:.0f} ms")
        return warnings

    def _report_scan(self, stamp: Any, values: dict[str, Any], problem: str) -> None:
        values.update(state=self.localiser.state, skipping_publish_num=self.skipped)
        self.status.values.update(values)
        self.autoware.report(stamp, values, problem)

    def _results(self, estimate: Estimate, header: Header) -> tuple[Any, ...]:
        plain = PoseStamped(header=header, pose=_frames.pose_message(estimate.pose))
        full = PoseWithCovarianceStamped(header=header)
        full.pose.pose = plain.pose
        full.pose.covariance = self.settings.published_covariance(estimate.covariance).ravel()
        if self.tf:
            self.tf.publish(_frames.tf_message(header, self.settings.child_frame, plain.pose))
        if not self.aligned.listening:
            return plain, full, None
        aligned = transform(estimate.scan, estimate.match.transform)
        aligned.header = header
        return plain, full, aligned

    def align(self, rough: PoseWithCovarianceStamped, radius: float) -> tuple[np.ndarray, Alignment]:
        """Finds the latest scan near a rough pose, at any heading. The track does not change."""
        if self._latest is None:
            raise InputError("no scan has arrived yet")
        T_base_sensor = self._mounting(self._latest.header.frame_id)
        match = self.localiser.find(self._matcher(), self._latest, self._pose(rough) @ T_base_sensor, radius)
        return match.transform @ np.linalg.inv(T_base_sensor), match

    def _matcher(self) -> NdtMatcher:
        if (matcher := self.map.matcher) is None:
            raise InputError("there is no map yet; set map_path, or publish one on pointcloud_map")
        return matcher

    def _mounting(self, frame: str) -> np.ndarray:
        """T_base_sensor, from tf2, else from `sensor_pose`."""
        given = self._sensor_pose
        base = self.settings.base_frame
        at_base = frame == "" or _frames.same(frame, base)
        if _frames.HAS_TF2 and not at_base:
            try:
                return self.frames.mounting(base, frame, optional=given is not None)
            except InputError:
                if given is None:
                    raise
        if given is not None:
            return given
        if not at_base and self.localiser.state == STARTING:
            self.get_logger().warning(
                f'taking "{frame}" to be at "{base}": tf2_ros is not installed and sensor_pose is not set',
                once=True,
            )
        return np.eye(4)

    def configure(self, settings: Settings) -> None:
        if settings.covariance_type > 1:
            self.status.warn(
                f"covariance_estimation_type {settings.covariance_type} is not supported; using 1"
            )
        self.localiser.policy = settings.policy()
        initial = settings.pose("initial_pose")
        if initial is not None and settings.initial_pose != self._start:
            self.localiser.start(initial)
        self.settings = settings
        self._start = settings.initial_pose
        self._sensor_pose = settings.pose("sensor_pose")

    def on_initial_pose(self, message: PoseWithCovarianceStamped) -> None:
        try:
            self.localiser.start(self._pose(message))
        except InputError as error:
            self.status.reject(f"rejected a pose on initialpose: {error}")

    def on_filter(self, message: PoseWithCovarianceStamped) -> None:
        variance = max(message.pose.covariance[0], message.pose.covariance[7])
        try:
            self.localiser.add_filter_pose(_frames.seconds(message.header), self._pose(message), variance)
        except InputError as error:
            self.status.reject(f"rejected a pose on ekf_pose_with_covariance: {error}")

    def on_twist(self, message: TwistWithCovarianceStamped) -> None:
        rates = (message.twist.twist.linear, message.twist.twist.angular)
        twist = np.array([(rate.x, rate.y, rate.z) for rate in rates]).ravel()
        try:
            _frames.require(message.header, self.settings.base_frame)
            self.localiser.add_twist(_frames.seconds(message.header), twist)
        except InputError as error:
            self.status.reject(f"rejected a twist on twist_with_covariance: {error}")

    def _pose(self, message: PoseWithCovarianceStamped) -> np.ndarray:
        _frames.require(message.header, self.settings.map_frame)
        return _frames.matrix(message.pose.pose.position, message.pose.pose.orientation)

    def trigger(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        self.running = request.data
        self.status.values["is_activated"] = self.running
        if self.running:
            self.localiser.forget_filter()
        response.success = True
        return response

    def _name_unsupported_parameters(self) -> None:
        if unknown := sorted(self.unused_parameters()):
            self.get_logger().warning(
                f"these parameters are not supported, and have no effect: {', '.join(unknown)}"
            )


def main() -> None:
    run(Ndt)


if __name__ == "__main__":
    main()
