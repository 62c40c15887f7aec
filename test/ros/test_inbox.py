import random
import time

import pytest

from accel_ros.ros.flow import backlog as inbox
from accel_ros.ros.flow.backlog import Frame, Inbox

MS = 1_000_000


class Bench:
    def __init__(self, is_setting, size=10, slop=0.0):
        self.dropped = 0
        self.inbox = Inbox(is_setting, size, slop, self.drop)

    def drop(self, frames, why):
        self.dropped += frames

    def put(self, position, *stamps):
        for stamp in stamps:
            self.inbox.put(position, Frame(stamp * MS, None, stamp))

    def take(self):
        return [frame.value for frame in self.inbox.take().frames]

    def drain(self):
        jobs = []
        while not self.inbox.empty:
            jobs.append(self.take())
        return jobs


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(inbox, "BURST_SECONDS", 1e3)
    monkeypatch.setattr(inbox, "NEARER_SECONDS", 1e3)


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
    bench.put(0, 1, 2, 3)
    monkeypatch.setattr(inbox, "BURST_SECONDS", 0)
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
    assert bench.inbox.empty
    bench.put(0, 20)
    assert (bench.drain(), bench.dropped) == ([[20, 18]], 2)


def test_nearest_pairing_does_not_wait_for_ever():
    bench = Bench([False, False], slop=0.01)
    bench.put(0, 0)
    bench.put(1, 4)
    assert bench.take() == [0, 4]


def test_stamps_further_apart_than_the_slop_never_pair_and_never_pile_up():
    bench = Bench([False, False], size=5, slop=0.004)
    for stamp in range(0, 1000, 10):
        bench.put(0, stamp)
        bench.put(1, stamp + 5)
    assert bench.inbox.empty and bench.dropped >= 190


def test_a_jump_back_in_time_clears_the_queues_and_starts_an_epoch():
    bench = Bench([False, False])
    bench.put(0, 900, 901)
    bench.put(1, 900)
    before = bench.inbox.take().epoch
    bench.put(1, 1, 2)
    bench.put(0, 1)
    job = bench.inbox.take()
    assert [frame.value for frame in job.frames] == [1, 1] and job.epoch != before


def test_a_setting_that_came_once_serves_every_frame_even_those_before_it():
    bench = Bench([True, False])
    bench.put(1, 5, 6)
    bench.put(0, 0)
    assert bench.drain() == [[0, 5], [0, 6]]


def test_a_frame_gets_the_setting_with_its_own_stamp():
    bench = Bench([False, True])
    bench.put(1, 1, 2, 3)
    bench.put(0, 1, 2)
    assert bench.drain() == [[1, 1], [2, 2]]


def test_a_frame_whose_setting_is_late_waits_a_while_for_it():
    bench = Bench([False, True])
    bench.put(1, 1)
    start = time.monotonic()
    bench.put(0, 1, 2)
    assert bench.drain() == [[1, 1], [2, 1]]
    assert time.monotonic() - start >= inbox.SETTING_SECONDS
