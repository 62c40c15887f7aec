"""Graphs of processes that pass handles, beside the same graphs in rclpy and OpenCV."""

from collections.abc import Iterator

import numpy as np

from accel_ros.bench.measure import Result, Session, Skipped, Timing
from accel_ros.bench.stream import Chain, latencies, missing

STAGES = ("rectify", "convolution", "resize")
FIVE = "five processes, 1080p rgb8"
GPU_RATE = 1000  # frames a second


def run(session: Session) -> Iterator[Result | Skipped]:
    if reason := missing():
        yield Skipped("graphs of processes", reason)
        return
    with Chain(session, "accelerated") as ours, Chain(session, "ordinary") as peer:
        our_time, peer_time = latencies(session, ours, peer)
    yield Result("one hop, 1080p rgb8", our_time, "an Image on defaults", peer_time, 15)

    on_cpu = session.runtime.device.type == "cpu"
    with Chain(session, "ordinary", STAGES, ours=False) as peer:
        for ends, target in (("accelerated", 5.0), ("ordinary", 2.5)):
            with Chain(session, ends, STAGES) as ours:
                our_time, peer_time = latencies(session, ours, peer)
                workload = f"{FIVE}, {ends} source and sink"
                yield Result(workload, our_time, "rclpy and OpenCV", peer_time, target if on_cpu else None)
                if ends == "accelerated" and not on_cpu:
                    yield _at_full_rate(session, ours)


def _at_full_rate(session: Session, chain: Chain) -> Result:
    chain.stream(GPU_RATE // 2, 1 / GPU_RATE)  # the pools grow to the frames in flight
    frames = round(3 * session.seconds * GPU_RATE)
    sent, received = chain.stream(frames, 1 / GPU_RATE).T
    note = f"{len(sent)} of {frames} frames arrived, {(len(sent) - 1) / np.ptp(received):.0f} a second"
    return Result(f"{FIVE}, {GPU_RATE} frames a second", Timing.of(received - sent), target=2.0, note=note)
