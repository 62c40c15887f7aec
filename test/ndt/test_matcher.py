import itertools
from concurrent.futures import ThreadPoolExecutor

import lidar
import numpy as np
import pytest
from lidar import error, moved, rigid
from scipy.spatial import KDTree

from accel_ros import NdtMatcher
from accel_ros.bench.ndt import scattered
from accel_ros.errors import InputError
from accel_ros.ndt.localiser import Localiser
from accel_ros.simulation.scenes import Town
from accel_ros.stages.cloud import DeviceCloud

UTM = rigid(388096, 3948996, 40)


@pytest.fixture(scope="module", params=["velodyne", "room"])
def pair(request, samples):
    return lidar.pair(samples, request.param)


@pytest.fixture(scope="module")
def town():
    town = Town()
    truth = town.pose(0.1)
    map_points = town.map()
    nearby = map_points[np.linalg.norm(map_points - truth[:3, 3], axis=1) < 40]
    return lidar.Pair(nearby, town.scan(truth), truth @ rigid(0.4, 0.3, yaw=0.05), truth, 0.08, 0.3)


@pytest.fixture(scope="module")
def matcher(runtime, town):
    return NdtMatcher(runtime, town.map)


def bits(found):
    return found.transform.tobytes(), found.covariance.tobytes(), found.score, found.iterations


def wild_guesses(truth, count):
    reach = np.array([6, 6, 0.5, 0.1, 0.1, np.pi])
    random = np.random.default_rng(1)
    return [truth @ rigid(*random.uniform(-reach, reach) * random.uniform(0.2, 1)) for _ in range(count)]


@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
def test_the_recorded_pairs_reach_their_reference_poses(runtime, pair, schedule):
    assert pair.reached_by(NdtMatcher(runtime, pair.map, schedule=schedule).align(pair.scan, pair.guess))


def test_guesses_a_metre_and_ten_degrees_off_reach_the_pose(runtime, pair):
    found = NdtMatcher(runtime, pair.map).align_many(pair.scan, scattered(pair.truth, 60, 1.0, 10.0))
    assert sum(map(pair.reached_by, found)) >= 57


def test_no_wrong_pose_is_called_converged(runtime, pair):
    found = NdtMatcher(runtime, pair.map).align_many(pair.scan, wild_guesses(pair.truth, 80))
    wrong = [one for one in found if error(one.transform, pair.truth)[0] > 0.5]
    assert len(wrong) > 10
    assert not any(one.converged for one in wrong)


def test_a_quarter_turn_in_a_square_hall_is_not_called_converged(runtime, data):
    hall = lidar.xyz(data / "lidar/hdl_map2.pcd")
    guesses = [rigid(0.5, 0.5, yaw=turns * np.pi / 2 + 0.05) for turns in range(4)]
    found = NdtMatcher(runtime, hall).align_many(hall[::17], guesses)
    assert [one.converged for one in found] == [True, False, False, False]
    assert any("ambiguous" in one.reason for one in found)


def test_one_neighbour_is_enough_from_a_near_guess(runtime, town):
    assert town.reached_by(NdtMatcher(runtime, town.map, neighbours=1).align(town.scan, town.guess))


def test_a_drive_of_500_noisy_scans_never_loses_track(runtime, data):
    hall, random = lidar.xyz(data / "lidar/hdl_map2.pcd"), np.random.default_rng(0)
    matcher, localiser = NdtMatcher(runtime, hall), Localiser()
    localiser.start(rigid(10.3, 0.2, yaw=np.pi / 2))
    for index in range(500):
        angle = index * np.pi / 125
        truth = rigid(
            10 * np.cos(angle), 11 * np.sin(angle), 0, 0.03 * np.sin(7 * angle), 0, angle + np.pi / 2
        )
        seen = moved(hall[random.integers(len(hall), size=5000)], np.linalg.inv(truth))
        seen = seen[np.linalg.norm(seen, axis=1) < 20]
        scan = np.vstack([seen + random.normal(0, 0.03, seen.shape), random.uniform(-8, 8, (100, 3))])
        found = localiser.update(matcher, index / 10, DeviceCloud.upload(runtime, scan)).match
        assert found.converged, (index, found.reason)
        assert np.less(error(found.transform, truth), (0.08, 0.5)).all()


@pytest.mark.parametrize(("schedule", "resolution"), [("cpu", 1.0), ("cpu", 2.0), ("gpu", 2.0)])
def test_the_two_scores_are_autowares(runtime, town, schedule, resolution):
    scan = town.scan[::3]
    found = NdtMatcher(runtime, town.map, resolution, schedule=schedule).align(scan, town.guess)
    means, precisions = map(np.array, zip(*lidar.gaussians(town.map, resolution).values(), strict=True))
    (d1, d2), placed, scores = lidar.gauss_constants(resolution), moved(scan, found.transform), []
    for point, near in zip(placed, KDTree(means).query_ball_point(placed, resolution), strict=True):
        apart = point - means[near]
        scores.append(-d1 * np.exp(-d2 / 2 * np.einsum("ni,nij,nj->n", apart, precisions[near], apart)))
    assert found.transform_probability == pytest.approx(sum(map(sum, scores)) / len(scan), rel=1e-3)
    assert found.nearest_voxel_likelihood == pytest.approx(
        np.mean([max(s) for s in scores if len(s)]), rel=1e-3
    )


