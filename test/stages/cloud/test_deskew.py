import numpy as np
import pytest
from scipy.linalg import expm

from accel_ros import Pipeline
from accel_ros.errors import InputError
from accel_ros.formats.cloud import read
from accel_ros.stages.cloud import DeviceCloud
from accel_ros.stages.cloud.deskew import deskewed

TWIST = (20.0, 1.0, -0.5, 0.2, -0.3, 3.0)
STAMP = 1_700_000_000.25
RANDOM = np.random.default_rng(0)
POSITIONS = RANDOM.uniform(-60, 60, (400, 3)).astype("f4")
TIMES = RANDOM.permutation(np.linspace(0, 0.1, 400))  # in no order, so that a point's index says nothing


def scan(name, dtype, times):
    points = np.zeros(len(times), [("ring", "u1"), (name, dtype), ("x", "f4"), ("y", "f4"), ("z", "f4")])
    points["x"], points["y"], points["z"] = POSITIONS.T
    points["ring"], points[name] = 7, times
    return points


def xyz(points):
    return np.column_stack([points[axis].ravel() for axis in "xyz"])


def expected(seconds, positions=POSITIONS):
    generator = np.zeros((4, 4))
    generator[:3] = np.column_stack([np.cross(np.eye(3), TWIST[3:]), TWIST[:3]])
    moved = [(expm(generator * t) @ (*p, 1))[:3] for t, p in zip(seconds, positions, strict=True)]
    return pytest.approx(np.array(moved), abs=3e-4)


@pytest.mark.parametrize(
    ("name", "dtype", "times", "seconds"),
    [
        pytest.param("t", "u4", TIMES * 1e9, TIMES, id="Ouster"),
        pytest.param("time", "f4", TIMES - 0.099, TIMES - 0.099, id="Velodyne"),
        pytest.param("timestamp", "f8", STAMP + TIMES - 0.05, TIMES - 0.05, id="Hesai"),
        pytest.param("timestamp", "f8", (STAMP + TIMES - 0.1) * 1e9, TIMES - 0.1, id="Livox"),
        pytest.param("timestamp", "u8", (STAMP + TIMES) * 1e9, TIMES, id="whole nanoseconds"),
        pytest.param("timestamp", "f8", (3.5 + TIMES) * 1e9, TIMES, id="a clock of its own"),
        pytest.param("time", "f8", TIMES - 0.06, TIMES - 0.06, id="relative doubles"),
    ],
)
def test_each_makers_times_are_read(runtime, name, dtype, times, seconds):
    points = scan(name, dtype, times)
    result = deskewed(DeviceCloud.upload(runtime, points), TWIST, STAMP).download().ravel()
    assert xyz(result) == expected(seconds)
    assert np.array_equal(result[["ring", name]], points[["ring", name]])


def test_a_pipeline_takes_the_twist_from_options_and_dates_from_the_earliest_point(runtime):
    stage = {"op": "deskew", "linear": TWIST[:3], "angular": TWIST[3:], "field": "when"}
    pipeline = Pipeline.of([stage], inputs=[{"name": "points", "type": "cloud"}]).compile(runtime)
    assert xyz(pipeline(scan("when", "f8", STAMP + TIMES))) == expected(TIMES)


def test_points_with_no_return_or_no_time_stay(runtime):
    points = scan("timestamp", "f8", STAMP + TIMES)
    odd = np.argsort(TIMES)[-3:]
    points[odd[0]] = (7, 0, 0, 0, 0)
    points[odd[1]] = (7, 0, np.nan, 1, 1)
    points["timestamp"][odd[2]] = np.nan
    result = xyz(deskewed(DeviceCloud.upload(runtime, points), TWIST).download())
    np.testing.assert_array_equal(result[odd], xyz(points)[odd])
    assert np.delete(result, odd, 0) == expected(np.delete(TIMES, odd), np.delete(POSITIONS, odd, 0))


def test_a_recorded_scan_is_deskewed_by_its_own_times(runtime, data):
    points = read(data / "lidar/velodyne_vlp16.pcd").ravel()[::50]
    seconds = points["time_stamp"] * 1e-9
    assert seconds.max() > 1e-3
    assert xyz(deskewed(DeviceCloud.upload(runtime, points), TWIST).download()) == expected(
        seconds, xyz(points)
    )


def test_a_cloud_without_times_or_a_wrong_twist_is_refused(cpu):
    with pytest.raises(InputError, match="no time for each point: it has x, y, z"):
        deskewed(DeviceCloud.upload(cpu, POSITIONS), TWIST)
    with pytest.raises(InputError, match="second input must be 6 float32"):
        deskewed(DeviceCloud.upload(cpu, scan("t", "u4", TIMES)), TWIST[:3])
