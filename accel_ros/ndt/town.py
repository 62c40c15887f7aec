"""A generated town and a simulated lidar, for the demonstration and for checks that have no recorded data."""

import math

import numpy as np

from accel_ros.geometry import pose

RANGE = 50.0  # m
_ROAD = (36.0, 24.0)  # the half-axes of the oval that the vehicle drives round
_EDGE = 60.0


class Town:
    """Level ground, with buildings, parked cars and posts beside an oval road. All are upright boxes."""

    def __init__(self, seed: int = 0) -> None:
        self._random = random = np.random.default_rng(seed)
        boxes = []  # x, y, heading, and the half-sizes
        for count, aside, low, high in (
            (16, 13.0, (3, 3, 2), (6, 5, 6)),
            (7, -12.0, (2, 2, 2), (4, 4, 5)),
            (9, -3.5, (2, 0.8, 0.7), (2.4, 1, 0.9)),
            (14, 4.0, (0.15, 0.15, 2), (0.3, 0.3, 3)),
        ):
            for lap in (np.arange(count) + random.uniform(0, 0.4, count)) / count:
                x, y, *_, heading = pose.to_xyz_rpy(
                    self.pose(lap) @ pose.from_twist((0, -aside, 0), (0, 0, 0))
                )
                boxes.append([x, y, heading + random.normal(0, 0.15), *random.uniform(low, high)])
        self._boxes = [
            (pose.from_xyz_rpy([x, y, half[2], 0, 0, yaw]), np.array(half)) for x, y, yaw, *half in boxes
        ]

    def pose(self, lap: float) -> np.ndarray:
        """T_map_sensor after this share of a lap. The vehicle sways a little."""
        angle = math.tau * lap
        x, y = _ROAD[0] * math.cos(angle), _ROAD[1] * math.sin(angle)
        heading = math.atan2(_ROAD[1] * math.cos(angle), -_ROAD[0] * math.sin(angle))
        return pose.from_xyz_rpy(
            [x, y, 1.8, 0.02 * math.sin(9 * angle), 0.02 * math.sin(13 * angle), heading]
        )

    def map(self, density: float = 20) -> np.ndarray:
        """Points on every surface, `density` to a square metre."""
        random = self._random
        parts = [random.uniform(-1, 1, (int(density * 4 * _EDGE**2), 3)) * (_EDGE, _EDGE, 0)]
        for place, half in self._boxes:
            for axis, side in ((0, -1), (0, 1), (1, -1), (1, 1), (2, 1)):
                face = random.uniform(-half, half, (int(density * 4 * half.prod() / half[axis]), 3))
                face[:, axis] = side * half[axis]
                parts.append(face @ place[:3, :3].T + place[:3, 3])
        points = np.concatenate(parts)
        return (points + random.normal(0, 0.01, points.shape)).astype(np.float32)

    def scan(
        self, sensor: np.ndarray, rings: int = 16, columns: int = 600, noise: float = 0.03
    ) -> np.ndarray:
        """What a spinning lidar at T_map_sensor sees, in its own frame."""
        turn, tilt = np.meshgrid(
            np.arange(columns) * math.tau / columns, np.radians(np.linspace(-20, 12, rings))
        )
        rays = np.array([np.cos(tilt) * np.cos(turn), np.cos(tilt) * np.sin(turn), np.sin(tilt)], np.float32)
        rays = rays.reshape(3, -1)
        with np.errstate(divide="ignore", invalid="ignore"):
            ranges = sensor[2, 3] / np.maximum(-sensor[2, :3] @ rays, 0)
            for place, half in self._boxes:
                seen = np.linalg.solve(place, sensor).astype(np.float32)
                per_metre = 1 / (seen[:3, :3] @ rays)
                middle, reach = -seen[:3, 3:] * per_metre, np.abs(half[:, None].astype("f4") * per_metre)
                enters, leaves = (middle - reach).max(axis=0), (middle + reach).min(axis=0)
                np.minimum(ranges, enters, out=ranges, where=(enters > 0) & (enters < leaves))
        ranges += self._random.normal(0, noise, len(ranges))
        return (rays * ranges.clip(max=RANGE)).T[ranges < RANGE].astype(np.float32)