def test_the_same_input_gives_the_same_bits_alone_in_a_batch_and_from_threads(matcher, town):
    guesses = [town.guess, *wild_guesses(town.truth, 5)]
    batch = list(map(bits, matcher.align_many(town.scan, guesses)))
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lambda guess: bits(matcher.align(town.scan, guess)), guesses)) == batch
    assert bits(NdtMatcher(matcher.runtime, town.map).align(town.scan, town.guess)) == batch[0]


def test_a_scan_on_the_device_gives_the_same_bits(matcher, town):
    on_device = matcher.runtime.upload(town.scan)
    assert bits(matcher.align(on_device, town.guess)) == bits(matcher.align(town.scan, town.guess))


def test_relocalising_needs_no_heading(runtime, pair):
    assert pair.reached_by(
        NdtMatcher(runtime, pair.map).relocalise(pair.scan, pair.truth @ rigid(1.2, -1, yaw=2.5))
    )


def test_the_covariance_is_of_the_scans_origin(matcher, town):
    """Moving the origin 30 m along x makes its y as uncertain as a turn about z can make it."""
    shift = np.linalg.inv(town.truth) @ rigid(30) @ town.truth
    near = matcher.align(town.scan, town.guess).covariance
    far = matcher.align(moved(town.scan, np.linalg.inv(shift)), town.guess @ shift).covariance
    assert np.linalg.eigvalsh(near).min() > 0 and near[0, 0] < 0.05**2
    assert far[1, 1] == pytest.approx(near[1, 1] + 60 * near[1, 5] + 900 * near[5, 5], rel=0.1)
    assert far[1, 5] == pytest.approx(near[1, 5] + 30 * near[5, 5], rel=0.1)


def test_a_map_in_utm_gives_the_same_pose(matcher, town):
    far = NdtMatcher(matcher.runtime, moved(town.map.astype(float), UTM))
    expected = UTM @ matcher.align(town.scan, town.guess).transform
    assert np.less(error(far.align(town.scan, UTM @ town.guess).transform, expected), (1e-3, 1e-2)).all()
    placed = moved(town.scan.astype(float), UTM @ town.guess)  # a scan in UTM too
    assert error(far.align(placed).transform @ UTM @ town.guess, expected)[0] < 5e-3


def test_a_map_that_float32_has_rounded_gets_a_warning(cpu, town, caplog):
    for points in (town.map[::4], moved(town.map[::4], UTM)):
        NdtMatcher(cpu, points)
    assert not caplog.text
    NdtMatcher(cpu, points.astype(np.float32))
    assert "steps of 0.25 m" in caplog.text


def test_a_scan_of_another_place_never_converges(cpu, samples):
    street = lidar.thinned(lidar.xyz(samples / "lidar/velodyne_vlp16.pcd"), 0.1)
    found = NdtMatcher(cpu, lidar.pair(samples, "room").map).align_many(street, wild_guesses(np.eye(4), 12))
    assert not any(one.converged for one in found)


def test_the_maps_memory_follows_its_voxels_and_not_its_bounds(matcher, town):
    spread = NdtMatcher(matcher.runtime, np.vstack([town.map, moved(town.map, rigid(20000, 20000, 400))]))
    assert spread.map_bytes == pytest.approx(2 * matcher.map_bytes, rel=0.01)
    assert spread.map_bytes < 100 * len(lidar.voxels(town.map, 1.0)) * 2
    assert bits(spread.align(town.scan, town.guess)) == bits(matcher.align(town.scan, town.guess))


def test_the_most_scattered_map_takes_under_200_megabytes_for_ten_million_points(cpu):
    """Every voxel, fine or coarse, has just the points that it needs."""
    corners = 8 * np.array([*np.ndindex(20, 20, 2)])[:, None, None] + [[[0, 0, 0]], [[1, 0, 0]]]
    points = (corners + np.random.default_rng(0).uniform(0.1, 0.9, (800, 2, 6, 3))).reshape(-1, 3)
    assert 12 < NdtMatcher(cpu, points).map_bytes / len(points) < 20


