import random

import pytest
from paired_streams import MS, Frame, recording, reference

from accel_ros.pairing import Calibrations, History, Pairer


def pair(arrivals, streams=2, capacity=100, **options):
    """The groups, and the frames that were given up."""
    unpaired = []
    pairer = Pairer(streams, capacity, lambda stream, frame: unpaired.append(frame), **options)
    groups = [group for stream, frame in arrivals for group in pairer.add(stream, frame)]
    groups += pairer.settle()
    pairer.give_up()
    return [tuple(group) for group in groups], unpaired


def stamps(*arrivals, **options):
    """As `pair`, for (stream, milliseconds)."""
    groups, unpaired = pair([(stream, Frame(ms * MS, "", stream)) for stream, ms in arrivals], **options)
    return [[frame.stamp // MS for frame in group] for group in groups], len(unpaired)


@pytest.mark.parametrize("synchronised", [True, False])
@pytest.mark.parametrize("reordered", [False, True])
def test_gaps_lateness_and_reordering_give_the_groups_of_a_plain_reference(synchronised, reordered):
    for seed in range(40):
        chance = random.Random(seed)
        streams = chance.choice([2, 3])
        arrivals, period = recording(chance, streams, synchronised, reordered)
        groups, unpaired = pair(arrivals, streams)
        expected = reference(arrivals, period / 2)
        assert (sorted(groups) if reordered else groups) == expected, seed
        accounted = [*unpaired, *(frame for group in groups for frame in group)]
        assert sorted(accounted) == sorted(frame for _, frame in arrivals), seed


def test_an_equal_stamp_wins_over_a_near_one_that_came_first():
    assert stamps((0, 0), (1, 0), (0, 100), (1, 99), (1, 100)) == ([[0, 0], [100, 100]], 1)


def test_a_slow_stream_takes_the_nearest_frames_of_a_quick_one():
    quick = [(0, ms) for ms in range(0, 300, 10)]
    arrivals = sorted([*quick, (1, 14), (1, 117), (1, 221)], key=lambda arrival: arrival[1])
    assert stamps(*arrivals) == ([[10, 14], [120, 117], [220, 221]], 27)


def test_the_slop_bounds_the_tolerance():
    arrivals = [(stream, ms + 4 * stream) for ms in (0, 100) for stream in (0, 1)]
    assert stamps(*arrivals, slop=0.004) == ([[0, 4], [100, 104]], 0)
    assert stamps(*arrivals, slop=0.003) == stamps(*arrivals, slop=0) == ([], 4)


def test_frames_with_no_stamps_pair_in_their_order():
    arrivals = [(stream, Frame(0, "", (stream, n))) for stream in (0, 1) for n in range(3)]
    groups, _ = pair(arrivals)
    assert [[frame.value for frame in group] for group in groups] == [[(0, n), (1, n)] for n in range(3)]


def test_a_late_stream_keeps_its_partners_across_a_loop_but_leftovers_go():
    before = [(0, 9000), (0, 9010), (0, 9020), (0, 0), (1, 9000), (1, 9020), (1, 0)]
    assert stamps(*before, (1, 9010)) == ([[9000, 9000], [9020, 9020], [0, 0]], 2)


def test_cameras_that_share_their_topics_pair_with_themselves():
    order = [(0, "a"), (0, "b"), (1, "b"), (1, "a")]
    groups, _ = pair([(stream, Frame(ms * MS, camera, 0)) for ms in (0, 30) for stream, camera in order])
    assert [[frame.frame_id for frame in group] for group in groups] == [["b", "b"], ["a", "a"]] * 2


def test_a_frame_gets_its_own_cameras_calibration():
    infos = Calibrations(capacity=2)
    assert infos.find([Frame(1, "a", None)]) is None
    for stamp, camera in [(1, "a"), (1, "b"), (2, "b"), (3, "b")]:
        infos.add(Frame(stamp, camera, f"{camera}{stamp}"))
    asked = [(1, "a"), (3, "a"), (2, "b"), (1, "b"), (2, "misnamed")]
    assert [infos.find([Frame(*frame, None)]).value for frame in asked] == ["a1", "a1", "b2", "b3", "b2"]


@pytest.mark.parametrize(
    ("period", "back", "jumps"), [(100, 5, False), (100, 200, False), (100, 900, True), (1000, 1000, False)]
)
def test_a_frame_out_of_order_is_no_jump_in_time(period, back, jumps):
    history = History()
    for number in range(10):
        history.add(Frame(number * period * MS, "", None))
    assert history.jumps_back(Frame((9 * period - back) * MS, "", None)) == jumps
