import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

from accel_ros.geometry import pose

TURNS = [*Rotation.random(20, 0), Rotation.identity(), *Rotation.from_rotvec(np.pi * np.eye(3))]


def test_conversions_agree_with_scipy():
    for turn in TURNS:
        matrix = pose.from_quaternion((1, 2, 3), 5 * turn.as_quat())
        assert matrix[:3] == pytest.approx(np.c_[turn.as_matrix(), (1, 2, 3)])
        assert abs(pose.quaternion(matrix) @ turn.as_quat()) == pytest.approx(1)
        assert pose.from_xyz_rpy([1, 2, 3, *turn.as_euler("xyz")]) == pytest.approx(matrix)
        assert pose.from_xyz_rpy(pose.to_xyz_rpy(matrix)) == pytest.approx(matrix)
        assert pose.error(matrix, np.eye(4)) == pytest.approx((14**0.5, np.degrees(turn.magnitude())))


def test_interpolation_is_slerp():
    start, end = (
        pose.from_quaternion((x, 0, 0), turn.as_quat()) for x, turn in zip((0, 4), TURNS, strict=False)
    )
    expected = Slerp([0, 1], Rotation.concatenate(TURNS[:2]))(0.25).as_matrix()
    assert pose.between(start, end, 0.25)[:3] == pytest.approx(np.c_[expected, (1, 0, 0)])
