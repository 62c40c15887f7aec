"""Short seeded drives. `accel-ros bench localisation` makes long ones."""

import numpy as np
import pytest
from lidar import error, rigid

from accel_ros import NdtMatcher
from accel_ros.ndt.localiser import Localiser, Policy
from accel_ros.simulation.drive import Drive, Faults
from accel_ros.simulation.scenes import Corridor, Town, Warehouse
from accel_ros.simulation.trial import follow, recovery
from accel_ros.stages.cloud import DeviceCloud


def mapped(runtime, scene):
    return scene, NdtMatcher(runtime, scene.map())


@pytest.fixture(scope="module")
def town(cpu):
    return mapped(cpu, Town(5))


@pytest.fixture(scope="module")
def racks(cpu):
    """Every bay is the same, and the end walls are out of sight."""
    return mapped(cpu, Warehouse(5, empty=0, hall=170))


def drive(place, seconds, **faults):
    scene, matcher = place
    outcomes = follow(matcher, Drive(scene, Faults(**faults), seed=5), seconds)
    assert not [outcome for outcome in outcomes if outcome.misleading]
    return outcomes


def update(localiser, matcher, stamp, points, mounting=None):
    return localiser.update(matcher, stamp, DeviceCloud.upload(matcher.runtime, points), mounting)


@pytest.mark.parametrize("place", ["town", "racks"])
def test_the_track_holds_through_odd_stamps(request, place):
    faults = {"early": (0.5,), "late": (0.9,), "repeated": (1.3,), "stalls": ((1.7, 2.2),)}
    outcomes = drive(request.getfixturevalue(place), 2.6, **faults)
    assert all(outcome.published and outcome.error < 0.5 for outcome in outcomes)


def test_one_wild_stamp_costs_no_more_than_its_own_scan(racks):
    scene, matcher = racks
    localiser = Localiser()
    localiser.start(scene.pose(0))
    wild = {12: -0.9, 15: 3.0, 18: -1.5}
    for index, sweep in enumerate(Drive(scene, seed=5).sweeps(2.1)):
        estimate = update(localiser, matcher, sweep.stamp + wild.get(index, 0), sweep.points)
        assert index in wild or (estimate.match.converged and error(estimate.pose, sweep.truth)[0] < 0.5)


@pytest.mark.parametrize("fault", ["blocked", "gaps", "blind"])
def test_poses_come_again_within_a_second_of_a_clear_view(town, fault):
    span = 1.2 if fault == "blocked" else 3.0
    assert recovery(drive(town, 1.6 + span, **{fault: ((0.6, 0.6 + span),)}), 0.6 + span) < 1


def test_after_a_gap_among_equal_racks_there_is_no_pose(racks):
    outcomes = drive(racks, 3.3, gaps=((0.5, 3.0),))
    assert [outcome.published for outcome in outcomes] == [True] * 5 + [False] * 3


def test_after_a_gap_an_end_wall_tells_the_racks_apart(cpu):
    assert recovery(drive(mapped(cpu, Warehouse(5, empty=0)), 3.5, gaps=((0.5, 3.0),)), 3.0) < 0.5


def test_a_start_one_rack_off_has_a_covariance_that_covers_the_truth(racks):
    scene, matcher = racks
    localiser = Localiser()
    localiser.start(rigid(scene.boxes[5, 0] - scene.boxes[4, 0]) @ scene.pose(0.5))
    for index in range(3):
        estimate = update(localiser, matcher, index / 10, scene.scan(scene.pose(0.5)))
        assert estimate.match.converged and "ambiguous" in estimate.doubt
        assert 2 < error(estimate.pose, scene.pose(0.5))[0] < 3 * estimate.covariance[0, 0] ** 0.5


def test_cabinets_place_a_drive_along_a_corridor(cpu):
    outcomes = drive(mapped(cpu, Corridor(5)), 2.0)
    assert all(outcome.published for outcome in outcomes)
    assert np.median([outcome.error for outcome in outcomes]) < 0.1


def test_a_bare_corridor_holds_the_prediction_from_a_measured_twist(cpu):
    scene, matcher = mapped(cpu, Corridor(5, cabinets=False))
    localiser, deviations = Localiser(), []
    localiser.start(rigid(0, 0, 0.7))
    for index in range(12):
        localiser.add_twist(index / 10, np.array([2.0, 0, 0, 0, 0, 0]))
        estimate = update(localiser, matcher, index / 10, scene.scan(rigid(index / 5, 0, 0.7)))
        assert estimate.match.converged and error(estimate.pose, rigid(index / 5, 0, 0.7))[0] < 0.1
        deviations.append(np.sqrt(estimate.covariance.diagonal()[:2]))
    assert deviations[-1][0] > deviations[1][0] > 1 and deviations[-1][1] < 0.1


def test_deskewing_removes_the_error_of_a_fast_drive_with_an_offset_sensor(town):
    scene, matcher = town
    route, mounting, errors = Drive(scene, seed=5), rigid(1.5, 0.3, 1.8, yaw=2.0), {}
    for deskew in (True, False):
        localiser = Localiser(Policy(deskew=deskew))
        localiser.start(route.pose(0) @ np.linalg.inv(mounting))
        for sweep in route.sweeps(0.7):
            estimate = update(localiser, matcher, sweep.stamp, sweep.points, mounting)
        errors[deskew] = error(estimate.pose @ mounting, sweep.truth)[0]
    assert errors[True] < 0.1 and errors[False] > 0.2


@pytest.mark.parametrize("lap", [0.0, 0.03])
def test_when_time_jumps_back_the_vehicle_is_at_its_start_or_where_it_was(town, lap):
    scene, matcher = town
    localiser = Localiser()
    localiser.start(scene.pose(0))
    for index in range(7):
        update(localiser, matcher, 100 + index / 10, scene.scan(scene.pose(index * 0.005)))
    estimate = update(localiser, matcher, 50, scene.scan(scene.pose(lap)))
    assert estimate.match.converged and error(estimate.pose, scene.pose(lap))[0] < 0.1


def test_the_state_follows_the_track(town):
    scene, matcher = town
    localiser = Localiser()
    localiser.start(scene.pose(0))
    states = [localiser.state]
    for index, points in enumerate([scene.scan(scene.pose(0)), np.zeros((0, 3)), scene.scan(scene.pose(0))]):
        update(localiser, matcher, index / 10, points)
        states.append(localiser.state)
    assert states == ["starting", "tracking", "recovering", "tracking"]
