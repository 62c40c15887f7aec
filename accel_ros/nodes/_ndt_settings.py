"""The parameters of the `ndt` node. Those with a dot have Autoware's names."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.formats.cloud import measured
from accel_ros.geometry import pose
from accel_ros.ndt import Alignment
from accel_ros.ndt.localiser import Policy
from accel_ros.ndt.matcher import MIN_SCORE
from accel_ros.ndt.motion import VehicleLimits
from accel_ros.ros import AcceleratedNode
from accel_ros.runtime import DeviceArray

_POSITIVE = (0.0, math.inf)
_FLOOR = np.diag([0.15**2] * 3 + [0.025**2] * 3).ravel().tolist()  # Autoware's


def _parameter(name: str, default: Any, description: str, **rules: Any) -> Any:
    return field(metadata={"name": name, "default": default, "description": description, **rules})


@dataclass(frozen=True)
class MapSettings:
    """A change to one of these makes a new matcher."""

    path: str = _parameter("map_path", "", "A PCD or PLY file, or a folder of tiles; else pointcloud_map")
    resolution: float = _parameter("ndt.resolution", 1.0, "A voxel's width", bounds=(1e-3, 1e3))
    neighbours: int = _parameter("neighbours", 7, "The voxels that each point is drawn to", choices=(1, 7))
    max_iterations: int = _parameter("ndt.max_iterations", 30, "For one scan", bounds=(1, 1000))
    epsilon: float = _parameter(
        "ndt.trans_epsilon", 0.01, "A shorter step ends the search", bounds=(1e-9, 1e3)
    )
    step_size: float = _parameter(
        "ndt.step_size", 0.5, "The longest step of the last stage", bounds=(1e-6, 1e3)
    )
    min_score: float = _parameter("min_score", MIN_SCORE, "The least score of a match", bounds=(0, 1))
    publish: bool = _parameter("dynamic_map_loading.publish_loaded_map", False, "Publish the map for RViz")


@dataclass(frozen=True)
class Settings:
    leaf: float = _parameter("leaf_size", 0.1, "Thin scans to voxels this wide; 0 for none", bounds=(0, 100))
    sensor_pose: tuple[float, ...] | str | None = _parameter(
        "sensor_pose", None, "The lidar in the base frame: x y z roll pitch yaw"
    )
    initial_pose: tuple[float, ...] | str | None = _parameter(
        "initial_pose", None, "The base at the start: x y z roll pitch yaw"
    )
    search_radius: float = _parameter(
        "search_radius", 2.0, "How far to search round an initial pose that fails; 0 for not", bounds=(0, 30)
    )
    deskew: bool = _parameter("deskew", True, "Undo the distortion of scans that have a time for each point")
    max_speed: float = _parameter("max_speed", VehicleLimits.speed, "The vehicle's, in m/s", bounds=(0, 1e3))
    max_acceleration: float = _parameter(
        "max_acceleration", VehicleLimits.acceleration, "The vehicle's, in m/s^2", bounds=(0, 1e3)
    )
    base_frame: str = _parameter("frame.base_frame", "base_link", "The frame whose pose is published")
    child_frame: str = _parameter("frame.ndt_base_frame", "ndt_base_link", "Its name on /tf")
    map_frame: str = _parameter("frame.map_frame", "map", "The frame of the map and of all poses")
    required_distance: float = _parameter(
        "sensor_points.required_distance", 0.0, "A scan must reach this far", bounds=_POSITIVE
    )
    guess_timeout: float = _parameter(
        "validation.initial_pose_timeout_sec", 1.0, "The age of a usable filter pose", bounds=_POSITIVE
    )
    guess_jump: float = _parameter(
        "validation.initial_pose_distance_tolerance_m", 10.0, "Do not interpolate over more", bounds=_POSITIVE
    )
    max_correction: float = _parameter(
        "validation.initial_to_result_distance_tolerance_m",
        3.0,
        "Warn of a larger correction",
        bounds=_POSITIVE,
    )
    max_milliseconds: float = _parameter(
        "validation.critical_upper_bound_exe_time_ms", 100.0, "Warn of a slower match", bounds=_POSITIVE
    )
    max_skipped: int = _parameter(
        "validation.skipping_publish_num", 5, "Report being lost after this many failures", bounds=_POSITIVE
    )
    score_type: int = _parameter(
        "score_estimation.converged_param_type", 1, "0: transform probability; 1: likelihood", choices=(0, 1)
    )
    min_probability: float = _parameter(
        "score_estimation.converged_param_transform_probability", 0.0, "The least, if the type is 0"
    )
    min_likelihood: float = _parameter(
        "score_estimation.converged_param_nearest_voxel_transformation_likelihood",
        0.0,
        "The least, if it is 1",
    )
    covariance: tuple[float, ...] = _parameter(
        "covariance.output_pose_covariance", _FLOOR, "The least covariance, 6 x 6"
    )
    covariance_type: int = _parameter(
        "covariance.covariance_estimation.covariance_estimation_type",
        1,
        "0: the least covariance alone; otherwise Laplace's approximation",
        choices=(0, 1, 2, 3),
    )
    covariance_scale: float = _parameter(
        "covariance.covariance_estimation.scale_factor", 1.0, "Multiplies the estimate", bounds=_POSITIVE
    )

    def __post_init__(self) -> None:
        for name in ("sensor_pose", "initial_pose"):
            if getattr(self, name) not in (None, "", []):
                _numbers(name, getattr(self, name), 6)
        _numbers("covariance.output_pose_covariance", self.covariance, 36)

    def pose(self, name: str) -> np.ndarray | None:
        value = getattr(self, name)
        return pose.from_xyz_rpy(_numbers(name, value, 6)) if value else None

    def policy(self) -> Policy:
        limits = VehicleLimits(self.max_speed, self.max_acceleration)
        return Policy(
            self.leaf, self.deskew, self.search_radius, self.guess_timeout, self.guess_jump, limits, self.veto
        )

    def veto(self, match: Alignment, points: DeviceArray) -> str:
        """Why Autoware's own conditions refuse a match, if they do."""
        if self.score_type == 0:
            name = "transform probability"
            score = match.transform_probability
            least = self.min_probability
        else:
            name = "nearest-voxel likelihood"
            score = match.nearest_voxel_likelihood
            least = self.min_likelihood
        if not score > least:
            return f"the {name} is {score:.2f}, and a match needs more than {least:g}"
        if self.required_distance:
            reach = np.linalg.norm(measured(points.runtime.memory.read(points)), axis=1).max(initial=0)
            if reach < self.required_distance:
                return f"the scan reaches {reach:.1f} m, and required_distance is {self.required_distance:g}"
        return ""

    def published_covariance(self, estimate: np.ndarray) -> np.ndarray:
        least = np.array(self.covariance, float).reshape(6, 6)
        if self.covariance_type == 0:
            return least
        estimate = self.covariance_scale * estimate
        return estimate + np.diag((least - estimate).diagonal().clip(0))


def follow(node: AcceleratedNode, kind: Any, apply: Any) -> None:
    """Declares the parameters of `kind`, and calls `apply` with an instance now and at each change."""
    for setting in fields(kind):
        node.parameter(**setting.metadata)
    node.on_parameters(
        lambda values: apply(kind(*values.values())), *(s.metadata["name"] for s in fields(kind))
    )


def _numbers(name: str, value: Any, count: int) -> list[float]:
    """Text works too, since a list in a parameter file cannot mix 0 and 0.5."""
    try:
        words = value.strip("[]").replace(",", " ").split() if isinstance(value, str) else value
        if len(numbers := [float(word) for word in words]) == count and all(map(math.isfinite, numbers)):
            return numbers
    except (TypeError, ValueError):
        pass
    raise InputError(f'parameter "{name}" must be {count} finite numbers, not {value!r}')
