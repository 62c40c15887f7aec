"""Joins the clouds of several lidars in one frame, and goes on without one that dies or lags."""

import math
from functools import partial

from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from accel_ros.errors import InputError
from accel_ros.nodes._frames import Frames, same, seconds
from accel_ros.ros import AcceleratedNode, run
from accel_ros.stages.cloud import DeviceCloud, transform
from accel_ros.stages.cloud.functions import apply


class Concatenate(AcceleratedNode):
    def __init__(self) -> None:
        super().__init__("concatenate")
        self.topics = self.parameter("topics", None, "The topics of the clouds", fixed=True)
        if not isinstance(self.topics, list) or len(set(self.topics)) < max(2, len(self.topics)):
            raise InputError('the parameter "topics" must list two or more different topics')
        self.frame = self.parameter("target_frame", "", "By default, the first cloud's frame", fixed=True)
        wait = "Seconds that a cloud waits for the others"
        self.timeout = self.parameter("timeout", 0.05, wait, bounds=(0.001, 10), fixed=True)
        self.frames = Frames(self)
        self.waiting: dict[str, DeviceCloud] = {}
        self.newest = -math.inf  # of the stamps in the last result
        self.missing: list[str] = []  # from the last result
        self.result = self.output(PointCloud2, "output")
        self.timer = self.create_timer(self.timeout, self.publish_waiting)
        self.runtime.kernel("accel_ros/cloud")  # now, so that no frame waits for it
        for topic in self.topics:
            self.accelerate(PointCloud2, topic, [], [], partial(self.process, topic), on_reset=self.reset)

    def reset(self) -> None:
        self.newest = -math.inf
        self.frames.forget()

    def process(self, topic: str, cloud: DeviceCloud) -> None:
        header = cloud.header
        if self.is_late(topic, seconds(header)):
            raise InputError(f"{topic} came after the others were published; raise the parameter timeout")
        self.frame = self.frame or header.frame_id
        if not same(header.frame_id, self.frame):
            cloud = transform(cloud, self.frames.lookup(self.frame, header.frame_id, header.stamp))
        if topic in self.waiting:
            self.publish_waiting()
        if not self.waiting:
            self.timer.reset()
        self.waiting[topic] = cloud
        if len(self.waiting) == len(self.topics):
            self.publish_waiting()

    def is_late(self, topic: str, stamp: float) -> bool:
        """Whether a cloud belongs to a result that has gone, and not to the clouds that wait."""
        if stamp < self.newest - self.timeout:
            return True
        distance = abs(stamp - self.newest)
        has_company = any(abs(stamp - seconds(cloud.header)) < distance for cloud in self.waiting.values())
        return topic in self.missing and distance < self.timeout and not has_company

    def publish_waiting(self) -> None:
        """The result has the earliest stamp of its parts."""
        self.timer.cancel()
        clouds = [self.waiting[topic] for topic in self.topics if topic in self.waiting]
        missing = [topic for topic in self.topics if topic not in self.waiting]
        self.waiting = {}
        if not clouds:
            return
        earliest = min((cloud.header for cloud in clouds), key=seconds)
        self.newest = max(seconds(cloud.header) for cloud in clouds)
        self.missing = missing
        if missing:
            self.status.warn(f"publishing without {', '.join(missing)}")
        try:
            joined = apply("concatenate", *clouds)
        except InputError as error:  # the timer has no frame to reject
            self.status.warn(f"cannot join the clouds: {error}")
            return
        joined.header = Header(stamp=earliest.stamp, frame_id=self.frame)
        self.result.publish(joined)


def main() -> None:
    run(Concatenate)


if __name__ == "__main__":
    main()
