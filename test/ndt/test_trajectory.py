import pytest
from lidar import rigid

from accel_ros.ndt.trajectory import Trajectory


def trajectory(*stops):
    made = Trajectory()
    for time, x in stops:
        made.add(time, rigid(x))
    return made


@pytest.mark.parametrize(("time", "x"), [(10.25, 0.5), (11.5, 4), (12.5, 8), (9.5, -1)])
def test_poses_are_interpolated_and_briefly_extrapolated(time, x):
    assert trajectory((10, 0), (11, 2), (12, 6)).at(time, timeout=1) == pytest.approx(rigid(x))


def test_stale_poses_give_nothing():
    assert trajectory().at(1, 1) is None and trajectory((10, 0), (11, 2)).at(12.1, 1) is None


def test_a_jump_or_a_long_gap_gives_the_nearest_pose():
    assert trajectory((10, 0), (11, 50)).at(10.6, 1, max_jump=10) == pytest.approx(rigid(50))
    assert trajectory((10, 0), (20, 5)).at(20.5, 1) == pytest.approx(rigid(5))


def test_a_pose_from_the_past_replaces_what_followed_it():
    assert trajectory((10, 0), (11, 2), (3, 7), (3, 8)).at(3.5, 100) == pytest.approx(rigid(8))


def test_a_slightly_earlier_pose_joins_the_others():
    assert trajectory((10, 0), (10.2, 2), (10.1, 1)).at(10.3, 1) == pytest.approx(rigid(3))


def test_two_close_stamps_give_no_wild_speed():
    assert trajectory((10, 0), (10.099, 0.5), (10.1, 1)).at(10.2, 1) == pytest.approx(rigid(2))
    assert trajectory((10.099, 0.5), (10.1, 1)).at(10.2, 1) == pytest.approx(rigid(1))