def test_points_that_are_no_measurement_are_ignored(matcher, town):
    junk = np.repeat([[np.nan, 1, 1], [1, np.inf, 1], [1, 1, -np.inf], [0, 0, 0]], 3000, axis=0)
    clean = matcher.align(town.scan, town.guess)
    dirty = NdtMatcher(matcher.runtime, np.vstack([junk, town.map]))
    found = dirty.align(np.vstack([junk, town.scan, [[1e30, 0, 0], [1e300, 0, 0]]]), town.guess)
    assert found.converged and error(found.transform, clean.transform)[0] < 0.01
    assert found.transform_probability == pytest.approx(clean.transform_probability, rel=0.01)


@pytest.mark.parametrize("scan", [[], np.empty((0, 3)), np.zeros((50, 3)), np.full((50, 3), np.nan)])
def test_an_empty_scan_is_reported(matcher, town, scan):
    found = matcher.align(scan, town.guess)
    assert not found.converged and "empty" in found.reason
    assert found.transform == pytest.approx(town.guess)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_few_points_do_not_converge(matcher, town, count):
    assert not matcher.align(town.scan[:: len(town.scan) // count][:count], town.truth).converged


def test_a_guess_far_from_the_map_is_reported(matcher, town):
    found = matcher.align(town.scan, rigid(10_000))
    assert not found.converged and "overlap" in found.reason
    assert np.isfinite(found.transform).all() and found.covariance.diagonal().min() > 1e5


def test_a_scan_of_one_plane_is_reported(matcher, town):
    ground = town.scan[np.abs(moved(town.scan, town.truth)[:, 2]) < 0.05]
    found = matcher.align(ground, town.truth)
    assert not found.converged and "plane" in found.reason


def hall(count, half, faces):
    """Points on faces of a box whose walls lie on the boundaries of voxels."""
    points = np.random.default_rng(count).uniform(-1, 1, (count, 3))
    for start, (axis, side) in enumerate(faces):
        points[start :: len(faces), axis] = side
    return points * half


def test_a_featureless_corridor_keeps_the_guess_along_it_and_says_so_in_the_covariance(runtime):
    sides = list(itertools.product((1, 2), (-1, 1)))
    found = NdtMatcher(runtime, hall(60000, (40, 2, 1.5), sides)).align(
        hall(5000, (15, 2, 1.5), sides), rigid(1, 0.3)
    )
    assert found.converged and error(found.transform, rigid(1))[0] < 0.05
    along, *across = np.sqrt(found.covariance.diagonal()[:3])
    assert along > 3 and max(across) < 0.1


def test_walls_on_the_boundaries_of_voxels_do_not_trap_the_search(runtime):
    sides = list(itertools.product((0, 1, 2), (-1, 1)))
    matcher = NdtMatcher(runtime, hall(50000, (10, 6, 2), sides))
    for found in matcher.align_many(hall(5000, (10, 6, 2), sides), scattered(np.eye(4), 10, 1.0, 10.0)):
        assert found.converged and error(found.transform, np.eye(4))[0] < 0.05


def test_relocalising_in_a_symmetric_hall_is_ambiguous(runtime):
    sides = list(itertools.product((0, 1, 2), (-1, 1)))
    found = NdtMatcher(runtime, hall(50000, (10, 6, 2), sides)).relocalise(
        hall(5000, (10, 6, 2), sides), (0, 0, 0)
    )
    assert not found.converged and "180 degrees" in found.reason


def test_running_out_of_iterations_is_reported(runtime, town):
    found = NdtMatcher(runtime, town.map, max_iterations=1).align(town.scan, town.guess)
    assert (found.converged, found.iterations, found.reason) == (False, 1, "still moving after 1 iterations")


@pytest.mark.parametrize(
    ("guess", "cause"),
    [
        (np.eye(3), "4 x 4"),
        ("identity", "4 x 4"),
        (np.full((4, 4), np.nan), "finite"),
        (rigid(1, 2, 3).T, "transposed"),
        (np.diag([2, 2, 2, 1]), "rigid"),
        (np.diag([1, 1, -1, 1]), "rigid"),
        (rigid(1e12), "limit"),
    ],
)
def test_a_bad_guess_is_refused(matcher, town, guess, cause):
    with pytest.raises(InputError, match=cause):
        matcher.align(town.scan, guess)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"map_points": np.empty((0, 3))}, "0 usable points"),
        ({"map_points": np.ones((9, 4))}, "N x 3"),
        ({"map_points": [[1, 2, 3], [1]]}, "N x 3"),
        ({"map_points": np.full((9, 3), 1e20)}, "limit"),
        ({"resolution": 0.01}, "larger resolution"),
        ({"resolution": 0}, "resolution must be"),
        ({"resolution": np.nan}, "resolution must be"),
        ({"neighbours": 27}, "1 or 7"),
        ({"max_iterations": 2.5}, "whole number"),
    ],
)
def test_a_bad_map_or_setting_is_refused(cpu, town, change, cause):
    with pytest.raises(InputError, match=cause):
        NdtMatcher(cpu, **{"map_points": town.map[::20], **change})
