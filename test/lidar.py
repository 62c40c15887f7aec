"""The recorded scan pairs, read and thinned without the code under test, and plain references for NDT."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import yaml
from pypcd4 import PointCloud
from scipy.spatial.transform import Rotation


@dataclass(frozen=True)
class Pair:
    map: np.ndarray
    scan: np.ndarray
    guess: np.ndarray
    truth: np.ndarray
    metres: float
    degrees: float

    def reached_by(self, found):
        metres, degrees = error(found.transform, self.truth)
        return found.converged and metres < self.metres and degrees < self.degrees


@cache
def pair(data, name):
    facts = yaml.safe_load((data / "lidar/reference.yaml").read_text())[f"{name}_pair"]
    clouds = (thinned(xyz(data / "lidar" / facts[part]), 0.1) for part in ("target", "source"))
    poses = (np.array(facts[key]) for key in ("initial_guess", "reference_T_target_source"))
    return Pair(*clouds, *poses, *{"velodyne": (0.03, 0.3), "room": (0.05, 0.5)}[name])


def xyz(path):
    return PointCloud.from_path(path).numpy(("x", "y", "z"))


def voxels(points, width):
    """The indices of the points in each voxel."""
    groups = {}
    for index, cell in enumerate(np.floor(points / width).astype(int).tolist()):
        groups.setdefault(tuple(cell), []).append(index)
    return groups


def thinned(points, leaf):
    _, group = np.unique(np.floor(points / leaf).astype(int) @ (1, 1 << 20, 1 << 40), return_inverse=True)
    sums = np.column_stack([np.bincount(group, column) for column in points.T])
    return (sums / np.bincount(group)[:, None]).astype(np.float32)


def rigid(x=0.0, y=0.0, z=0.0, roll=0.0, pitch=0.0, yaw=0.0):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_euler("xyz", [roll, pitch, yaw]).as_matrix(), (x, y, z)
    return pose


def moved(points, pose):
    return points @ pose[:3, :3].T + pose[:3, 3]


def error(pose, truth):
    turn = Rotation.from_matrix(truth[:3, :3].T @ pose[:3, :3])
    return np.linalg.norm(pose[:3, 3] - truth[:3, 3]), np.degrees(turn.magnitude())


def gaussians(points, resolution):
    """Each voxel's mean and inverse covariance, by the formulas of Autoware's ndt_scan_matcher."""
    found = {}
    for cell, members in voxels(points, resolution).items():
        if len(members) >= 6:
            own = points[members].astype(float)
            variances, axes = np.linalg.eigh(np.cov(own.T) + np.eye(3) / (len(own) - 1))
            found[cell] = own.mean(axis=0), axes / np.maximum(variances, variances[2] / 100) @ axes.T
    return found


def gauss_constants(resolution):
    """d1 and d2, from equation 6.8 of Magnusson's thesis."""
    c1, c2 = 10 * (1 - 0.55), 0.55 / resolution**3
    d3 = -np.log(c2)
    d1 = -np.log(c1 + c2) - d3
    return d1, -2 * np.log((-np.log(c1 * np.exp(-0.5) + c2) - d3) / d1)
