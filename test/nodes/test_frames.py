"""tf2_ros has no wheel, so a stand-in records what it is asked."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Quaternion, Transform, TransformStamped, Vector3
from lidar import rigid
from std_msgs.msg import Header

from accel_ros.errors import InputError
from accel_ros.nodes import _frames


@pytest.fixture
def buffer(monkeypatch):
    buffer = Mock()
    tf2_ros = SimpleNamespace(
        Buffer=lambda: buffer,
        TransformListener=lambda buffer, node: SimpleNamespace(buffer=buffer),
        TransformException=LookupError,
    )
    monkeypatch.setattr(_frames, "tf2_ros", tf2_ros)
    monkeypatch.setattr(_frames, "HAS_TF2", True)
    return buffer


def test_a_look_up_gives_the_source_in_the_target_until_time_jumps_back(buffer):
    link = Transform(translation=Vector3(x=1.0), rotation=Quaternion(z=0.5**0.5, w=0.5**0.5))
    buffer.lookup_transform.return_value = TransformStamped(transform=link)
    frames = _frames.Frames(None)
    assert frames.lookup("base", "lidar") == pytest.approx(rigid(1, yaw=1.5707963), abs=1e-6)
    assert buffer.lookup_transform.call_args.args[:2] == ("base", "lidar")
    frames.forget()
    buffer.clear.assert_called_once()


def test_a_broadcast_pose_keeps_its_place_and_its_frames(monkeypatch):
    monkeypatch.setattr(_frames, "TFMessage", SimpleNamespace)
    place = rigid(1, 2, 3, 0.1, 0.2, 3)
    (link,) = _frames.tf_message(Header(frame_id="map"), "child", _frames.pose_message(place)).transforms
    assert (link.header.frame_id, link.child_frame_id) == ("map", "child")
    assert _frames.matrix(link.transform.translation, link.transform.rotation) == pytest.approx(place)


def test_a_missing_mounting_is_waited_for_only_once(buffer):
    buffer.lookup_transform.side_effect = LookupError("no such frame")
    frames = _frames.Frames(None)
    for stamp in (None, None, Time(sec=1)):
        with pytest.raises(InputError, match="no such frame"):
            frames.lookup("base", "lidar", stamp)
    waits = [call.args[3].nanoseconds > 0 for call in buffer.lookup_transform.call_args_list]
    assert waits == [True, False, True]
