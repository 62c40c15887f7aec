"""Kills the nodes of a running graph at random, with a checksum in each frame."""

import multiprocessing
import os
import random
import signal
import time
from pathlib import Path

import pytest
from sample_nodes import BAD, NEWEST, serve

from accel_ros.ros.process import shared_memory

KILLS = 100


@pytest.mark.timeout(900)
def test_a_hundred_kills_corrupt_no_frame_stall_no_survivor_and_leave_nothing_behind(rig):
    forker = multiprocessing.get_context("forkserver")  # spares each restart the imports
    forker.set_forkserver_preload(["accel_ros.ros", "pytest"])
    counts = {name: forker.RawArray("q", 2) for name in ("left", "right")}
    processes, segments = {}, set()

    def start(name):
        processes[name] = forker.Process(target=serve, args=(name, counts.get(name), rig.env))
        processes[name].start()

    def kill(name):
        process = processes.pop(name)
        assert process.is_alive()
        maps = Path(f"/proc/{process.pid}/maps").read_text().split()
        process.kill()
        process.join()
        segments.update(Path(word) for word in maps if word.startswith(f"{shared_memory.FOLDER}/"))

    def flows(*names):
        """Waits for a frame taken from now on. Older ones may still be queued behind a dead node."""
        now, give_up = time.time_ns(), time.monotonic() + 90
        while any(counts[name][NEWEST] < now for name in names):
            assert all(process.is_alive() for process in processes.values())
            if time.monotonic() > give_up:
                for process in processes.values():
                    os.kill(process.pid, signal.SIGUSR1)
                pytest.fail(f"stalled: {[rig.status(name) for name in processes]}")
            time.sleep(0.005)

    chance = random.Random(6)
    try:
        for name in ("camera", "relay", *counts):
            start(name)
        for _ in range(KILLS // 2):
            flows(*counts)
            time.sleep(chance.uniform(0, 0.02))
            victims = chance.sample(sorted(processes), 2)
            for victim in victims:
                kill(victim)
                if {"camera", "relay"} <= processes.keys():
                    flows(*counts.keys() & processes.keys())
            for victim in victims:
                start(victim)
        flows(*counts)
        assert [count[BAD] for count in counts.values()] == [0, 0]
    finally:
        for name in list(processes):
            kill(name)
        own_maps = Path("/proc/self/maps").read_text()  # the rig hears the nodes' diagnostics
        shared_memory.sweep()
    large = [
        path for path in segments if path.exists() and path.stat().st_size >= shared_memory.SEGMENT_BYTES
    ]
    assert not [path for path in large if str(path) not in own_maps]
