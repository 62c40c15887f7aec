import numpy as np
import pytest
from lidar import rigid

from accel_ros.simulation import lidar
from accel_ros.simulation.scenes import Corridor, Town, Warehouse


@pytest.mark.parametrize("kind", [Town, Corridor, Warehouse])
def test_a_ray_ends_at_the_first_surface_in_its_way(kind):
    scene = kind()
    sensor = scene.pose(0.3)
    beams = lidar.rays(4, 30)
    ranges = lidar.ranges(scene.boxes, np.tile(sensor, (30, 1, 1)), beams).ravel()
    directions = beams.reshape(-1, 3) @ sensor[:3, :3].T
    with np.errstate(divide="ignore", invalid="ignore"):
        expected = np.where(directions[:, 2] < 0, -sensor[2, 3] / directions[:, 2], np.inf)
        for *centre, x, y, z, heading in scene.boxes:
            seen = np.linalg.inv(rigid(*centre, yaw=heading)) @ sensor
            steps = beams.reshape(-1, 3) @ seen[:3, :3].T
            for axis, side in np.ndindex(3, 2):
                along = ((2 * side - 1) * (x, y, z)[axis] - seen[axis, 3]) / steps[:, axis]
                on_face = (abs(seen[:3, 3] + along[:, None] * steps) < np.add((x, y, z), 1e-9)).all(axis=1)
                expected = np.where(on_face & (along > 0), np.minimum(expected, along), expected)
    assert ranges.clip(max=lidar.RANGE) == pytest.approx(expected.clip(max=lidar.RANGE))
