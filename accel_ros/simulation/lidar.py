"""A spinning lidar that casts its rays at upright boxes on level ground."""

import math

import numpy as np

RANGE = 50.0  # m
# An upright box is a row of seven numbers: its centre, its half-sizes and its heading.
CENTRE = slice(0, 3)
HALF = slice(3, 6)
HEADING = 6
_SWAY = 0.03  # rad; the most that a tilted sensor spreads the bearings of one column's rays


def rays(rings: int, columns: int) -> np.ndarray:
    """Columns x rings x 3 unit vectors in the sensor's frame, in the order of firing."""
    azimuth = np.arange(columns)[:, None] * math.tau / columns
    elevation = np.radians(np.linspace(-20, 12, rings))
    x = np.cos(elevation) * np.cos(azimuth)
    y = np.cos(elevation) * np.sin(azimuth)
    return np.stack(np.broadcast_arrays(x, y, np.sin(elevation)), axis=-1)


def ranges(boxes: np.ndarray, poses: np.ndarray, beams: np.ndarray) -> np.ndarray:
    """How far each of `rays` goes, or infinity. `poses` has T_map_sensor for each column."""
    origins = poses[:, :3, 3]
    directions = beams @ poses[:, :3, :3].swapaxes(1, 2)
    column, box = _in_line(boxes, origins, directions[:, beams.shape[1] // 2])
    heading = boxes[box, HEADING, None]
    starts = _in_box_axes((origins[column] - boxes[box, CENTRE])[:, None], heading)
    steps = _in_box_axes(directions[column], heading)

    enters = np.zeros((len(box), beams.shape[1]))
    leaves = np.full_like(enters, np.inf)
    with np.errstate(divide="ignore", invalid="ignore"):
        for start, step, half in zip(starts, steps, boxes[box, HALF].T, strict=True):
            low = (-half[:, None] - start) / step
            high = (half[:, None] - start) / step
            enters = np.fmax(enters, np.fmin(low, high))
            leaves = np.fmin(leaves, np.fmax(low, high))
        nearest = origins[:, 2:] / np.abs(np.minimum(directions[..., 2], 0))  # the ground
    hits = np.where((enters > 0) & (enters < leaves), enters, np.inf)
    columns, firsts = np.unique(column, return_index=True)
    nearest[columns] = np.minimum(nearest[columns], np.minimum.reduceat(hits, firsts))
    return nearest


def _in_line(boxes: np.ndarray, origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, ...]:
    """The pairs of a column and a box whose bounding circle lies in that column's way, seen from above."""
    radius = np.hypot(*boxes[:, HALF][:, :2].T)
    centres = boxes[:, :2] - origins[0, :2]
    distance = np.hypot(*centres.T)
    margin = radius + _SWAY * distance + np.linalg.norm(origins[-1] - origins[0])
    ahead = directions[:, :2] @ centres.T
    aside = directions[:, :2] @ np.array([centres[:, 1], -centres[:, 0]])
    return np.nonzero((np.abs(aside) < margin) & (ahead > -margin) & (distance < RANGE + margin))


def _in_box_axes(vectors: np.ndarray, heading: np.ndarray) -> tuple[np.ndarray, ...]:
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.cos(heading) * x + np.sin(heading) * y, np.cos(heading) * y - np.sin(heading) * x, z
