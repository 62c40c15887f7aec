import random
from dataclasses import replace

import numpy as np
import pytest
from paired_streams import recording, reference
from small_bags import CROP, STORE, K, header, image, info, play, record

BOTH = "inputs: [a, b]\nstages: [{op: blend, from: [a, b], alpha: 256, beta: 1, to: uint16}]"


def numbered(stamp, number):
    time = STORE.types["builtin_interfaces/msg/Time"](*divmod(stamp, 10**9))
    message = image(0, np.full((1, 1), number, np.uint8), "mono8")
    return replace(message, header=replace(message.header, stamp=time))


def pairs(run, tmp_path, entries, name="in"):
    record(tmp_path / name, entries)
    assert run(BOTH, name, "-o", f"{name}_out", "--topic", "/t0", "--topic", "/t1") == 0
    return [divmod(m.data.view("u2").item(), 256) for m in play(tmp_path / f"{name}_out")["/t0/blend"]]


@pytest.mark.parametrize("synchronised", [True, False])
def test_gaps_lateness_and_reordering_give_the_pairs_of_a_plain_reference(run, tmp_path, synchronised):
    for seed in range(8):
        arrivals, period = recording(random.Random(seed), synchronised=synchronised)
        entries = [(f"/t{stream}", numbered(frame.stamp, frame.value)) for stream, frame in arrivals]
        expected = [(a.value, b.value) for a, b in reference(arrivals, period / 2)]
        assert sorted(pairs(run, tmp_path, entries, f"in{seed}")) == expected, seed


def test_a_topic_may_be_any_time_late(run, tmp_path):
    entries = [(topic, numbered(n * 10**7, n % 256)) for topic in ("/t0", "/t1") for n in range(600)]
    assert pairs(run, tmp_path, entries) == [(n % 256, n % 256) for n in range(600)]


def test_frames_do_not_pair_across_a_restart_of_time(run, tmp_path, caplog):
    entries = [(topic, numbered(n % 10 * 10**8, n)) for n in range(20) for topic in ("/t0", "/t1")]
    del entries[7]
    assert pairs(run, tmp_path, entries) == [(n, n) for n in range(20) if n != 3]
    assert "/t0 at 0.000 s (message 4)" in caplog.text


def test_two_cameras_on_one_topic_get_their_own_calibrations(run, tmp_path):
    def of(camera, message):
        return replace(message, header=replace(header(0), frame_id=camera))

    infos = [("/camera_info", of(camera, info(0, K * [[n], [n], [1]]))) for n, camera in ((1, "a"), (2, "b"))]
    record(tmp_path / "in", [("/image", of("b", image(0))), *infos, ("/image", of("a", image(0)))])
    assert run(CROP, "in", "-o", "out") == 0
    found = play(tmp_path / "out")["/camera_info"]
    assert [(m.header.frame_id, m.k[0]) for m in found] == [("b", 60), ("a", 30)]
