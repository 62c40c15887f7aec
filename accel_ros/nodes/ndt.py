"""Localises a vehicle by matching `points_raw` to a map."""

import time
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from std_srvs.srv import SetBool

from accel_ros.errors import InputError
from accel_ros.formats.cloud import measured
from accel_ros.geometry import pose
from accel_ros.ndt import Alignment, NdtMatcher
from accel_ros.ndt.guess import MotionModel, Trajectory
from accel_ros.ndt.search import schedule_for
from accel_ros.nodes import _frames
from accel_ros.nodes._ndt_map import LiveMap
from accel_ros.nodes._ndt_settings import Settings, follow
from accel_ros.ros import AcceleratedNode, run
from accel_ros.ros.transport.listener import Listener
from accel_ros.stages.cloud import DeviceCloud, transform, voxel_grid


class Ndt(AcceleratedNode):
    settings: Settings

    def __init__(self) -> None:
        super().__init__("ndt")
        self.frames = _frames.Frames(self)
        self.filtered, self.motion = Trajectory(), MotionModel()
        self.initial: np.ndarray | None = None
        self.failures = 0
        self.running = self.parameter(
            "autostart", True, "Match without a call of trigger_node_srv", fixed=True
        )
        self._start: Any = None  # the value of `initial_pose` that has been acted on
        follow(self, Settings, self.configure)
        for name in ("cloud", f"ndt_{schedule_for(self.runtime)}"):  # now, so that no scan waits for them
            self.runtime.kernel(f"accel_ros/{name}")
        self.map = LiveMap(self)
        self._name_unsupported_parameters()

        Listener(self, PoseWithCovarianceStamped, "initialpose", self.on_initial_pose)
        Listener(self, PoseWithCovarianceStamped, "ekf_pose_with_covariance", self.on_filter, depth=100)
        self.create_service(SetBool, "trigger_node_srv", self.trigger)
        self.tf = _frames.TFMessage and self.create_publisher(_frames.TFMessage, "/tf", 100)
        self.aligned = self.output(PointCloud2, "points_aligned")
        types = [PoseStamped, PoseWithCovarianceStamped, PointCloud2]
        topics: list[Any] = ["ndt_pose", "ndt_pose_with_covariance", self.aligned]
        self.accelerate(PointCloud2, "points_raw", types, topics, self.process, on_reset=self.restart)

    def process(self, cloud: DeviceCloud) -> tuple[Any, ...] | None:
        """A scan that gives no pose is rejected, which puts the reason on /diagnostics."""
        if not self.running:
            return None
        settings, stamp = self.settings, _frames.seconds(cloud.header)
        if (matcher := self.map.matcher) is None:
            raise InputError("there is no map yet; set map_path, or publish one on pointcloud_map")
        T_base_sensor = self._mounting(cloud.header.frame_id)
        scan = voxel_grid(cloud, settings.leaf) if settings.leaf else cloud
        found = self._match(matcher, scan, stamp, T_base_sensor)
        T_map_base = found.transform @ np.linalg.inv(T_base_sensor)
        self.motion.add(stamp, T_map_base)

        header = Header(stamp=cloud.header.stamp, frame_id=settings.map_frame)
        plain = PoseStamped(header=header, pose=_frames.pose_message(T_map_base))
        full = PoseWithCovarianceStamped(header=header)
        covariance = pose.shifted(found.covariance, (T_map_base - found.transform)[:3, 3])
        full.pose.pose = plain.pose
        full.pose.covariance = settings.published_covariance(covariance).ravel()
        if self.tf:
            self.tf.publish(_frames.tf_message(header, settings.child_frame, plain.pose))
        if not self.aligned.listening:
            return plain, full, None
        aligned = transform(scan, found.transform)
        aligned.header = header
        return plain, full, aligned

    def _match(self, matcher: NdtMatcher, scan: DeviceCloud, stamp: float, mounting: np.ndarray) -> Alignment:
        settings, points, began = self.settings, scan.positions(), time.perf_counter()
        filtered = self.filtered.at(stamp, settings.guess_timeout, settings.guess_jump)
        if (guess := self.motion.at(stamp) if filtered is None else filtered) is None:
            raise InputError(
                "there is no guess yet; set initial_pose, or publish initialpose or ekf_pose_with_covariance"
            )
        found = matcher.align(points, guess @ mounting)
        if filtered is None and not self.motion.confirmed:
            if not found.converged and self.motion.otherwise is not None:
                found = matcher.align(points, self.motion.otherwise @ mounting)
            if not found.converged and settings.search_radius:
                found = matcher.relocalise(points, guess @ mounting, settings.search_radius)
        milliseconds = 1e3 * (time.perf_counter() - began)

        fault = settings.fault(found) or self._too_near(points)
        correction = pose.error(found.transform, guess @ mounting)[0]
        self.failures = self.failures + 1 if fault else 0
        self.status.values.update(
            match=fault or "converged",
            guess="own motion" if filtered is None else "filter",
            score=f"{found.score:.3f}",
            transform_probability=f"{found.transform_probability:.3f}",
            nearest_voxel_transformation_likelihood=f"{found.nearest_voxel_likelihood:.3f}",
            iteration_num=found.iterations,
            sensor_points_size=scan.size,
            distance_initial_to_result=f"{correction:.3f}",
            execution_time=f"{milliseconds:.3f}",
            skipping_publish_num=self.failures,
        )
        if fault:
            if self.failures >= settings.max_skipped:
                self.status.warn(f"lost: no pose for {self.failures} scans; publish initialpose")
            raise InputError(f"no pose: {fault}")
        if correction > settings.max_correction:
            self.status.warn(f"the match is {correction:.1f} m from its guess")
        if milliseconds > settings.max_milliseconds and self.motion.confirmed:
            self.status.warn(f"matching took {milliseconds:.0f} ms")
        return found

    def _too_near(self, points: Any) -> str:
        if not (needed := self.settings.required_distance):
            return ""
        reach = np.linalg.norm(measured(self.runtime.memory.read(points)), axis=1).max(initial=0)
        return (
            "" if reach >= needed else f"the scan reaches {reach:.1f} m, and required_distance is {needed:g}"
        )

    def _mounting(self, frame: str) -> np.ndarray:
        """T_base_sensor, from tf2, else from `sensor_pose`."""
        given, base = self._sensor_pose, self.settings.base_frame
        if _frames.HAS_TF2 and frame not in ("", base):
            try:
                return self.frames.lookup(base, frame)
            except InputError:
                if given is None:
                    raise
        if given is None and frame != base and not self.motion.confirmed:
            self.get_logger().warning(
                f'taking "{frame}" to be at "{base}": tf2_ros is not installed and sensor_pose is not set',
                once=True,
            )
        return np.eye(4) if given is None else given

    def configure(self, settings: Settings) -> None:
        if settings.covariance_type > 1:
            self.status.warn(
                f"covariance_estimation_type {settings.covariance_type} is not supported; using 1"
            )
        if settings.initial_pose and settings.initial_pose != self._start:
            self.initial = settings.pose("initial_pose")
            self.motion = MotionModel(self.initial)
        self.settings, self._start = settings, settings.initial_pose
        self._sensor_pose = settings.pose("sensor_pose")

    def on_initial_pose(self, message: PoseWithCovarianceStamped) -> None:
        if (place := self._place("initialpose", message)) is not None:
            self.initial, self.motion = place, MotionModel(place)
            self.filtered.clear()

    def on_filter(self, message: PoseWithCovarianceStamped) -> None:
        if (place := self._place("ekf_pose_with_covariance", message)) is not None:
            self.filtered.add(_frames.seconds(message.header), place)

    def _place(self, topic: str, message: PoseWithCovarianceStamped) -> np.ndarray | None:
        try:
            if message.header.frame_id not in ("", self.settings.map_frame):
                raise InputError(f'its frame is "{message.header.frame_id}", not "{self.settings.map_frame}"')
            return _frames.matrix(message.pose.pose.position, message.pose.pose.orientation)
        except InputError as error:
            self.status.reject(f"rejected a pose on {topic}: {error}")
            return None

    def trigger(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        self.running, response.success = request.data, True
        self.status.values["is_activated"] = self.running
        if self.running:
            self.filtered.clear()
        return response

    def restart(self) -> None:
        """Time has jumped back, as when a bag loops: the vehicle is where it started, or where it was."""
        self.motion = MotionModel(self.initial, self.motion.last)
        self.frames.forget()

    def _name_unsupported_parameters(self) -> None:
        if unknown := sorted(self.unused_parameters()):
            self.get_logger().warning(
                f"these parameters are not supported, and have no effect: {', '.join(unknown)}"
            )


def main() -> None:
    run(Ndt)


if __name__ == "__main__":
    main()
