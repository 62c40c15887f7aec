"""The convolution node beside an rclpy node that calls OpenCV, from publish to receipt."""

from collections.abc import Iterator

from accel_ros.bench.measure import Result, Session, Skipped
from accel_ros.bench.stream import Chain, latencies, missing

WORKLOAD = "convolution node, 1080p rgb8, general 5x5"
PEER = "rclpy and OpenCV"


def run(session: Session) -> Iterator[Result | Skipped]:
    if reason := missing():
        yield Skipped(WORKLOAD, reason)
        return
    for ends, label, target in (("tuned", "tuned", 1.5), ("ordinary", "untuned", None)):
        with (
            Chain(session, ends, ["convolution"]) as ours,
            Chain(session, ends, ["convolution"], False) as peer,
        ):
            our_time, peer_time = latencies(session, ours, peer)
        yield Result(f"{WORKLOAD}, {label} endpoints", our_time, PEER, peer_time, target)
