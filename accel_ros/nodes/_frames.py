"""Poses in messages, and transforms from tf2 where it is installed."""

import time
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Pose, Quaternion, Transform, TransformStamped, Vector3
from rclpy.duration import Duration
from rclpy.time import Time

from accel_ros.errors import InputError
from accel_ros.geometry import pose

try:
    import tf2_ros
except ImportError:
    tf2_ros = None
try:
    from tf2_msgs.msg import TFMessage
except ImportError:
    TFMessage = None

HAS_TF2 = tf2_ros is not None
PATIENCE = 10.0  # s


class Frames:
    """It subscribes at the first look-up, since listening to /tf in Python is costly."""

    def __init__(self, node: Any) -> None:
        self._node = node
        self._listener: Any = None
        self._mountings: dict[tuple[str, str], np.ndarray | InputError] = {}
        self._asked_at = 0.0  # when the listener subscribed
        self._retired: list[Any] = []
        self._alarm: Any = None

    def lookup(self, target: str, source: str, stamp: Any = None) -> np.ndarray:
        """T_target_source at `stamp`, or the latest."""
        found = self._lookup(target, source, stamp).transform
        return matrix(found.translation, found.rotation)

    def mounting(self, target: str, source: str, optional: bool = False) -> np.ndarray:
        """The latest T_target_source. Once that proves static, it is kept and the listening stops.

        For an `optional` one, the listening also stops if none has come within PATIENCE.
        """
        if (target, source) not in self._mountings:
            try:
                found = self._lookup(target, source, None)
            except InputError as error:
                if not (optional and time.monotonic() > self._asked_at + PATIENCE):
                    raise
                self._mountings[target, source] = error
            else:
                transform = matrix(found.transform.translation, found.transform.rotation)
                if seconds(found.header):  # tf2 gives a chain of static transforms no stamp
                    return transform
                self._mountings[target, source] = transform
            self._stop_listening()
        known = self._mountings[target, source]
        if isinstance(known, InputError):
            raise InputError(str(known))
        return known

    def _stop_listening(self) -> None:
        """Only the executor's thread may destroy a subscription, so a guard condition hands that over."""
        if self._listener is None:  # tf2 is not installed
            return
        self._retired.append(self._listener)
        self._listener = None
        if self._alarm is None:
            self._alarm = self._node.create_guard_condition(self._unsubscribe)
        self._alarm.trigger()

    def _unsubscribe(self) -> None:
        while self._retired:
            self._retired.pop().unregister()

    def _lookup(self, target: str, source: str, stamp: Any) -> Any:
        if not HAS_TF2:
            raise InputError(
                f'the transform from "{source}" to "{target}" needs tf2_ros, which is not installed'
            )
        # Waiting for the latest helps only at the start. Later it would hold up every frame that has none.
        patience = Duration(seconds=0.1 if stamp is not None or self._listener is None else 0)
        if self._listener is None:
            self._listener = tf2_ros.TransformListener(tf2_ros.Buffer(), self._node)
            self._asked_at = time.monotonic()
        when = Time() if stamp is None else Time.from_msg(stamp)
        try:
            return self._listener.buffer.lookup_transform(
                target.lstrip("/"), source.lstrip("/"), when, patience
            )
        except tf2_ros.TransformException as error:
            raise InputError(f'no transform from "{source}" to "{target}": {error}') from None

    def forget(self) -> None:
        """For when time has jumped back: tf2 ignores transforms far older than those that it holds."""
        if self._listener is not None:
            self._listener.buffer.clear()


def same(first: str, second: str) -> bool:
    """ROS 1's frames began with a slash, and converted bags and maps still do."""
    return first.lstrip("/") == second.lstrip("/")


def require(header: Any, frame: str) -> None:
    """A message must be in this frame, or name none."""
    if header.frame_id and not same(header.frame_id, frame):
        raise InputError(f'its frame is "{header.frame_id}", not "{frame}"')


def seconds(header: Any) -> float:
    return header.stamp.sec + header.stamp.nanosec / 1e9


def matrix(p: Any, q: Any) -> np.ndarray:
    return pose.from_quaternion((p.x, p.y, p.z), (q.x, q.y, q.z, q.w))


def pose_message(transform: np.ndarray) -> Pose:
    x, y, z = transform[:3, 3].tolist()
    rotation = dict(zip("xyzw", pose.quaternion(transform).tolist(), strict=True))
    return Pose(position=Point(x=x, y=y, z=z), orientation=Quaternion(**rotation))


def tf_message(header: Any, child: str, child_pose: Pose) -> Any:
    position = child_pose.position
    translation = Vector3(x=position.x, y=position.y, z=position.z)
    link = Transform(translation=translation, rotation=child_pose.orientation)
    return TFMessage(transforms=[TransformStamped(header=header, child_frame_id=child, transform=link)])
