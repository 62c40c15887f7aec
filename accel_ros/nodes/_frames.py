"""Poses in messages, and transforms from tf2 where it is installed."""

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


class Frames:
    """It subscribes at the first look-up, since listening to /tf in Python is costly."""

    def __init__(self, node: Any) -> None:
        self._node = node
        self._listener: Any = None

    def lookup(self, target: str, source: str, stamp: Any = None) -> np.ndarray:
        """T_target_source at `stamp`, or the latest."""
        if not HAS_TF2:
            raise InputError(
                f'the transform from "{source}" to "{target}" needs tf2_ros, which is not installed'
            )
        # Waiting for the latest helps only at the start. Later it would hold up every frame that has none.
        patience = Duration(seconds=0.1 if stamp is not None or self._listener is None else 0)
        if self._listener is None:
            self._listener = tf2_ros.TransformListener(tf2_ros.Buffer(), self._node)
        time = Time() if stamp is None else Time.from_msg(stamp)
        try:
            found = self._listener.buffer.lookup_transform(target, source, time, patience)
        except tf2_ros.TransformException as error:
            raise InputError(f'no transform from "{source}" to "{target}": {error}') from None
        return matrix(found.transform.translation, found.transform.rotation)

    def forget(self) -> None:
        """For when time has jumped back: tf2 ignores transforms far older than those that it holds."""
        if self._listener is not None:
            self._listener.buffer.clear()


def seconds(header: Any) -> float:
    return header.stamp.sec + header.stamp.nanosec / 1e9


def matrix(p: Any, q: Any) -> np.ndarray:
    return pose.from_quaternion((p.x, p.y, p.z), (q.x, q.y, q.z, q.w))


def pose_message(place: np.ndarray) -> Pose:
    x, y, z = place[:3, 3].tolist()
    turn = dict(zip("xyzw", pose.quaternion(place).tolist(), strict=True))
    return Pose(position=Point(x=x, y=y, z=z), orientation=Quaternion(**turn))


def tf_message(header: Any, child: str, place: Pose) -> Any:
    shift = Vector3(x=place.position.x, y=place.position.y, z=place.position.z)
    link = Transform(translation=shift, rotation=place.orientation)
    return TFMessage(transforms=[TransformStamped(header=header, child_frame_id=child, transform=link)])
