"""Rigid transforms, as 4 x 4 matrices of float64."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from accel_ros.errors import InputError

_EYE = np.eye(3)
_CROSS = np.cross(_EYE, _EYE[:, None]).reshape(3, 9)  # v @ _CROSS is the matrix that gives v x u
_LAST_ROW = np.array([0.0, 0, 0, 1])


def rigid(given: Any, what: str) -> np.ndarray:
    """A checked copy of a list of transforms. Rotations that were rounded, as in a text file, are mended."""
    try:
        poses = np.array(given, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"a {what} must be a 4 x 4 matrix of numbers") from None
    if poses.shape == (0,):
        poses = poses.reshape(0, 4, 4)
    if poses.shape[1:] != (4, 4):
        raise InputError(f"a {what} must be a 4 x 4 matrix, not of shape {poses.shape[1:]}")
    if not np.isfinite(poses).all():
        raise InputError(f"a {what} must be finite, but holds NaN or infinity")
    if (np.abs(poses[:, 3] - _LAST_ROW) > 1e-6).any():
        raise InputError(f"the last row of a {what} must be 0 0 0 1; is it transposed?")
    rotations = poses[:, :3, :3]
    skew = np.abs(rotations @ rotations.swapaxes(1, 2) - _EYE).max(axis=(1, 2))
    if ((skew > 0.02) | (np.linalg.det(rotations) < 0)).any():
        raise InputError(f"a {what} must be rigid, but its upper left 3 x 3 is not a rotation")
    if (rough := skew > 1e-9).any():
        rotations[rough] = orthonormal(orthonormal(rotations[rough]))
    return poses


def orthonormal(rotations: np.ndarray) -> np.ndarray:
    """One Newton step towards the nearest rotations, which squares their error."""
    return 1.5 * rotations - 0.5 * rotations @ rotations.swapaxes(-1, -2) @ rotations


def from_xyz_rpy(values: Sequence[float]) -> np.ndarray:
    """ROS's convention: roll about x, then pitch about y, then yaw about z, all fixed axes, in radians."""
    if len(values) != 6 or not np.isfinite(values).all():
        raise InputError(f"a pose must be six finite numbers (x, y, z, roll, pitch, yaw), not {list(values)}")
    roll, pitch, yaw = (from_twist((0, 0, 0), rotation) for rotation in np.diag(values[3:]))
    return from_twist(values[:3], (0, 0, 0)) @ yaw @ pitch @ roll


def to_xyz_rpy(pose: np.ndarray) -> list[float]:
    roll = math.atan2(pose[2, 1], pose[2, 2])
    pitch = math.atan2(-pose[2, 0], math.hypot(*pose[2, 1:3]))
    yaw = math.atan2(pose[1, 0], pose[0, 0])
    return [*pose[:3, 3].tolist(), roll, pitch, yaw]


def from_quaternion(position: Any, xyzw: Any) -> np.ndarray:
    norm = math.hypot(*xyzw)
    if not (np.isfinite(position).all() and 1e-6 < norm < math.inf):
        raise InputError(f"a pose needs a finite position and a quaternion, not {position} and {xyzw}")
    *axis, w = np.divide(xyzw, norm)
    cross = np.cross(_EYE, axis)
    pose = np.eye(4)
    pose[:3, :3] += 2 * (w * cross + cross @ cross)
    pose[:3, 3] = position
    return pose


def quaternion(pose: np.ndarray) -> np.ndarray:
    """x, y, z and w, with w not negative."""
    rotation = pose[:3, :3]
    trace = np.trace(rotation)
    spin = (rotation - rotation.T)[(2, 0, 1), (1, 2, 0)]
    symmetric = rotation + rotation.T + (1 - trace) * _EYE
    products = np.vstack([np.c_[symmetric, spin], [*spin, 1 + trace]])  # 4 q q'
    row = products[products.diagonal().argmax()]
    return row / math.copysign(np.linalg.norm(row), row[3])


def from_twist(position: Any, rotation: Any) -> np.ndarray:
    """From a position and a rotation vector."""
    half = math.hypot(*rotation) / 2
    return from_quaternion(position, [*np.multiply(rotation, np.sinc(half / math.pi) / 2), math.cos(half)])


def rotation_vector(pose: np.ndarray) -> np.ndarray:
    *axis, w = quaternion(pose)
    return np.multiply(axis, 2 / np.sinc(math.atan2(math.hypot(*axis), w) / math.pi))


def between(start: np.ndarray, end: np.ndarray, fraction: float) -> np.ndarray:
    """Interpolates at a steady speed and rate of turn. A fraction over 1 extrapolates."""
    motion = np.linalg.inv(start) @ end
    return start @ from_twist(fraction * motion[:3, 3], fraction * rotation_vector(motion))


def covariance_at(covariance: np.ndarray, lever: np.ndarray) -> np.ndarray:
    """The 6 x 6 covariance of a point that is `lever` away on the same body. Either may be a stack."""
    cross = (lever @ _CROSS).reshape(*lever.shape[:-1], 3, 3)
    moved = covariance.astype(np.float64)
    moved[..., :3, :] -= cross @ moved[..., 3:, :]
    moved[..., :3] += moved[..., 3:] @ cross
    return (moved + moved.swapaxes(-1, -2)) / 2


def error(pose: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Metres and degrees."""
    rotation = rotation_vector(truth[:3, :3].T @ pose[:3, :3])
    return math.dist(pose[:3, 3], truth[:3, 3]), math.degrees(math.hypot(*rotation))
