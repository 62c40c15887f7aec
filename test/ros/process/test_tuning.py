import fcntl
import mmap
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from ros_rig import image_array, image_message
from sensor_msgs.msg import Image

from accel_ros.ros.process import shared_memory, tuning

PIXELS = np.random.default_rng(4).integers(0, 256, (480, 640), np.uint8)


def test_the_users_own_settings_win(monkeypatch):
    monkeypatch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", "mine.xml")
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "1000000")
    assert tuning.settings() == ({}, "")


def test_a_sweep_removes_only_our_segments_and_only_those_of_the_dead(tmp_path, monkeypatch):
    monkeypatch.setattr(shared_memory, "FOLDER", tmp_path)

    def segment(library="fastrtps", size=70_255_136, lock=True):
        path = tmp_path / f"{library}_{os.urandom(8).hex()}"
        path.touch()
        os.truncate(path, size)
        if lock:
            path.with_name(f"{path.name}_el").touch()
        return path

    alive, in_use = segment(), segment(lock=False)
    segment(size=549_408), segment(size=100 << 20), segment("fastcache", lock=False)  # other programs'
    kept, lock_file = set(tmp_path.iterdir()), tmp_path / f"{alive.name}_el"
    segment(), segment("fastdds"), segment(lock=False)
    with lock_file.open() as lock, in_use.open("r+") as file, mmap.mmap(file.fileno(), 1):
        fcntl.flock(lock, fcntl.LOCK_EX)
        shared_memory.sweep()
    assert set(tmp_path.iterdir()) == kept


@pytest.mark.parametrize("setting", ["ROS_LOCALHOST_ONLY=1", "ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST"])
def test_loopback_mode_gets_no_second_udp_transport(monkeypatch, setting):
    monkeypatch.delenv("ROS_AUTOMATIC_DISCOVERY_RANGE", raising=False)
    monkeypatch.setenv(*setting.split("="))
    monkeypatch.setattr(shared_memory, "fault", lambda: "")
    profile = Path(tuning.settings()[0]["FASTDDS_DEFAULT_PROFILES_FILE"]).read_text()
    assert "SHM" in profile and "UDP" not in profile


def test_a_participant_of_another_vendor_is_no_sign_of_a_private_shared_memory(monkeypatch, tmp_path):
    """Cyclone DDS takes the standard's ports too, and answers with its own vendor id."""
    monkeypatch.setattr(shared_memory, "FOLDER", tmp_path)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as cyclone, ThreadPoolExecutor() as pool:
        monkeypatch.setenv("ROS_DOMAIN_ID", "19")
        cyclone.bind(("127.0.0.1", 7400 + 250 * 19 + 10))
        cyclone.settimeout(60)
        fault = pool.submit(shared_memory.fault)
        announcement, sender = cyclone.recvfrom(1000)
        cyclone.sendto(announcement[:6] + b"\x01\x10" + announcement[8:], sender)
        assert fault.result() == ""


def test_any_command_can_run_with_the_tuning(rig):
    command = rig.run(
        [sys.executable, "-m", "accel_ros.nodes.tuned", "sh", "-c", "env | grep -E '^(MALLOC|FAST)'"]
    )
    assert command.wait() == 0
    assert "MALLOC_MMAP_THRESHOLD_=33554432" in command.log and "_DEFAULT_PROFILES_FILE=/" in command.log


@pytest.mark.parametrize(("size", "reason"), [("64m", "has only 6"), ("1g", "is not shared")])
def test_a_node_with_a_small_or_private_shared_memory_still_connects_and_says_why(rig, need, size, reason):
    need(os.geteuid() == 0, "the right to make mount namespaces")
    private = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        f'mount -t tmpfs -o size={size} shm /dev/shm && exec "$@"',
        "sh",
    ]
    node = rig.start("sample_nodes:Relay", prefix=private)
    camera, results = rig.publisher(Image, "image"), rig.collect(Image, "relayed")
    assert np.array_equal(image_array(rig.ask(camera, image_message(PIXELS, "mono8"), results)), PIXELS)
    assert f"/dev/shm {reason}" in node.log
    assert "deprecated" not in node.log
