"""Places to drive in: a town, a corridor and a warehouse, each generated from a seed."""

import math
from abc import ABC, abstractmethod

import numpy as np

from accel_ros.geometry import pose
from accel_ros.simulation import lidar


class Scene(ABC):
    """Upright boxes on level ground, and a route among them."""

    ground: tuple[float, float]  # m; the half-sizes of the mapped ground, about the origin
    density = 20.0  # of the map, in points to a square metre
    length: float  # m; of the route, roughly
    speed: float  # m/s; of a typical drive
    vehicle: tuple[float, float, float]  # m; the half-sizes of other traffic
    lane: float  # m; how far to the side that traffic passes

    def __init__(self, seed: int = 0) -> None:
        self.random = np.random.default_rng(seed)
        self.boxes = np.array(self._build())

    @abstractmethod
    def _build(self) -> list[list[float]]:
        """The boxes, as lidar.py describes them."""

    @abstractmethod
    def pose(self, lap: float) -> np.ndarray:
        """T_map_sensor after this share of the route."""

    def map(self, density: float | None = None) -> np.ndarray:
        """Points on the ground, and on the sides and the top of each box."""
        random = self.random
        density = density or self.density
        count = int(density * 4 * math.prod(self.ground))
        parts = [random.uniform(-1, 1, (count, 3)) * (*self.ground, 0)]
        for box in self.boxes:
            half = box[lidar.HALF]
            T_map_box = pose.from_twist(box[lidar.CENTRE], (0, 0, box[lidar.HEADING]))
            for axis, side in ((0, -1), (0, 1), (1, -1), (1, 1), (2, 1)):
                face = random.uniform(-half, half, (int(density * 4 * half.prod() / half[axis]), 3))
                face[:, axis] = side * half[axis]
                parts.append(face @ T_map_box[:3, :3].T + T_map_box[:3, 3])
        points = np.concatenate(parts)
        return (points + random.normal(0, 0.01, points.shape)).astype(np.float32)

    def scan(
        self, sensor: np.ndarray, rings: int = 16, columns: int = 600, noise: float = 0.03
    ) -> np.ndarray:
        """What a lidar at rest at T_map_sensor sees, in its own frame."""
        beams = lidar.rays(rings, columns)
        ranges = lidar.ranges(self.boxes, np.tile(sensor, (columns, 1, 1)), beams).T
        ranges += self.random.normal(0, noise, ranges.shape)
        seen = ranges < lidar.RANGE
        return (beams.swapaxes(0, 1)[seen] * ranges[seen, None]).astype(np.float32)


class Town(Scene):
    """Buildings, parked cars and posts beside an oval road."""

    ground = (60.0, 60.0)
    length = 190.0
    speed = 8.0
    vehicle = (6.0, 1.25, 1.6)
    lane = 3.0
    _ROAD = (36.0, 24.0)  # the half-axes of the oval

    def _build(self) -> list[list[float]]:
        random = self.random
        boxes = []
        for count, aside, smallest, largest in (
            (16, 13.0, (3, 3, 2), (6, 5, 6)),
            (7, -12.0, (2, 2, 2), (4, 4, 5)),
            (9, -3.5, (2, 0.8, 0.7), (2.4, 1, 0.9)),
            (14, 4.0, (0.15, 0.15, 2), (0.3, 0.3, 3)),
        ):
            for lap in (np.arange(count) + random.uniform(0, 0.4, count)) / count:
                x, y, *_, heading = pose.to_xyz_rpy(
                    self.pose(lap) @ pose.from_twist((0, -aside, 0), (0, 0, 0))
                )
                heading += random.normal(0, 0.15)
                half = random.uniform(smallest, largest)
                boxes.append([x, y, half[2], *half, heading])
        return boxes

    def pose(self, lap: float) -> np.ndarray:
        angle = math.tau * lap
        long, short = self._ROAD
        heading = math.atan2(short * math.cos(angle), -long * math.sin(angle))
        roll = 0.02 * math.sin(9 * angle)
        pitch = 0.02 * math.sin(13 * angle)
        return pose.from_xyz_rpy([long * math.cos(angle), short * math.sin(angle), 1.8, roll, pitch, heading])


class _Indoors(Scene):
    """The route weaves gently along the x axis."""

    density = 120.0
    speed = 1.5
    vehicle = (0.7, 0.25, 0.9)
    lane = 0.8

    def pose(self, lap: float) -> np.ndarray:
        x = self.length * (lap - 0.5)
        return pose.from_xyz_rpy([x, 0.15 * math.sin(x / 2), 0.7, 0, 0, 0.075 * math.cos(x / 2)])


class Corridor(_Indoors):
    """A corridor 3 m wide, whose ends are out of sight, with a cabinet 0.4 m deep every 3 to 9 m."""

    ground = (90.0, 1.5)
    length = 60.0

    def __init__(self, seed: int = 0, cabinets: bool = True) -> None:
        self._cabinets = cabinets
        super().__init__(seed)

    def _build(self) -> list[list[float]]:
        end, wall = self.ground
        boxes = [[0, side * wall, 1.3, end, 0.001, 1.3, 0] for side in (-1, 1)]
        boxes.append([0, 0, 2.6, end, wall, 0.001, 0])
        x = -end
        while self._cabinets and (x := x + self.random.uniform(3, 9)) < end:
            y = self.random.choice((-1, 1)) * (wall - 0.2)
            boxes.append([x, y, 0.9, self.random.uniform(0.2, 0.5), 0.2, 0.9, 0])
        return boxes


class Warehouse(_Indoors):
    """Rows of equal racks in a hall. Only the end walls, and the bays that are `empty`, tell them apart."""

    density = 40.0
    length = 50.0

    def __init__(self, seed: int = 0, empty: float = 0.05, hall: float = 80.0) -> None:
        self.ground = (hall / 2, 9.0)
        self._empty = empty
        super().__init__(seed)

    def _build(self) -> list[list[float]]:
        end, side = self.ground
        boxes = [[sign * end, 0, 3, 0.001, side, 3, 0] for sign in (-1, 1)]
        boxes += [[0, sign * side, 3, end, 0.001, 3, 0] for sign in (-1, 1)]
        pitch = self.random.uniform(2.5, 4)
        for y in (-6.6, -2.2, 2.2, 6.6):
            for x in np.arange(4 - end, end - 4, pitch):
                if self.random.random() >= self._empty:
                    boxes.append([x, y, 2, pitch / 2 - 0.5, 0.55, 2, 0])
        return boxes
