"""Cyclone DDS gives no sequence numbers, and reports its losses by the `message_lost` event."""

from types import SimpleNamespace
from unittest.mock import Mock

from rclpy.qos import QoSProfile
from sensor_msgs.msg import Image

from accel_ros.ros.transport.poller import EventFd
from accel_ros.ros.transport.route import Overlap, Twin
from accel_ros.ros.transport.subscription import Subscription


def test_overwritten_and_lost_messages_are_counted_without_numbers(rig, monkeypatch):
    """A real subscription, behind a stand-in that hides the numbers and reports three losses."""
    subscription = Subscription(rig.node, Image, "image", QoSProfile(depth=2), EventFd())
    camera = rig.publisher(Image, "image")
    rig.connect(camera)
    real = subscription._handle

    def take_message(*arguments):
        taken = real.take_message(*arguments)
        return taken and (taken[0], taken[1] | {"publication_sequence_number": None})

    with monkeypatch.context() as patch:
        patch.setattr(subscription, "_handle", Mock(take_message=take_message))
        patch.setattr(
            subscription, "_lost_event", Mock(take_event=lambda: SimpleNamespace(total_count_change=3))
        )
        for width in range(10):
            camera.publish(Image(width=width))  # within a process, it has arrived when this returns
        assert [message.width for message, _ in iter(subscription.take, None)] == [8, 9]
        assert subscription.new_losses() == 8
        subscription.ask_for_losses()
        assert [subscription.new_losses(), subscription.new_losses()] == [3, 0]
    subscription.close()


def test_a_handle_cancels_one_unnumbered_twin_and_no_other_message():
    overlap, header = Overlap(), (0, 0, "")
    overlap.expect(100, 1, header)
    assert overlap.cancel(Twin(99, None, header)) is None  # it was sent before the handle
    assert overlap.cancel(Twin(101, None, (0, 0, "another camera"))) is None
    assert overlap.cancel(Twin(102, None, header)) == []
    assert overlap.cancel(Twin(103, None, header)) is None
