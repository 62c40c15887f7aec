import lidar
import numpy as np
import pytest
from lidar import error, rigid
from scipy.spatial.transform import Rotation

from accel_ros import NdtMatcher
from accel_ros.simulation.scenes import Corridor, Town, Warehouse


@pytest.fixture(scope="module")
def kitti(data):
    """Five street scans with trees, up to 12 m apart, and their poses."""
    folder, found = data / "lidar/kitti_07", []
    for index, row in enumerate(np.loadtxt(folder / "graph.txt", usecols=range(1, 8))):
        pose = rigid(*row[:3], *Rotation.from_quat(row[3:]).as_euler("xyz"))
        found.append((np.fromfile(folder / f"{index}.bin", "f4").reshape(-1, 3), pose))
    return found


@pytest.mark.parametrize("index", range(5))
def test_real_street_scans_converge_on_a_map_of_their_neighbour(runtime, kitti, index):
    map_points, map_pose = kitti[index]
    matcher = NdtMatcher(runtime, map_points)
    for scan, pose in kitti[max(index - 1, 0) : index] + kitti[index + 1 : index + 2]:
        truth = np.linalg.inv(map_pose) @ pose
        near, far = matcher.align_many(scan, [truth @ rigid(0.2, 0.1), truth @ rigid(4, 3, yaw=1.5)])
        assert near.converged and error(near.transform, truth)[0] < 0.1
        assert not far.converged or error(far.transform, truth)[0] < 0.1


def test_a_scan_thinned_as_autoware_does_converges(runtime, data):
    pair = lidar.pair(data, "velodyne")
    found = NdtMatcher(runtime, pair.map, 2.0).align(lidar.thinned(pair.scan, 3.0), pair.guess)
    assert found.converged and error(found.transform, pair.truth)[0] < 0.1


@pytest.mark.parametrize("resolution", [1.0, 0.5])
def test_cabinets_place_a_scan_along_a_corridor(runtime, resolution):
    corridor = Corridor(7)
    matcher = NdtMatcher(runtime, corridor.map(), resolution)
    for lap in (0.2, 0.7):
        truth = corridor.pose(lap)
        found = matcher.align(corridor.scan(truth), truth @ rigid(0.6, 0.1, yaw=0.02))
        assert found.converged and error(found.transform, truth)[0] < 0.15


@pytest.mark.parametrize("hall", [80, 170])
def test_a_wrong_pose_among_racks_is_refused_or_covered(runtime, hall):
    warehouse = Warehouse(7, empty=0, hall=hall)
    truth = warehouse.pose(0.5)
    guesses = [rigid(x) @ truth for x in np.linspace(1, 4, 7)]
    found = NdtMatcher(runtime, warehouse.map()).align_many(warehouse.scan(truth), guesses)
    wrong = [match for match in found if error(match.transform, truth)[0] > 0.5]
    assert any("ambiguous" in match.reason for match in wrong)
    for match in wrong:
        assert not match.converged or error(match.transform, truth)[0] < 3 * match.covariance[0, 0] ** 0.5


def test_a_map_that_is_too_thin_is_named_as_the_cause(cpu):
    town = Town()
    found = NdtMatcher(cpu, lidar.thinned(town.map(), 0.5)).align(town.scan(town.pose(0)), town.pose(0))
    assert not found.converged and "the map is too thin for a resolution of 1 m" in found.reason
