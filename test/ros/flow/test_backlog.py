import random
import time

import pytest
from paired_streams import recording, reference

from accel_ros.ros.flow import backlog
from accel_ros.ros.flow.backlog import Backlog
from accel_ros.ros.flow.input import Frame

MS = 1_000_000


class Bench:
    def __init__(self, is_latched, size=10, slop=0.0, waits=False):
        self.dropped = 0
        self.backlog = Backlog(is_latched, size, slop, waits, self.drop)

    def drop(self, positions, why):
        self.dropped += 1
        self.why = why

    def put(self, position, *stamps, camera=""):
        for stamp in stamps:
            value = f"{camera}{stamp}" if camera else stamp
            self.backlog.add(position, Frame(stamp * MS, camera, None, value, False))

    def take(self):
        """Sleeps for as long as the backlog asks, as a flow does."""
        while not (group := self.backlog.take()) and self.backlog.timeout is not None:
            time.sleep(self.backlog.timeout)
        return group

    def drain(self):
        return [[frame.value for frame in group] for group in iter(self.take, None)]


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(backlog, "BURST_SECONDS", 1e3)


def test_a_burst_is_worked_off_in_order():
    bench = Bench([False])
    bench.put(0, 1, 2, 3)
    assert (bench.drain(), bench.dropped) == ([[1], [2], [3]], 0)


def test_a_full_queue_gives_way_to_the_newest_frame():
    bench = Bench([False], size=3)
    bench.put(0, *range(8))
    assert (bench.drain(), bench.dropped) == ([[7]], 7)


def test_a_lasting_backlog_gives_way_to_the_newest_frame(monkeypatch):
    bench = Bench([False])
    bench.put(0, 0, 1, 2, 3)
    bench.take()
    monkeypatch.setattr(backlog, "BURST_SECONDS", 0)
    assert (bench.drain(), bench.dropped) == ([[3]], 2)


def test_exact_pairing_finds_every_common_stamp_whatever_the_interleaving():
    for seed in range(300):
        chance = random.Random(seed)
        streams = [sorted(chance.sample(range(30), 20)) for _ in range(3)]
        common = sorted(set.intersection(*map(set, streams)))
        order = [position for position in range(3) for _ in range(20)]
        chance.shuffle(order)
        bench = Bench([False] * 3, size=30)
        for position in order:
            bench.put(position, streams[position].pop(0))
        assert bench.drain() == [[stamp] * 3 for stamp in common], seed


def test_nearest_pairing_waits_for_a_nearer_stamp():
    bench = Bench([False, False], slop=20.0)
    bench.put(0, 0, 10)
    bench.put(1, 18)
    assert not bench.backlog.take()
    bench.put(0, 20)
    assert bench.drain() == [[20, 18]]
    bench.backlog.give_up_overtaken()
    assert bench.dropped == 2


def test_nearest_pairing_does_not_wait_for_ever():
    bench = Bench([False, False], slop=0.01)
    bench.put(0, 0)
    bench.put(1, 4)
    assert bench.drain() == [[0, 4]]


def test_stamps_further_apart_than_the_slop_never_pair_and_never_pile_up():
    bench = Bench([False, False], size=5, slop=0.004)
    for stamp in range(0, 1000, 10):
        bench.put(0, stamp)
        bench.put(1, stamp + 5)
    assert not bench.drain() and bench.dropped >= 190


def test_a_jump_back_in_time_clears_the_queues_and_is_reported():
    bench = Bench([False, False])
    bench.put(0, 900, 901)
    bench.put(1, 900)
    assert bench.take() and not bench.backlog.jumped
    bench.put(1, 1, 2)
    bench.put(0, 1)
    group = bench.take()
    assert [frame.value for frame in group] == [1, 1] and bench.backlog.jumped and bench.dropped == 1


def test_a_camera_info_that_came_once_serves_every_frame_even_those_before_it():
    bench = Bench([True, False])
    bench.put(1, 5, 6)
    bench.put(0, 0)
    assert bench.drain() == [[0, 5], [0, 6]]


def test_a_frame_gets_the_camera_info_with_its_own_stamp():
    bench = Bench([False, True])
    bench.put(1, 1, 2, 3)
    bench.put(0, 1, 2)
    assert bench.drain() == [[1, 1], [2, 2]]


def test_a_frame_whose_camera_info_is_late_waits_a_while_for_it():
    bench = Bench([False, True])
    bench.put(1, 1)
    start = time.monotonic()
    bench.put(0, 1, 2)
    assert bench.drain() == [[1, 1], [2, 1]]
    assert time.monotonic() - start >= backlog.CAMERA_INFO_SECONDS


def test_two_cameras_on_one_topic_get_their_own_camera_info_even_if_it_comes_late():
    bench = Bench([False, True])
    bench.put(1, 1, camera="b")
    bench.put(0, 1, camera="a")
    bench.put(0, 1, camera="b")
    assert not bench.backlog.take()
    bench.put(1, 1, camera="a")
    assert bench.drain() == [["a1", "a1"], ["b1", "b1"]]


def test_a_camera_never_borrows_anothers_calibration_but_a_misnamed_one_serves():
    bench = Bench([False, True])
    bench.put(1, 0, camera="b")
    bench.put(0, 1, camera="a")
    assert bench.drain() == [["a1", "b0"]]
    bench.put(0, 2, camera="a")
    bench.put(0, 2, camera="b")
    assert bench.drain() == [["b2", "b0"]] and '"a" has no CameraInfo' in bench.why


@pytest.mark.parametrize("synchronised", [True, False])
def test_a_backlog_that_waits_pairs_as_the_reference_does_with_a_short_queue(synchronised):
    """Frames stay with the transport, as they do in a flow, while the backlog has no room for them."""
    for seed in range(10):
        arrivals, period = recording(random.Random(seed), synchronised=synchronised)
        bench = Bench([False, False], slop=0 if synchronised else 1, waits=True)
        unread, groups = [[], []], []
        for arrival in [*arrivals, *[None] * 60]:
            if arrival:
                unread[arrival[0]].append(arrival[1])
            for position, frames in enumerate(unread):
                while frames and bench.backlog.room(position):
                    stamp, camera, number = frames.pop(0)
                    bench.backlog.add(position, Frame(stamp, camera, None, number, False, 0))
            if group := bench.backlog.take():
                groups.append([frame.value for frame in group])
        expected = [[frame.value for frame in group] for group in reference(arrivals, period / 2)]
        assert sorted(groups + bench.drain()) == expected, seed
