import pytest

from accel_ros.ndt.clock import Clock


def last_step(*stamps):
    clock = Clock()
    return [clock.step(stamp) for stamp in (10.0, 10.05, 10.1, 10.15, *stamps)][-1]


def test_a_steady_stamp_is_believed():
    step = last_step(10.202)
    assert step.regular and step.seconds == pytest.approx(0.052) and step.doubt == pytest.approx(0.002)


@pytest.mark.parametrize("stamp", [10.15, 10.151, 10.145, 9.4])
def test_a_repeated_close_or_slightly_earlier_stamp_counts_as_one_period(stamp):
    step = last_step(stamp)
    assert step.seconds == pytest.approx(0.05) and step.doubt == pytest.approx(10.2 - stamp)
    assert not (step.regular or step.looped or step.gap)


def test_a_burst_does_not_change_the_period():
    assert last_step(*(10.5 + 0.001 * index for index in range(12)), 10.561).regular


@pytest.mark.parametrize("odd", [(0.0,), (9.3,), (3600.0,), (10.5, 10.501, 10.502)])
def test_a_stamp_that_is_on_time_again_retracts_the_odd_ones(odd):
    step = last_step(*odd, 10.2 + 0.05 * len(odd))
    assert step.retracts and step.seconds == pytest.approx(0.05) and not (step.gap or step.looped)
    assert not last_step(*odd, odd[-1] + 0.05).retracts


def test_scans_that_are_stamped_in_twos_measure_no_wild_speed():
    clock = Clock()
    steps = [clock.step(index / 10 - index % 2 * 0.08) for index in range(12)]
    assert not any(step.regular for step in steps)
    assert [step.seconds for step in steps[4:]] == pytest.approx([0.1] * 8)


@pytest.mark.parametrize("period", [0.025, 0.2, 1.0])
def test_another_rate_is_known_by_the_third_scan(period):
    clock = Clock()
    assert [clock.step(index * period) for index in range(3)][-1].regular


def test_only_a_real_jump_back_is_a_loop_and_only_a_long_wait_a_gap():
    assert last_step(7.0).looped and last_step(12.0).gap and not last_step(10.25).gap
