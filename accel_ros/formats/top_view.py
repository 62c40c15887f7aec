"""Draws a cloud or a scan from above: x points up the picture, y to the left, and rings are a metre apart."""

from collections.abc import Mapping

import numpy as np

SIDE = 800  # pixels
_BACKGROUND = (250, 250, 250)
_RING = (222, 222, 222)
_LOW = np.array([30, 80, 220])
_HIGH = np.array([220, 40, 30])


def of_scan(ranges: np.ndarray, details: Mapping[str, float]) -> np.ndarray:
    angles = details["angle_min"] + details["angle_increment"] * np.arange(len(ranges))
    hit = np.isfinite(ranges) & (ranges <= details["range_max"])
    directions = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
    return of_points(directions[hit] * ranges[hit, None])


def of_points(points: np.ndarray) -> np.ndarray:
    """An rgb8 picture of N x 3 finite positions, coloured from blue to red by their height."""
    reach = 1.0
    if len(points):
        reach = max(reach, 1.1 * float(np.percentile(np.abs(points[:, :2]).max(axis=1), 99)))
    per_metre = SIDE / 2 / reach
    rows, columns = np.ogrid[-SIDE // 2 : SIDE // 2, -SIDE // 2 : SIDE // 2]
    radius = np.hypot(rows, columns)
    picture = np.full((SIDE, SIDE, 3), _BACKGROUND, np.uint8)
    if per_metre > 8:  # closer rings would only grey the picture
        picture[radius % per_metre < 1] = _RING
    picture[radius < 4] = 0

    points = points[np.abs(points[:, :2]).max(axis=1) < reach]
    points = points[np.argsort(points[:, 2])]  # the highest are drawn last
    if len(points):
        low, high = np.percentile(points[:, 2], [2, 98])
        share = np.clip((points[:, 2] - low) / max(high - low, 1e-6), 0, 1)
        colours = _LOW + share[:, None] * (_HIGH - _LOW)
        places = np.clip(SIDE / 2 - points[:, :2] * per_metre, 1, SIDE - 2).astype(int)
        for down, across in np.ndindex(3, 3):
            picture[places[:, 0] + down - 1, places[:, 1] + across - 1] = colours
    return picture
