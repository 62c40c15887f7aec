"""The `ndt` node's map, which can be replaced while scans are matched to the old one."""

import math
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import asdict

import numpy as np
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from accel_ros.errors import AccelError, InputError
from accel_ros.formats.cloud import positions, read_points
from accel_ros.formats.cloud_message import points_of
from accel_ros.geometry.points import XYZ
from accel_ros.ndt import NdtMatcher
from accel_ros.nodes import _frames
from accel_ros.nodes._ndt_settings import MapSettings, follow
from accel_ros.ros import AcceleratedNode
from accel_ros.ros.messages.cloud import CloudConversion
from accel_ros.ros.transport.listener import Listener

_LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_BRIEFLY = 0.5  # seconds that scans may be held up, so that a small map is in use, or refused, at once
_SHOWN_POINTS = 500_000


class LiveMap:
    def __init__(self, node: AcceleratedNode) -> None:
        self.matcher: NdtMatcher | None = None
        self._node = node
        self._settings: MapSettings
        self._points: np.ndarray | None = None  # kept, so that a new resolution needs no new message
        self._builder = ThreadPoolExecutor(1)
        self._shown = node.create_publisher(PointCloud2, "debug/loaded_pointcloud_map", _LATCHED)
        follow(node, MapSettings, self._configure)
        Listener(node, PointCloud2, "pointcloud_map", self._receive, depth=1, durability=_LATCHED.durability)

    def _configure(self, settings: MapSettings) -> None:
        """A change of another setting keeps the points. Setting the same path reads it again."""
        old = getattr(self, "_settings", settings)
        wanted = settings.path and (settings == old or settings.path != old.path)
        points = read_points(settings.path) if wanted else self._points
        if points is not None:
            self._replace(points, settings)
        self._settings = settings

    def _receive(self, message: PointCloud2) -> None:
        try:
            _frames.require(message.header, self._frame)
            self._replace(positions(points_of(message)), self._settings)
        except InputError as error:
            self._node.status.reject(f"rejected the map on pointcloud_map: {error}")

    @property
    def _frame(self) -> str:
        return self._node.get_parameter("frame.map_frame").value

    def _replace(self, points: np.ndarray, settings: MapSettings) -> None:
        building = self._builder.submit(self._build, points, settings)
        if wait([building], _BRIEFLY if self.matcher else None).done:
            building.result()
        else:
            building.add_done_callback(self._report)
        self._points = points

    def _build(self, points: np.ndarray, settings: MapSettings) -> None:
        options = {key: value for key, value in asdict(settings).items() if key not in ("path", "publish")}
        self.matcher = matcher = NdtMatcher(self._node.runtime, points, **options)
        self._node.status.values.update(map_points=len(points), map_bytes=matcher.map_bytes)
        self._node.get_logger().info(f"matching to a map of {len(points)} points")
        if settings.publish:
            thinned = np.ascontiguousarray(points[:: math.ceil(len(points) / _SHOWN_POINTS)], np.float32)
            message = CloudConversion().to_message(thinned.view(XYZ)[:, 0])
            message.header = Header(frame_id=self._frame)
            self._shown.publish(message)

    def _report(self, building: Future[None]) -> None:
        try:
            building.result()
        except AccelError as error:
            self._node.status.warn(f"still on the old map, because the new one failed: {error}", 60)
